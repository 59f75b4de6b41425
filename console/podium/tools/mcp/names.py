"""Names that every provider accepts, for tools and prompts that a server may call anything."""

import hashlib
import json
import re

MAX_NAME = 64
_DIGEST = 8
_SERVER_ROOM = 24

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
# An underscore beside the separator would let `a_` + `b` pose as `a` + `_b`.
_UNSAFE_IN_SERVER = re.compile(r"[^A-Za-z0-9_-]|_(?=_|\Z)")
_ENDS_IN_DIGEST = re.compile(rf"_[0-9a-f]{{{_DIGEST}}}\Z")


def safe_name(server: str, original: str) -> str:
    """`server__original` where that is safe and unambiguous; otherwise a similar name plus a digest.

    The name depends on this pair alone, so no other tool's arrival can change what a saved rule means.
    """
    prefix, rest = _UNSAFE_IN_SERVER.sub("-", server), _UNSAFE.sub("_", original)
    if not re.match("[A-Za-z_]", prefix):
        prefix = f"_{prefix}"
    name = f"{prefix}__{rest}"
    if (prefix, rest) == (server, original) and len(name) <= MAX_NAME and not _ENDS_IN_DIGEST.search(name):
        return name
    room = MAX_NAME - _DIGEST - 1
    prefix = prefix[: max(_SERVER_ROOM, room - len(rest) - 2)]
    digest = hashlib.sha256(json.dumps([server, original]).encode()).hexdigest()[:_DIGEST]
    return f"{f'{prefix}__{rest}'[:room]}_{digest}"
