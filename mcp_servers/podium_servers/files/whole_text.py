"""Reads and writes a whole text file within the bounds, for a program that asks Podium to."""

from podium_servers.config import ServerConfig
from podium_servers.files import disk
from podium_servers.files.changes import apply
from podium_servers.files.confine import Bounds, locate
from podium_servers.files.text import Document


def read_text(config: ServerConfig, path: str) -> str | None:
    """None if there is no such file."""
    place = locate(config, path, write=False)
    data = disk.load(place.real, place.shown)
    return None if data is None else Document.load(data, place.shown).text


def write_text(config: ServerConfig, path: str, content: str) -> None:
    """It keeps the file's encoding and line endings."""
    apply(Bounds(config), locate(config, path, write=True), "write", {"path": path, "content": content})
