"""Putting values into a shell command so that each stays data, whichever quotes it stands in."""

import re
from collections.abc import Sequence

_WORD = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_TOKEN = re.compile(r"\$\{\w+\}|\$?\(\(|\$[('{\[]|<<<?|\bcase\b|.", re.S)
_OPAQUE = ("<<", "`", "$'", "${", "$[", "$((", "((")
"""Constructs with quoting rules of their own. Once one begins, only plain words are put in."""


class Unsafe(Exception):
    pass


class Words(str):
    """A value that is its text between quotes, and several words outside them."""

    words: Sequence[str]

    def __new__(cls, text: str, words: Sequence[str]) -> "Words":
        value = super().__new__(cls, text)
        value.words = words
        return value


class _Reader:
    """Follows a command's quotes, comments and substitutions."""

    def __init__(self) -> None:
        self._open = [""]
        self._before = " "
        self.escaping = self.lost = self.dollar = False

    @property
    def inside(self) -> str:
        return self._open[-1]

    def read(self, text: str) -> None:
        position = 0
        while match := _TOKEN.match(text, position):
            literal = self.escaping or self.inside in ("'", "#") or (self.inside == '"' and match[0] == "$'")
            token = match[0][0] if literal else match[0]
            position += len(token)
            self.dollar = token == "$" and not self.escaping and self.inside != "'"
            if self.escaping:
                self.escaping, self._before = False, self._before if token == "\n" else "x"
            else:
                self._take(token)

    def _take(self, token: str) -> None:
        inside = self.inside
        comment = token == "#" and self._before in " \t\n;&|()"
        if token == {"'": "'", '"': '"', "#": "\n", "(": ")", "$(": ")"}.get(inside):
            self._open.pop()
            token = "x" if inside == "$(" else token
        elif inside in ("'", "#"):
            pass
        elif token == "\\":
            self.escaping = True
            return
        elif token in _OPAQUE and (inside != '"' or token[0] in "$`"):
            self.lost = True
        elif token == "case" and inside in ("(", "$("):
            # Its patterns close brackets that were never opened.
            self.lost = True
        elif token == "$(" or (inside != '"' and (token in ("'", '"', "(") or comment)):
            self._open.append(token)
        self._before = token[-1]


def join(pieces: Sequence[str]) -> str:
    """`pieces` alternate: the author's text, a value, the author's text."""
    reader, parts = _Reader(), list[str]()
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            parts.append(piece)
            reader.read(piece)
            continue
        # A `$` or `\` just before a value is meant as that character, as in "${{ input.price }}".
        if reader.dollar or reader.escaping:
            parts[-1] = parts[-1][:-1] + "\\" + parts[-1][-1]
        reader.escaping = False
        quote = reader.inside if reader.inside in ("'", '"') else ""
        words = piece.words if isinstance(piece, Words) and not quote else [piece]
        plain = all(map(_WORD.fullmatch, words))
        if plain and (reader.lost or not re.search(r"\$\w+\Z", parts[-1])):
            parts.append(" ".join(words))
        elif reader.lost or reader.inside == "#":
            raise Unsafe(
                f"Cannot put {piece[:60]!r} safely into a comment, or after a here-document, backquote, "
                'arithmetic or ${…} operator. Assign it first, as in `v={{ … }}`, and use "$v" there.'
            )
        else:
            quoted = ("'" + word.replace("'", "'\\''") + "'" for word in words)
            parts.append(quote + " ".join(quoted) + quote)
        reader.read("x" if words else "")
    return "".join(parts)
