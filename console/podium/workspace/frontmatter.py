"""Parses the front matter of an agent or skill file.

Real files are often invalid YAML (`tools: *`, an unquoted colon), so each key is parsed on its own.
"""

import json
import re
import textwrap
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from podium.core.text import inert
from podium.workspace.problems import Unreadable

_OPEN = re.compile(r"(?:\s|<!--(?:(?!-->).)*-->)*+(?:-{3,}|[—–][—–-]*)[^\S\n]*(?:yaml)?\n", re.DOTALL)
_CLOSE = re.compile(r"^(?P<indent>[^\S\n]*)(?:-{3,}|[—–][—–-]*|\.\.\.)[^\S\n]*$", re.MULTILINE)
_KEY = re.compile(r"""(\s*)["']?(\w[\w -]{0,40}?)["']?\s*([:：=])\s*(.*)""")
# Read as the end of the line above, a limit on tools would be lost.
_NO_COLON = re.compile(r"^((?:disallowed|allowed)?[-_]?[Tt]ools)\s+(?=[A-Z\[]|\w+__)")
_BLOCK = re.compile(r"[|>][-+\d]*\s*(#.*)?")
_SLUG = re.compile(r"[A-Za-z0-9]([\w.-]{0,62}[A-Za-z0-9])?", re.ASCII)
_QUOTED = re.compile(r"""'([^']*)'|"([^"\\]*)\"""")
_WORD = r"""\w[\w ./-]*+|'[^',]*'|"[^",\\]*\""""
_WORDS = re.compile(rf"\[ *(?:(?:{_WORD}) *(?:, *|(?=\])))*+\]")
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Entry(NamedTuple):
    key: str
    """As it was typed."""
    value: Any
    """Text, or lists and dicts of text."""
    line: int
    lines: Sequence[str] = ()
    """The value as it was typed."""

    def typed(self) -> Any:
        """The value with its numbers and booleans, which `value` keeps as text."""
        parsed = _yaml(_as_yaml(self.lines), typed=True) if self.lines else None
        return parsed.get("k") if isinstance(parsed, dict) else self.value

    def text(self) -> str:
        return " ".join(_flat(self.value).split()) if self.value != "" else ""

    def as_typed(self) -> str:
        """Like `text`, but `[file]` keeps its brackets, where YAML would read a list."""
        first = self.lines[0] if self.lines else ""
        return first if first.startswith("[") else self.text()

    def items(self) -> list[str]:
        """A list, or text split at commas and spaces outside parentheses."""
        if not self.value:
            return []
        found, word, depth = [], "", 0
        for char in _flat(self.value, ",") + ",":
            depth = max(0, depth + (char == "(") - (char == ")"))
            if depth == 0 and (char in ",;，、；[]" or char.isspace()):
                found.append(word)
                word = ""
            else:
                word += char
        names = (name.strip("\"'“”‘’`") for name in [*found, word])
        return list(dict.fromkeys(name for name in names if name not in ("", "-")))

    def flag(self) -> bool:
        if self.text().lower() not in _TRUE + _FALSE:
            raise Unreadable(f"{self.key} is '{self.text()}'. Write true or false.", self.line)
        return self.text().lower() in _TRUE


def _flat(value: Any, glue: str = ", ") -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return glue.join(f"{key}: {_flat(item)}" for key, item in value.items())
    return glue.join(_flat(item) for item in value) if isinstance(value, list) else str(value)


@lru_cache(maxsize=1024)
def fold(key: str) -> str:
    """`maxTurns`, `max_turns` and `Max-Turns` are one key."""
    return re.sub(r"[-_\s]", "", unicodedata.normalize("NFKC", key).lower())


def slug(name: str) -> str:
    """A name that can follow `@` or `/`, and be a file's."""
    if _SLUG.fullmatch(name):
        return name
    kept = (
        char if char in "-_." or unicodedata.category(char)[0] in "LNM" else " "
        for char in unicodedata.normalize("NFC", name)
    )
    return "-".join("".join(kept).split()).strip("-.")[:64]


def head(text: str) -> str:
    """Enough of a file for its header and the start of its body, which is all that a list needs."""
    end = text.find("\n---\n", 3) if text.startswith("---\n") else -1
    return text[: end + 500] if end > 0 and text[end + 5 : end + 500].strip() else text


def split(text: str) -> tuple[str | None, str]:
    """The header and the body. The header is padded with blank lines, to keep its line numbers."""
    text = "\n".join(map(str.rstrip, inert(text).split("\n")))
    opening = _OPEN.match(text)
    if not opening:
        return None, text.strip()
    fences = _CLOSE.finditer(text, opening.end())
    first = opening[0].count("\n")
    if not (closing := next(fences, None)):
        raise Unreadable("The front matter never ends. Add a line of --- after it.", first)
    # An indented fence belongs to a block of text, unless no other closes the header.
    if len(closing["indent"]) > 1:
        closing = next((fence for fence in fences if len(fence["indent"]) < 2), closing)
    return "\n" * first + text[opening.end() : closing.start()], text[closing.end() :].strip()


def parse(header: str, known: Collection[str]) -> dict[str, Entry]:
    """Entries by folded key. `known` keys are found even when indented by mistake or set with `=`."""
    if header.lstrip().startswith("{"):
        whole = _yaml(header)
        if not isinstance(whole, dict):
            raise Unreadable("The front matter cannot be read. Write one `key: value` on each line.", 2)
        typed = _yaml(header, typed=True) or whole
        return {fold(key): Entry(key, value, 2, [json.dumps(typed.get(key))]) for key, value in whole.items()}
    chunks: list[tuple[str, int, list[str]]] = []
    margin = 0
    for number, line in enumerate(header.replace("\xa0", " ").replace("\u200b", "").split("\n"), 1):
        match = _KEY.fullmatch(_NO_COLON.sub(r"\1: ", line) if "ools" in line else line)
        if match and _starts_entry(match, chunks[-1][2] if chunks else [], margin, known):
            margin = len(match[1])
            chunks.append((match[2], number, [match[4].rstrip()]))
        elif line.startswith("#") or not (chunks or line.split("#")[0].strip()):
            continue
        elif chunks:
            chunks[-1][2].append(line.rstrip())
        else:
            raise Unreadable("This line of the front matter has no key. Write `key: value`.", number)
    entries: dict[str, Entry] = {}
    # Nothing reads the free-form metadata.
    for key, number, lines in (chunk for chunk in chunks if chunk[0] != "metadata"):
        entry, earlier = (
            Entry(key, _value(lines, prose=fold(key) == "description"), number, lines),
            entries.get(fold(key)),
        )
        if earlier and fold(key) in known and earlier.value != entry.value:
            raise Unreadable(f"'{key}' is also set on line {earlier.line}. Keep one.", number)
        entries[fold(key)] = entry
    return entries


def _starts_entry(match: re.Match[str], above: list[str], margin: int, known: Collection[str]) -> bool:
    is_known, indent = fold(match[2]) in known, len(match[1])
    if not above or indent <= margin:
        return is_known or (match[3] != "=" and " " not in match[2])
    if not is_known or (above[0] and above[0][0] not in "#{|>"):
        return is_known
    # Under a table or a block of text, only a line that breaks its indentation is a key.
    inner = next(filter(None, above[1:]), None)
    if inner is None:
        return indent == 1 and not above[0]
    return indent < len(inner) - len(inner.lstrip()) or (not above[0] and inner.lstrip()[0] == "-")


def _value(lines: list[str], *, prose: bool) -> Any:
    first, rest = lines[0], [line for line in lines[1:] if line]
    if first and first[0] not in "\"'[{|>#&!":
        # In prose, "#12" is a number and not a comment.
        comment = r"(?:^|\s)#(?:\s|$)" if prose else r"(?:^|\s)#"
        texts = (re.split(comment, line)[0] if "#" in line else line for line in [first, *rest])
        return " ".join(map(str.strip, texts)).strip()
    if not rest and (simple := re.fullmatch(r"\[([\w ,.-]*)\]", first)):
        # The bundled agents need no more than this, so starting up does not import YAML.
        return [item.strip() for item in simple[1].split(",") if item.strip()]
    # Nor do most other values, and YAML would double the time to load hundreds of files.
    if prose and _BLOCK.fullmatch(first):
        return " ".join(map(str.strip, rest))
    if not rest and first.isprintable():
        if quoted := _QUOTED.fullmatch(first):
            return quoted[1] or quoted[2] or ""
        if _WORDS.fullmatch(first):
            words = filter(None, map(str.strip, first[1:-1].split(",")))
            return [word[1:-1] if word[0] in "'\"" else word for word in words]
    parsed = _yaml(_as_yaml(lines))
    if isinstance(parsed, dict) and "k" in parsed:
        return parsed["k"]
    kept = rest if _BLOCK.fullmatch(first) else [first, *rest]
    text = " ".join(line.strip() for line in kept if not line.lstrip().startswith("#")).strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _as_yaml(lines: Sequence[str]) -> str:
    if not any(lines[1:]):
        return f"k: {lines[0]}\n"
    block = textwrap.indent(textwrap.dedent("\n".join(lines[1:]).expandtabs(2)), "  ")
    return f"k: {lines[0]}\n{block}"


def _yaml(text: str, *, typed: bool = False) -> Any:
    from podium.workspace.yaml_json import parse_yaml

    try:
        return parse_yaml(text, typed=typed).value
    except Unreadable:
        return None
