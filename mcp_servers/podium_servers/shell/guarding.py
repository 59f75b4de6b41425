"""Applies `config_guard` around whatever runs in a sandbox."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds
from podium_servers.shell import config_guard
from podium_servers.shell.layout import Layout, Permit

_active: dict[object, tuple[ServerConfig, list[config_guard.GuardedPath]]] = {}
_surveying = threading.Lock()


@contextlib.contextmanager
def guarded(
    config: ServerConfig,
    permit: Permit,
    layout: Layout,
    moved: list[str],
    folders: Sequence[Path] = (),
    locked: Sequence[Path] = (),
) -> Iterator[None]:
    """Set aside what appears at a protected path during the block, and say so in `moved`.

    `locked` are further such paths, inside `folders`.
    """
    bounds, key = Bounds(config), object()
    named = [bounds.root / path for path in (Path(".git"), *config.protected)]
    named += [path for each in layout.repositories for path in each.protected()]
    roots = [] if permit.frozen else [*bounds.roots, *(each.common for each in layout.repositories)]
    with _surveying:
        # What a command that is still running has put there must not pass for the user's.
        earlier = [
            each for other, paths in list(_active.values()) if other.root == config.root for each in paths
        ]
        found = [*config_guard.survey([*roots, *folders], [*named, *bounds.protected, *locked]), *earlier]
        paths = sorted({entry.path: entry for entry in found}.values())
        _active[key] = config, paths
    quarantine = str(config.ledger / "set-aside") if config.ledger else None
    try:
        with config_guard.watched(paths, quarantine) if paths else contextlib.nullcontext():
            try:
                yield
            finally:
                moved += config_guard.restore(paths, quarantine)
    finally:
        del _active[key]


def configuration_disturbed() -> bool:
    """Whether a running command may have put something at a protected path, to be removed when it ends."""
    return any(entry.disturbed() for _, paths in list(_active.values()) for entry in paths)
