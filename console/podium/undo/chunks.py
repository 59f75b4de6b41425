"""Splits a large file into parts, so that versions of it share the parts that did not change."""

import zlib
from collections.abc import Iterator

LARGE = 2**18
"""A file of up to this size is stored whole. It is also the size of the largest part."""
_SMALLEST, _SPREAD, _SHORTEST_LINE = 2**13, 2**14, 32


def split(data: bytes) -> Iterator[bytes]:
    """Cuts after lines that are picked by their content, so an insertion does not move the later cuts."""
    start = 0
    while start < len(data):
        limit = min(start + LARGE, len(data))
        end = data.find(b"\n", start + _SMALLEST, limit) + 1
        while end:
            line, end = end, data.find(b"\n", end + _SHORTEST_LINE, limit) + 1
            if end and zlib.crc32(data[line:end]) % _SPREAD < end - line:
                break
        yield data[start : end or limit]
        start = end or limit
