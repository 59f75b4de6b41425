"""The configuration of the bundled servers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

MAX_SECONDS = 3600.0
"""The longest timeout of a command, where the user has set no cap."""


@dataclass(frozen=True)
class ServerConfig:
    root: Path
    """The workspace. Relative paths, here and in tool calls, start from it."""
    extra_roots: tuple[Path, ...] = ()
    protected: tuple[Path, ...] = ()
    """Never writable, whether or not they exist yet. `.git` needs no entry."""
    hidden: tuple[Path, ...] = ()
    """Folders that are neither readable nor writable, even under `root`."""
    exposed: tuple[Path, ...] = ()
    """Folders that a sandboxed command may read although they lie in a hidden or private one."""
    readable: tuple[Path, ...] = ()
    """Folders that the file tools may read, and not write, wherever they lie."""
    surrounding: tuple[Path, ...] = ()
    """The same for folders that may hold `root`, such as the rest of its repository."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The whole environment of a shell command."""
    sandbox: bool = True
    network: bool = False
    ledger: Path | None = None
    """The folder where running commands are recorded, for `process_ledger.reap`."""
    shell_timeout: float = 600
    shell_cap: float | None = None
    """The longest that the user lets a command or a job run."""
    scratch: Path | None = None
    """Where commands' /tmp and caches are kept. None means a folder that ends with this process."""
    database: Path | None = None
    database_url: str | None = field(default=None, repr=False)
    """A Postgres database, used in place of `database`. Empty if its variable is not set."""
    search_url: str | None = None
    allow_private: bool = False

    @property
    def has_database(self) -> bool:
        return self.database is not None or self.database_url is not None
