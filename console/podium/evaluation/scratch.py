"""A scratch copy of the workspace for one case, with the settings that confine it."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from podium.core.errors import PodiumError
from podium.storage.paths import Paths
from podium.workspace.settings import Memory, Notify, Sandbox, Undo
from podium.workspace.trust import Decisions, record_path, update_decisions
from podium.workspace.workspace import Workspace

_LINKED = ("node_modules", ".venv", "venv")
"""Installed packages are large, so the copy links to them. No tool can write through such a link."""


class ScratchWorkspace(Workspace):
    """Has no memory, notifications, network or folders beyond its own, and is never loaded again."""

    def __init__(self, paths: Paths, env: Mapping[str, str]) -> None:
        super().__init__(paths, env)
        permissions = self.settings.permissions
        allow = tuple(rule for rule in permissions.allow if not rule.startswith("access"))
        confined = {
            "permissions": permissions.model_copy(update={"folders": (), "allow": allow}),
            "sandbox": Sandbox(enabled=True, network=False),
            "memory": Memory(enabled=False, embedder=self.settings.memory.embedder),
            "notify": Notify(),
            "undo": Undo(enabled=False),
        }
        self.settings = self.settings.model_copy(update=confined)
        self.hooks = tuple(
            replace(hook, sandboxed=True) for hook in self.hooks if hook.point != "Notification"
        )

    def changed(self) -> bool:
        return False


def make_copy(
    original: Workspace, root: Path, files: Mapping[str, str], omit: Path | None
) -> ScratchWorkspace:
    """Copy the workspace to `root`, without `omit` and with `files`. It is trusted if the original is."""
    try:
        _copy(original.root, root, original.root, root)
        if omit and omit.is_relative_to(original.root):
            copied = root / omit.relative_to(original.root)
            if copied.parent.resolve().is_relative_to(root):
                copied.unlink(missing_ok=True)
    except OSError as error:
        raise PodiumError(f"Cannot copy {error.filename} for a case: {error.strerror}.") from error
    paths = replace(original.paths, root=root)
    if original.grants != original.withheld:
        trusted = original.claims.carried_to(Workspace(paths, original.process_env).claims)
        update_decisions(paths, lambda _: Decisions(trusted))
    try:
        write_files(root, files)
        return ScratchWorkspace(paths, original.process_env)
    finally:
        record_path(paths).unlink(missing_ok=True)


def _copy(source: Path, target: Path, top: Path, new_top: Path) -> None:
    target.mkdir()
    for entry in os.scandir(source):
        old, new = Path(entry.path), target / entry.name
        if entry.is_symlink():
            real = Path(os.path.realpath(old))
            new.symlink_to(new_top / real.relative_to(top) if real.is_relative_to(top) else real)
        elif entry.is_dir() and entry.name in _LINKED:
            new.symlink_to(old)
        elif entry.is_dir() and old != new_top.parent:
            _copy(old, new, top, new_top)
        # A .git file points to the real repository.
        elif entry.is_file() and entry.name != ".git":
            shutil.copy2(old, new)


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = root / name
        if not Path(os.path.realpath(path.parent)).is_relative_to(root):
            raise PodiumError(f"{name} leads out of the workspace through a link. Give another path.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink():
                path.unlink()
            path.write_text(text, encoding="utf-8")
        except OSError as error:
            raise PodiumError(f"Cannot write {name} in the case's copy: {error.strerror}.") from error
