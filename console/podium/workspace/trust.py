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
_OWN = "own:"


@dataclass(frozen=True)
class Decisions:
    trusted: str = ""
    """The fingerprint of what was trusted: the hashes that `Claims` makes, with spaces between them."""
    allow: tuple[str, ...] = ()
    """Rules saved with "always allow"."""


def fingerprint(claims: Iterable[tuple[str, Any]]) -> str:
    """Hash the settings that need trust. Comments, layout and order do not affect it."""
    lines = sorted({json.dumps(value, sort_keys=True) + label for label, value in claims})
    return hashlib.sha256(json.dumps(lines).encode()).hexdigest()


class Claims:
    """Collects all that asks for trust while a workspace loads, and answers whether it has been given.

    The workspace's settings, servers and agents are trusted together, under one hash. Every other claim has a
    hash of its own, so that one more rule or hook withholds only itself. Claims from the user's own files are
    trusted once, for every workspace.
    """

    def __init__(self, *stored: Decisions) -> None:
        self._stored = {each for decisions in stored for each in decisions.trusted.split()}
        self._together = fingerprint(())
        self._labels: dict[str, list[str]] = {}

    def granted_together(self, claims: list[tuple[str, Any]]) -> bool:
        self._together = fingerprint(claims)
        self._labels = {self._together: [label for label, _ in claims]} | self._labels
        if not claims:
            self._stored.add(self._together)
        return self._together in self._stored

    def granted(self, label: str, value: Any = None, *, own: bool = False) -> bool:
        """Whether this is trusted. `label` ends "It may…", and `value` is what else the trust covers."""
        digest = _OWN * own + fingerprint([(label, value)])
        self._labels[digest] = [label]
        return digest in self._stored

    @property
    def fingerprint(self) -> str:
        return " ".join(self._labels)

    def labels(self, *, withheld: bool = False) -> list[str]:
        chosen = (each for key, each in self._labels.items() if not (withheld and key in self._stored))
        return [label for each in chosen for label in each]

    def carried_to(self, later: "Claims") -> str:
        """The fingerprint that keeps this trust across the user's own edit, or in a copy, and adds none."""
        if not self.labels(withheld=True):
            return later.fingerprint
        together = [later._together] * (self._together in self._stored)
        return " ".join(dict.fromkeys(together + [key for key in later._labels if key in self._stored]))


def own_record_path(paths: Paths) -> Path:
    return paths.config / "workspaces" / "all.toml"


def record_path(paths: Paths) -> Path:
    digest = hashlib.sha256(os.fsencode(paths.root)).hexdigest()[:32]
    return paths.config / "workspaces" / f"{slug(paths.root.name)[:40]}-{digest}.toml"


def read_decisions(paths: Paths, *, own: bool = False) -> Decisions:
    from podium.core.rules import parse

    path = own_record_path(paths) if own else record_path(paths)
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


def update_decisions(paths: Paths, change: Callable[[Decisions], Decisions], *, own: bool = False) -> None:
    import tomlkit

    path = own_record_path(paths) if own else record_path(paths)
    private_folder(paths.config)
    with locked(paths, path):
        new = change(read_decisions(paths, own=own))
        document = tomlkit.parse(read_text(path)) if path.exists() else tomlkit.document()
        document.update(
            version=VERSION, workspace="*" if own else clean(str(paths.root)), trusted=new.trusted
        )
        rules = document.setdefault("allow", tomlkit.array().multiline(True))
        rules.extend([rule for rule in new.allow if rule not in rules])
        write_text(path, tomlkit.dumps(document), private=True)


def trust(paths: Paths, fingerprint: str) -> None:
    """Trust the settings that have this fingerprint. Reload the workspace afterwards."""
    own = [each for each in fingerprint.split() if each.startswith(_OWN)]
    here = " ".join(each for each in fingerprint.split() if not each.startswith(_OWN))
    update_decisions(paths, lambda old: replace(old, trusted=here))
    if own:
        update_decisions(
            paths, lambda old: Decisions(" ".join(sorted({*old.trusted.split(), *own}))), own=True
        )


def distrust(paths: Paths) -> None:
    """Withdraw trust from this workspace, and from the user's own files."""
    trust(paths, "")
    own_record_path(paths).unlink(missing_ok=True)
