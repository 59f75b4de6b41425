"""Opens the SQLite or the Postgres journal, as the environment says."""

import asyncio
import importlib
import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from podium.core.errors import UsageError
from podium.core.text import clean
from podium.journal.base import OwnedJournal
from podium.journal.sqlite.journal import SqliteJournal
from podium.storage.paths import Paths

VARIABLES = ("PODIUM_TEMPORAL", "PODIUM_DATABASE_URL", "PODIUM_CHROMA_URL")


@dataclass(frozen=True)
class Cluster:
    temporal: str
    database: str = field(repr=False)
    chroma: str = field(repr=False)
    project: str
    """The workspace's project name, which is the same on every machine."""

    @classmethod
    def find(cls, root: Path, env: Mapping[str, str]) -> "Cluster | None":
        """The cluster's addresses, or None. Postgres or Chroma alone does not make a cluster."""
        temporal, database, chroma = values = [env.get(name, "").strip() for name in VARIABLES]
        missing = [name for name, value in zip(VARIABLES, values, strict=True) if not value]
        if not temporal and len(missing) > 1:
            return None
        if missing:
            raise UsageError(
                f"Cluster mode needs {' and '.join(missing)} too. Set all three of {', '.join(VARIABLES)}; "
                "`podium cluster` starts a trial cluster and prints them."
            )
        if not re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", temporal):
            raise UsageError("PODIUM_TEMPORAL must be host:port, such as localhost:7233.")
        project = env.get("PODIUM_PROJECT", "").strip() or root.name or "root"
        return cls(temporal, database, chroma, clean(project)[:200])


async def load_extra(module: str, *needs: str) -> ModuleType:
    """Import a module that needs the optional packages `needs`, off the event loop."""
    if missing := [name for name in needs if importlib.util.find_spec(name) is None]:
        raise UsageError(
            f"Postgres and Temporal need an optional extra ({', '.join(missing)} is not installed). "
            "Install it from Podium's folder: pip install '.[cluster]'"
        )
    return await asyncio.to_thread(importlib.import_module, module)


async def open_journal(paths: Paths, env: Mapping[str, str]) -> OwnedJournal:
    cluster = Cluster.find(paths.root, env)
    url = env.get("PODIUM_DATABASE_URL", "").strip()
    if not url:
        return await SqliteJournal.open(paths)
    await load_extra("podium.journal.postgres.journal", "asyncpg")
    from podium.journal.postgres.journal import PostgresJournal

    return await PostgresJournal.open(url, paths.root, cluster.project if cluster else None)
