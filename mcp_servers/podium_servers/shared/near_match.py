"""Finds what was probably meant by a name or a text that is not there, and says how it differs."""

import os
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

_PLAIN = str.maketrans("‘’‚“”„‐‑–—−", "'''\"\"\"-----")


def plain(text: str) -> str:
    """The text with typographic quotes, dashes and spaces as they would be typed, and no invisible marks."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN)
    return "".join(each for each in text if unicodedata.category(each) != "Cf")


def odd_characters(real: str, given: str) -> str:
    """A sentence that names the characters of `real` which `given` lacks and which look like others."""
    odd = [
        f"U+{ord(each):04X} {unicodedata.name(each, 'unnamed')} (\\u{ord(each):04x})"
        for each in dict.fromkeys(real)
        if each not in given and (plain(each) != each or unicodedata.combining(each))
    ]
    return f" It has {', '.join(odd[:4])}, which you did not type." if odd else ""


def lookalike(folder: Path, path: str) -> str | None:
    """The one existing path that differs from `path` only in letter case or in characters that look alike."""
    found = Path()
    for part in Path(path).parts:
        if not os.path.lexists(folder / found / part):
            alike = [name for name in _names(folder / found) if _key(name) == _key(part)]
            if len(alike) != 1:
                return None
            part = alike[0]
        found /= part
    return str(found)


def similar_names(name: str, names: Iterable[str]) -> list[str]:
    keyed = {_key(each): each for each in names}
    return [keyed[each] for each in get_close_matches(_key(name), keyed, cutoff=0.75)]


def _key(name: str) -> str:
    return plain(name).casefold().strip()


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
