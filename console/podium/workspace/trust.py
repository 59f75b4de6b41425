"""A workspace's trust and saved rules, stored outside it so that a repository cannot forge them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.text import clean
from podium.storage.atomic_write import locked, write_text
from podium.storage.paths import Paths, private_folder
from podium.workspace.file_reader import read_text
from podium.workspace.frontmatter import slug
from podium.workspace.problems import Unreadable
from podium.workspace.settings_loader import parse_toml

VERSION = 1


@dataclass(frozen=True)
class Decisions:
    trusted: str = ""
    """The fingerprint of the settings that were trusted."""
    allow: tuple[str, ...] = ()
    """Rules saved with "always allow"."""


def fingerprint(claims: Iterable[tuple[str, Any]]) -> str:
    """Hash the settings that need trust. Comments, layout and order do not affect it."""
    lines = sorted({json.dumps(value, sort_keys=True) + label for label, value in claims})
    return hashlib.sha256(json.dumps(lines).encode()).hexdigest()


def record_path(paths: Paths) -> Path:
    digest = hashlib.sha256(os.fsencode(paths.root)).hexdigest()[:32]
    return paths.config / "workspaces" / f"{slug(paths.root.name)[:40]}-{digest}.toml"


def read_decisions(paths: Paths) -> Decisions:
    from podium.core.rules import parse

    path = record_path(paths)
    if not os.path.exists(path):
        return Decisions()
    try:
        table = parse_toml(read_text(path), str(path))
    except Unreadable as error:
        raise error.fatal(str(path)) from error
    version, allow = table.get("version"), table.get("allow", [])
    if isinstance(version, int) and version > VERSION:
        raise UsageError(f"{path} was written by a newer Podium. Upgrade Podium, or delete that file.")
    try:
        if version != VERSION or not isinstance(allow, list):
            raise ValueError("Its version or its allow list is damaged.")
        for rule in allow:
            parse(str(rule))
    except ValueError as error:
        raise UsageError(f"{path}: {error} Fix the file, or delete it and run `podium trust`.") from error
    return Decisions(str(table.get("trusted", "")), tuple(map(str, allow)))


def update_decisions(paths: Paths, change: Callable[[Decisions], Decisions]) -> None:
    import tomlkit

    path = record_path(paths)
    private_folder(paths.config)
    with locked(paths, path):
        new = change(read_decisions(paths))
        document = tomlkit.parse(read_text(path)) if path.exists() else tomlkit.document()
        document.update(version=VERSION, workspace=clean(str(paths.root)), trusted=new.trusted)
        rules = document.setdefault("allow", tomlkit.array().multiline(True))
        rules.extend([rule for rule in new.allow if rule not in rules])
        write_text(path, tomlkit.dumps(document), private=True)


def trust(paths: Paths, fingerprint: str) -> None:
    """Trust the settings that have this fingerprint. Reload the workspace afterwards."""
    update_decisions(paths, lambda old: replace(old, trusted=fingerprint))


def distrust(paths: Paths) -> None:
    trust(paths, "")
