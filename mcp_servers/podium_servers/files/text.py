"""Edits to a text file that keep its encoding, its line endings and every byte outside the change."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from itertools import islice

from podium_servers.errors import Refused
from podium_servers.files.nearest import nearest
from podium_servers.shared.text_encoding import Decoded, decode


@dataclass(frozen=True)
class Document(Decoded):
    @classmethod
    def load(cls, data: bytes, shown: str) -> "Document":
        if (found := decode(data)).is_binary:
            raise Refused(f"{shown} is a binary file, not text.")
        return cls(**vars(found))

    @property
    def newline(self) -> str:
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    def rewritten(self, content: str, shown: str) -> str:
        self._accept(content, shown)
        content = content.removeprefix("\ufeff") if self.has_mark else content
        return _flat(content).replace("\n", "\r\n") if self.newline == "\r\n" else content

    def edited(self, old: str, new: str, everywhere: bool, shown: str) -> str:
        """Replace `old`, treating LF and CRLF alike. `new` gets the surrounding line endings."""
        self._accept(old + new, shown)
        old, new, flat = _flat(old), _flat(new), _flat(self.text)
        if not old:
            raise Refused("`old` is empty. Give the text to replace, or write the whole file.")
        if old == new:
            raise Refused("`old` and `new` are the same, so there is nothing to change.")
        if (at := flat.find(old)) < 0:
            raise Refused(f"`old` was not found in {shown}. {nearest(flat, old)}")
        if not everywhere and flat.find(old, at + 1) >= 0:
            starts = islice(re.finditer(f"(?={re.escape(old)})", flat), 10)
            places = dict.fromkeys(str(flat.count("\n", 0, each.start()) + 1) for each in starts)
            raise Refused(
                f"`old` occurs {max(2, flat.count(old))} times in {shown} (line {', '.join(places)}). "
                "Include more of the text around it, or set replace_all."
            )
        dropped = [found.start() - n for n, found in enumerate(re.finditer("\r\n", self.text))]
        usual, pieces, done = self.newline, list[str](), 0
        while at >= 0:
            start, end = (index + bisect_left(dropped, index) for index in (at, at + len(old)))
            # In Shift JIS, GBK and Big5 the second byte of a character can look like ASCII.
            if not self.is_unicode and start and old[0] >= "0" and not self.text[start - 1].isascii():
                raise _not_utf8(shown)
            replaced = self.text[start:end]
            newline = "\r\n" if "\r\n" in replaced else "\n" if "\n" in replaced else usual
            pieces += self.text[done:start], new.replace("\n", newline)
            done, at = end, flat.find(old, at + len(old))
        return "".join(pieces) + self.text[done:]

    def _accept(self, text: str, shown: str) -> None:
        if not self.is_unicode and not text.isascii():
            raise _not_utf8(shown)
        if re.search("[\0\ud800-\udfff]", text):
            raise Refused("The text holds NUL or invalid Unicode. Use the shell to write binary data.")


def _not_utf8(shown: str) -> Refused:
    return Refused(
        f"{shown} is not UTF-8, and this change could damage it. "
        "Change only its plain ASCII parts, or convert it first (iconv)."
    )


def _flat(text: str) -> str:
    return text.replace("\r\n", "\n")


def lines(text: str) -> list[str]:
    """Lines with their ends, split at LF alone, as grep and editors count them."""
    *ended, rest = text.split("\n")
    return [line + "\n" for line in ended] + ([rest] if rest else [])
