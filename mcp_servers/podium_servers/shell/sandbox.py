"""Chooses the sandbox that works here, and says what it allows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from podium_servers.config import ServerConfig
from podium_servers.shell import bubblewrap, srt
from podium_servers.shell.layout import Layout, Permit


def backend() -> Literal["bubblewrap", "srt"] | None:
    """The first call starts each to see that it really runs, so make that one off the loop."""
    return "bubblewrap" if not bubblewrap.obstacle() else "srt" if not srt.obstacle() else None


def available() -> bool:
    return backend() is not None


def confines(config: ServerConfig) -> bool:
    return config.sandbox and available()


def has_network(config: ServerConfig) -> bool:
    """Whether every command has the network. srt admits only listed hosts, so it cannot give it."""
    return not confines(config) or (config.network and backend() == "bubblewrap")


def shares_loopback() -> bool:
    """Whether a command can reach the server that another has started."""
    return backend() == "bubblewrap" and bubblewrap.can_share()


def describe(config: ServerConfig) -> str:
    if not config.sandbox:
        return "NOT sandboxed: the sandbox is turned off in the settings; turn it on to confine commands"
    if not available():
        return f"NOT sandboxed: {srt.obstacle() if srt.installed() else bubblewrap.obstacle()}"
    where = "the workspace and added folders" if config.extra_roots else "the workspace"
    how = "Sandboxed by srt" if backend() == "srt" else "Sandboxed"
    return f"{how}: writes to {where} only, {'network allowed' if has_network(config) else 'no network'}"


@contextmanager
def wrap(
    config: ServerConfig, argv: list[str], permit: Permit, layout: Layout, folder: Path
) -> Iterator[list[str]]:
    """`argv` as it runs in the sandbox, which it may do inside the block. `folder` is its scratch folder."""
    if layout.repositories:
        # Housekeeping that git starts in the background would be killed, and leave its locks behind.
        argv = ["env", "GIT_CONFIG_PARAMETERS='gc.auto=0' 'maintenance.auto=false'", *argv]
    confine = bubblewrap.wrap if backend() == "bubblewrap" else srt.wrap
    with confine(config, argv, permit, layout, folder) as wrapped:
        yield wrapped
