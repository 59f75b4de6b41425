"""Finds the scripts that a hook runs. They run outside the sandbox, so no agent may change them."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from podium.workspace.hooks.specs import expand

_RUNNER = re.compile(
    r"(ba|z|da|k)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|pwsh|tsx|uv|uvx|npx|poetry|pipenv"
    r"|env|exec|nohup|timeout|time|source|\."
)
_SCRIPT = re.compile(r".+\.(sh|bash|zsh|py|[cm]?[jt]s|rb|pl|php|ps1)")
_SKIPPED = re.compile(r"\w+=.*|if|then|else|elif|do|while|until|!|\{", re.DOTALL)


def programs(command: str, args: Sequence[str] | None) -> list[str]:
    """The words that name what is run: each command's program, or the script that it is given."""
    return [_program(words) for words in ([[command, *args]] if args is not None else _commands(command))]


def find_scripts(
    words: Sequence[str], variables: Mapping[str, str], root: Path, home: Path | None
) -> list[Path]:
    """Where those of `programs` that are files lie, whether or not they exist yet."""
    known = {**variables, "PWD": str(root), **({"HOME": str(home)} if home else {})}
    texts = (expand(re.sub(r"\A~(?=/)", "$HOME", word), known) for word in words)
    named = (text for text in texts if ("/" in text or _SCRIPT.fullmatch(text)) and "$" not in text)
    return [Path(os.path.normpath(root / text)) for text in named]


def holder(script: Path, root: Path) -> Path:
    """What to close to agents: the script's folder if that is for hooks, as scripts load their neighbours."""
    folders = (each for each in script.parents if root in each.parents)
    return next((each for each in folders if each.name.lstrip(".").lower() == "hooks"), script)


def _commands(text: str) -> Iterator[list[str]]:
    text = re.sub(r"\$\{(\w+):-[^}]*\}", r"${\1}", text)
    text = re.sub(r"\$\(git rev-parse --show-toplevel\)|\$\(pwd\)", "${CLAUDE_PROJECT_DIR}", text)
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = text.split()
    words: list[str] = []
    redirected = False
    for token in (*tokens, ";"):
        if token and not token.strip("();|&\n"):
            if words[1:2] == ["-c"] and words[0].endswith("sh"):
                yield from _commands(" ".join(words[2:3]))
            elif words:
                yield words
            words = []
        elif not (redirected or token[:1] in "<>" or (not words and _SKIPPED.fullmatch(token))):
            words.append(token)
        redirected = token.startswith(("<", ">"))


def _program(words: Sequence[str]) -> str:
    if not _RUNNER.fullmatch(os.path.basename(words[0])):
        return words[0]
    given = (word for word in words[1:] if _SCRIPT.fullmatch(word) or ("/" in word and " " not in word))
    return words[0] if {"-c", "-m", "-e"} & {*words[1:2]} else next(given, words[0])
