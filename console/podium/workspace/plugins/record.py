"""The record of the plugins that `podium plugin add` installed."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from podium.storage.atomic_write import write_text
from podium.storage.paths import Paths
from podium.workspace.file_reader import Reader
from podium.workspace.frontmatter import slug
from podium.workspace.plugins.manifest import read_object
from podium.workspace.problems import Unreadable

VERSION = 1


@dataclass(frozen=True)
class Installed:
    name: str
    source: str
    """The folder or git URL that was added, with any `#ref`."""
    commit: str
    """Empty for files that no commit holds."""
    digest: str
    """Of its files and its entry. It names the folder of the copy, which never changes."""
    entry: dict[str, Any] = field(default_factory=dict)
    """What its marketplace says of it, if it came from one."""

    def folder(self, paths: Paths) -> Path:
        return store(paths) / "files" / self.name / self.digest


def store(paths: Paths) -> Path:
    return paths.config / "plugins"


def data_folder(paths: Paths) -> Path:
    return store(paths) / "data"


def record_file(paths: Paths) -> Path:
    return store(paths) / "installed.json"


def read_record(reader: Reader, paths: Paths) -> dict[str, Installed]:
    table = read_object(reader, record_file(paths))
    version = table.get("version")
    if isinstance(version, int) and version > VERSION:
        raise Unreadable("A newer Podium wrote this file. Upgrade Podium.")
    damaged = Unreadable("The file is damaged. Delete it, and add the plugins again.")
    try:
        found = [Installed(**item) for item in table["plugins"]] if table else []
        if any(not part or slug(part) != part for each in found for part in (each.name, each.digest)):
            raise damaged
    except (KeyError, TypeError) as error:
        raise damaged from error
    if (table and version != VERSION) or not all(isinstance(each.entry, dict) for each in found):
        raise damaged
    return {each.name: each for each in found}


def write_record(paths: Paths, installed: dict[str, Installed]) -> None:
    table = {"version": VERSION, "plugins": [asdict(installed[name]) for name in sorted(installed)]}
    write_text(record_file(paths), json.dumps(table, indent=2) + "\n", private=True)
