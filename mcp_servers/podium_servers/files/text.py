"""Bytes to text and back, without changing a byte that an edit did not touch."""

import codecs
import re
from bisect import bisect_left
from dataclasses import dataclass

from podium_servers.errors import Refused

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Document:
    text: str = ""
    mark: bytes = b""
    encoding: str = "utf-8"
    foreign: bool = False
    """In an encoding that we cannot name; its odd bytes are carried in `text` as surrogates."""

    @classmethod
    def decode(cls, data: bytes, shown: str) -> "Document":
        mark, encoding = next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))
        if encoding == "utf-8" and b"\0" in data:
            raise Refused(f"{shown} is a binary file, not text.")
        body = data[len(mark) :]
        try:
            return cls(body.decode(encoding), mark, encoding)
        except UnicodeDecodeError:
            if encoding != "utf-8":
                raise Refused(f"{shown} is a binary file, or damaged {encoding} text.") from None
            return cls(body.decode(errors="surrogateescape"), mark, foreign=True)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "surrogateescape")

    @property
    def newline(self) -> str:
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    def rewritten(self, content: str, shown: str) -> str:
        self._accept(content, shown)
        content = content.removeprefix("\ufeff") if self.mark else content
        return _flat(content).replace("\n", "\r\n") if self.newline == "\r\n" else content

    def edited(self, old: str, new: str, everywhere: bool, shown: str) -> str:
        """Replaces `old`, taking LF and CRLF for the same; `new` gets the line ends of its surroundings."""
        self._accept(old + new, shown)
        old, new, flat = _flat(old), _flat(new), _flat(self.text)
        if not old:
            raise Refused("`old` is empty. Give the text to replace, or write the whole file.")
        if old == new:
            raise Refused("`old` and `new` are the same, so there is nothing to change.")
        if (at := flat.find(old)) < 0:
            spaced = old.strip() and " ".join(old.split()) in " ".join(flat.split())
            hint = "It is there with other spacing or indentation. " if spaced else ""
            raise Refused(f"`old` was not found in {shown}. {hint}Read the file and copy the text exactly.")
        if not everywhere and flat.find(old, at + 1) >= 0:
            raise Refused(
                f"`old` occurs {max(2, flat.count(old))} times in {shown}. "
                "Include more of the text around it, or set replace_all."
            )
        dropped = [found.start() - n for n, found in enumerate(re.finditer("\r\n", self.text))]
        usual, pieces, done = self.newline, list[str](), 0
        while at >= 0:
            start, end = (index + bisect_left(dropped, index) for index in (at, at + len(old)))
            # In Shift JIS, GBK and Big5 the second byte of a character can look like ASCII.
            if self.foreign and start and old[0] >= "0" and not self.text[start - 1].isascii():
                raise _not_utf8(shown)
            replaced = self.text[start:end]
            newline = "\r\n" if "\r\n" in replaced else "\n" if "\n" in replaced else usual
            pieces += self.text[done:start], new.replace("\n", newline)
            done, at = end, flat.find(old, at + len(old))
        return "".join(pieces) + self.text[done:]

    def _accept(self, text: str, shown: str) -> None:
        if self.foreign and not text.isascii():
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


def legible(text: str) -> str:
    return _UNDECODED.sub("\ufffd", text)


def lines(text: str) -> list[str]:
    """Lines with their ends, split at LF alone, as grep and editors count them."""
    *ended, rest = text.split("\n")
    return [line + "\n" for line in ended] + ([rest] if rest else [])
