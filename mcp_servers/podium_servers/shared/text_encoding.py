"""The one place where a file's bytes become text."""

import codecs
import contextlib
import json
import math
from dataclasses import dataclass

# In order of preference. UTF-16 and UTF-32 match only after a byte order mark, and Latin-1 matches anything.
# More code pages would not help: in a short text the library cannot tell them from Windows-1252.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1"]
_MAX_CHAOS = 0.5
# Pages that declare these are written for browsers, which read each as its larger successor.
_AS_BROWSERS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}


@dataclass(frozen=True)
class Decoded:
    """Text and how it was stored: `encode(text)` gives back exactly the bytes that were decoded."""

    text: str = ""
    encoding: str = "utf_8"
    has_mark: bool = False
    chaos: float = 0.0
    """How little the text looks like writing, by charset-normalizer's measure."""

    @property
    def is_unicode(self) -> bool:
        return self.encoding.startswith("utf")

    @property
    def is_binary(self) -> bool:
        return "\0" in self.text

    @property
    def is_garbled(self) -> bool:
        """Probably in another code page, such as GBK, so that only its ASCII characters are right."""
        return not self.is_unicode and self.chaos > _MAX_CHAOS

    def encode(self, text: str) -> bytes:
        return ("\ufeff" * self.has_mark + text).encode(self.encoding)


def decode(data: bytes) -> Decoded:
    """Read UTF-8, UTF-16 or UTF-32 with a byte order mark, or Windows-1252. Never raises."""
    with contextlib.suppress(UnicodeDecodeError):  # Keeps the library out of launch.
        return Decoded(data.decode().removeprefix("\ufeff"), has_mark=data.startswith(codecs.BOM_UTF8))
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding))
    byte_order = ("_le" if data[0] == 0xFF else "_be") if match.encoding in _ENCODINGS[:2] else ""
    return Decoded(str(match), match.encoding + byte_order, match.bom, match.chaos)


def decode_settings(data: bytes) -> Decoded:
    """Like `decode`, for a file that is meant to be text: UTF-16 and UTF-32 need no byte order mark."""
    if (found := decode(data)).is_binary:
        with contextlib.suppress(UnicodeDecodeError):
            encoding = json.detect_encoding(data)
            return Decoded(data.decode(encoding), encoding)
    return found


def decode_markup(data: bytes, charset: str | None = None) -> str:
    """Read HTML or XML in `charset`, or else in the encoding that it declares, as a browser does."""
    from charset_normalizer.utils import any_specified_encoding

    with contextlib.suppress(LookupError, ValueError):
        name = codecs.lookup(charset or any_specified_encoding(data) or "").name
        return data.decode(_AS_BROWSERS.get(name, name), "replace").removeprefix("\ufeff")
    return decode(data).text
