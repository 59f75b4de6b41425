"""Uses ripgrep to rule out the files in which a pattern cannot match.

Ripgrep never decides what matches or which files count, so a search gives the same results without it. Its
dialect, decoding and line ends differ from ours, so it gets a pattern that matches at least as much.
"""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import regex

from podium_servers.files.disk import MAX_FILE_BYTES

_OPTIONS = (
    *("--no-config", "--files-without-match", "--max-count=1", "--null", "--text", "--hidden"),
    *("--no-ignore-dot", "--no-require-git", "--glob=!.git", f"--max-filesize={MAX_FILE_BYTES}"),
)
_TOKEN = re.compile(
    r"""(?P<anchor> [$^] | \\[bBAZ] )
    | (?P<open> \( (?: \?: | \?P?<\w+> | (?![?*]) ) )
    | (?P<same> [|)] )
    | (?P<repeat> [*+?] | \{\d+(?:,\d*)?\} ) [?+]?
    | (?P<set> \. | \\[dDsSwWnrt] | \\[pP]\{\w+\} | \\x[0-9a-fA-F]{2}
        | \[ \^? \]?+ (?: \[:\w+:\] | \\. | [^\]\\] )* \] )
    | \\(?P<escaped> [^0-9A-Za-z] )
    | (?P<literal> [^\\(\[{] | \{ (?! [\d\s,<=+deis]+ [:}] ) )""",
    re.VERBOSE | re.DOTALL,
)
_NOT_ASCII = r"(?-u:[\x80-\xff]{1,4})"


def widened(pattern: str) -> str | None:
    """A pattern for ripgrep that matches a file's bytes if `pattern` matches its text. None if unknown."""
    flags = "(?i)" if pattern.startswith("(?i)") else ""
    pieces, position = list[str](), len(flags)
    while position < len(pattern):
        if not (token := _TOKEN.match(pattern, position)):
            return None
        kind, position = token.lastgroup or "", token.end()
        if kind in ("same", "repeat"):
            pieces.append(token[kind])
        elif kind in ("open", "anchor"):
            pieces.append("(?:" if kind == "open" else "(?:)")
        elif kind == "set" or token[kind] == "\n" or (flags and not token[kind].isascii()):
            pieces.append(_any_of(token[0], flags))
        else:
            pieces.append(_literal(token[kind]))
    # Only we take the Turkish letters for i. Naming them apart keeps ripgrep's fast search for literals.
    return flags + "".join(pieces) + "|(?-i:İ|ı)" * bool(flags and "i" in pattern[len(flags) :].lower())


def _literal(character: str) -> str:
    forms = [f"\\x{{{ord(character):x}}}"]
    if not character.isascii():
        stored = character.encode("cp1252", "ignore") + character.encode("latin_1", "ignore")
        forms += [f"(?-u:\\x{byte:02x})" for byte in set(stored)]
    return f"(?:{'|'.join(forms)})" if len(forms) > 1 else forms[0]


def _any_of(token: str, flags: str) -> str:
    """The ASCII characters that a token matches, and any other character if it might match one."""
    fits = regex.compile(flags + token).fullmatch
    listed = "".join(f"\\x{code:02x}" for code in range(128) if code != 10 and fits(chr(code)))
    forms = [f"(?-u:[{listed}])"] * bool(listed) + [r"\r?\n"] * bool(fits("\n"))
    only_ascii = not flags and token.isascii() and re.fullmatch(r"\[[^^\\:]+\]|\\[nrt]", token)
    return f"(?:{'|'.join(forms + [_NOT_ASCII] * (not only_ascii))})"


@contextmanager
def ruling_out(pattern: str, folder: Path, deadline: float) -> Iterator[Callable[[list[str]], list[str]]]:
    """Start ripgrep. The function given waits for it, and drops the paths in which it found no match."""
    with tempfile.TemporaryFile() as unmatched:
        process = None
        with suppress(OSError, regex.error):
            if (program := shutil.which("rg")) and (wide := widened(pattern)):
                process = subprocess.Popen(
                    [program, *_OPTIONS, *["--multiline"] * (r"\n" in wide), "--regexp", wide, "./"],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=unmatched,
                    stderr=subprocess.PIPE,
                )

        def remaining(paths: list[str]) -> list[str]:
            if process is None:
                return paths
            left = set(paths)
            try:
                # Unlike `wait`, this does not poll: it returns as soon as stderr closes.
                process.communicate(timeout=max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                raise TimeoutError from None
            unmatched.seek(0)
            # Each record is "./PATH\0". One that lacks its end was cut short.
            return list(left.difference(os.fsdecode(unmatched.read() + b"./")[2:].split("\0./")[:-1]))

        try:
            yield remaining
        finally:
            if process:
                with process:
                    process.kill()
