"""Changes which plugins are installed.

Each copy goes into a folder named by its digest, and one write of the record switches to it. So a process
that is killed leaves the old plugins or the new ones, whole.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from podium.client.plugins.copying import copy_plugin
from podium.client.plugins.sources import Offer, Source, address, settle
from podium.core.errors import UsageError
from podium.core.text import suggest
from podium.storage.atomic_write import locked
from podium.storage.paths import Paths, private_folder
from podium.workspace.environment import hide_credentials
from podium.workspace.file_reader import Reader
from podium.workspace.plugins import record
from podium.workspace.plugins.manifest import MANIFEST, read_plugin
from podium.workspace.plugins.record import Installed
from podium.workspace.problems import Unreadable


@dataclass(frozen=True)
class Change:
    name: str
    outcome: Literal["added", "updated", "unchanged", "removed", "failed"]
    notes: tuple[str, ...] = ()
    """What was left out of the copy, or why it failed."""


def add(
    paths: Paths, env: Mapping[str, str], typed: str, names: Sequence[str] = (), *, everything: bool = False
) -> list[Change]:
    """Add all of the plugins that are named, or none of them."""
    source = settle(typed, paths.root)
    with _editing(paths) as (installed, scratch):
        offers = Source(source, scratch, env).offers(names, everything=everything)
        for offer in offers:
            if (old := installed.get(offer.name)) and address(old.source) != address(source):
                raise UsageError(
                    f"A plugin '{old.name}' was already added from {hide_credentials(old.source)}. "
                    f"To replace it, first run: podium plugin remove {old.name}"
                )
        return [_install(paths, installed, source, offer, scratch) for offer in offers]


def update(paths: Paths, env: Mapping[str, str], names: Sequence[str] = ()) -> list[Change]:
    """Fetch these plugins again, or all of them. One that fails stays as it was."""
    changes: list[Change] = []
    sources: dict[str, Source] = {}
    with _editing(paths) as (installed, scratch):
        for old in _chosen(installed, names or list(installed)):
            try:
                if old.source not in sources:
                    sources[old.source] = Source(old.source, scratch, env)
                (offer,) = sources[old.source].offers([old.name])
                changes.append(_install(paths, installed, old.source, offer, scratch))
            except UsageError as error:
                changes.append(Change(old.name, "failed", (str(error),)))
    return changes


def remove(paths: Paths, names: Sequence[str]) -> list[Change]:
    with _editing(paths) as (installed, _):
        gone = [installed.pop(each.name) for each in _chosen(installed, names)]
    return [Change(each.name, "removed") for each in gone]


def _chosen(installed: Mapping[str, Installed], names: Sequence[str]) -> list[Installed]:
    folded = {name.casefold(): each for name, each in installed.items()}
    for name in names:
        if name.casefold() not in folded:
            hint = suggest(name, installed) or " Those from Claude Code are changed there."
            raise UsageError(f"No plugin '{name}' was added with `podium plugin add`.{hint}")
    found = (installed.get(name) or folded[name.casefold()] for name in names)
    return list({each.name: each for each in found}.values())


@contextmanager
def _editing(paths: Paths) -> Iterator[tuple[dict[str, Installed], Path]]:
    """Yield the record, to be changed in place, and a scratch folder."""
    file = record.record_file(paths)
    with locked(paths, file):
        try:
            before = record.read_record(Reader(paths.root), paths)
        except Unreadable as error:
            raise error.fatal(str(file)) from error
        private_folder(paths.config)
        installed, scratch = dict(before), private_folder(private_folder(file.parent) / "scratch")
        try:
            yield installed, Path(tempfile.mkdtemp(dir=scratch))
            if installed != before:
                record.write_record(paths, installed)
        except OSError as error:
            raise UsageError(
                f"Nothing was changed. {error.filename or file.parent}: {error.strerror}."
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        _sweep(paths, installed, before)


def _sweep(paths: Paths, current: Mapping[str, Installed], before: Mapping[str, Installed]) -> None:
    """Delete what no plugin uses. The copy before an update stays, for runs that are under way."""
    kept = {each.folder(paths) for each in (*current.values(), *before.values()) if each.name in current}
    unused = [folder for folder in record.store(paths).glob("files/*/*") if folder not in kept]
    unused += [record.data_folder(paths) / name for name in before if name not in current]
    for folder in filter(os.path.lexists, unused):
        # Half of a copy must not stay under its digest's name, where it would pass for the whole.
        grave = Path(tempfile.mkdtemp(dir=private_folder(record.store(paths) / "scratch")))
        folder.rename(grave / "old")
        shutil.rmtree(grave, ignore_errors=True)
    for folder in record.store(paths).glob("files/*"):
        if folder.name not in current:
            shutil.rmtree(folder, ignore_errors=True)


def _install(
    paths: Paths, installed: dict[str, Installed], source: str, offer: Offer, scratch: Path
) -> Change:
    copy = Path(tempfile.mkdtemp(dir=scratch)) / offer.name
    digest, notes = copy_plugin(offer.folder, copy)
    notes += [f"Left out {path}, which is a submodule." for path in offer.submodules]
    try:
        read_plugin(Reader(copy), copy, scratch, name=offer.name, entry=offer.entry)
    except Unreadable as error:
        raise error.fatal(f"The plugin '{offer.name}': {MANIFEST}") from error
    old, new = installed.get(offer.name), Installed(offer.name, source, offer.commit, digest, offer.entry)
    folder = new.folder(paths)
    private_folder(folder.parent)
    if not folder.exists():
        copy.rename(folder)
    installed[new.name] = new
    same = old and (old.digest, old.entry) == (new.digest, new.entry)
    return Change(new.name, "unchanged" if same else "updated" if old else "added", tuple(notes))
