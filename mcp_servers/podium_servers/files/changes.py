"""Writes and edits. A preview and the change itself are worked out by the same code."""

import hashlib
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from podium_servers.config import ServerConfig
from podium_servers.errors import Forbidden, Refused
from podium_servers.files import disk, notebook, syntax
from podium_servers.files.confine import Bounds, Located, locate
from podium_servers.files.diff import unified
from podium_servers.files.disk import digest
from podium_servers.files.finding import missing
from podium_servers.files.text import Document
from podium_servers.result import Result
from podium_servers.shared.documents import kind_of

__all__ = ["Change", "Forbidden", "Refused", "apply", "digest", "preview"]

_locks: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
_locks_guard = threading.Lock()


@dataclass(frozen=True)
class Change:
    path: str
    before: str
    """The file's SHA-256 now, or "" if it does not exist."""
    after: str
    diff: str


def preview(config: ServerConfig, tool: str, arguments: Mapping[str, Any]) -> Change:
    """What `write` or `edit` would do. Whether an .env file may be touched is the caller's decision."""
    target = locate(config, _string(arguments, "path"), write=True)
    current = disk.load(target.real, target.shown)
    document, text, data = _work_out(Bounds(config), target, current, tool, arguments)
    diff = unified(target.shown, None if current is None else document.text, text)
    return Change(target.shown, _sha(current), _sha(data), diff)


def apply(
    bounds: Bounds, target: Located, tool: str, arguments: Mapping[str, Any], base: str | None = None
) -> Result:
    """Makes the change, unless `base` is given and the file no longer has that digest."""
    with _locks_guard:
        lock = _locks.setdefault(target.real, threading.Lock())
    with lock:
        current = disk.load(target.real, target.shown)
        before = _sha(current)
        if base is not None and base != before:
            raise disk.stale(target.shown)
        document, text, data = _work_out(bounds, target, current, tool, arguments)
        if data != current:
            disk.replace(target.real, target.shown, data, before)
    verb = "Created" if current is None else "Edited" if tool == "edit" else "Wrote"
    done = f"{verb} {target.shown} ({len(data):,} bytes)."
    return Result(done + syntax.warning(target.shown, None if current is None else document.text, text), done)


def _work_out(
    bounds: Bounds, target: Located, current: bytes | None, tool: str, arguments: Mapping[str, Any]
) -> tuple[Document, str, bytes]:
    shown = target.shown
    if _string(arguments, "path").endswith("/"):
        raise Refused(f"{shown}/ names a folder. Give a file's path; its folders are made as needed.")
    if current is not None and not (os.access(target.real, os.W_OK) and target.real.stat().st_mode & 0o222):
        raise Refused(f"{shown} is read-only. Ask the user, or make it writable first.")
    document = Document() if current is None else Document.load(current, shown)
    is_notebook = kind_of(shown) == "notebook"
    if tool == "write":
        text = document.rewritten(_string(arguments, "content"), shown)
        if is_notebook and notebook.cells(document.text) and notebook.cells(text) is None:
            raise Refused(
                f"{shown} is a notebook, and this is not a notebook's JSON. Edit its cells instead."
            )
    elif current is None:
        raise missing(bounds, target, "Write it to create it.")
    else:
        old, new = _string(arguments, "old"), _string(arguments, "new")
        everywhere = arguments.get("replace_all", False)
        if not isinstance(everywhere, bool):
            raise Refused("`replace_all` must be true or false.")
        if old and everywhere:
            # Checked ahead, since many matches of a short text could otherwise fill the memory.
            matches = document.text.replace("\r\n", "\n").count(old.replace("\r\n", "\n"))
            _check_size(matches * len(new), shown)
        text = (notebook.edited if is_notebook else Document.edited)(document, old, new, everywhere, shown)
    data = document.encode(text)
    _check_size(len(data), shown)
    return document, text, data


def _check_size(size: int, shown: str) -> None:
    if size > disk.MAX_FILE_BYTES:
        raise Refused(f"{shown} would be over the limit of {disk.MAX_FILE_BYTES >> 20} MiB. Split it up.")


def _string(arguments: Mapping[str, Any], name: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str):
        raise Refused(f"`{name}` is required, as a string.")
    return value


def _sha(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()
