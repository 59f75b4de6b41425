"""The agents that joined a workspace's team by themselves, in one file that all its processes read."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from podium.core.calls import digest
from podium.storage.atomic_write import locked, write_text
from podium.storage.paths import Paths
from podium.workspace.specs import RemoteSpec

VERSION = 1


@dataclass(frozen=True)
class Lease:
    """One agent's place. It is kept after it ends, so that the name stays its owner's."""

    owner: str
    """The name of the token that it joined with."""
    url: str
    address: str
    """The IP address that was checked. Every request goes there, whatever the host's name says later."""
    token: str = field(repr=False)
    """What the agent asked to be called with, if anything."""
    seconds: float
    renewed: float
    ended: bool = False
    draining: bool = False

    @property
    def live(self) -> bool:
        return not self.ended and abs(time.time() - self.renewed) < self.seconds

    def spec(self, name: str) -> RemoteSpec:
        return RemoteSpec(name, (self.url,), draining=self.draining, token=self.token, address=self.address)


class Leases:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self.path = paths.data / "joined" / f"{digest(str(paths.root))}.json"
        self._cached: tuple[object, dict[str, Lease]] = (None, {})

    def read(self) -> dict[str, Lease]:
        """By name. The file is parsed only when it has changed."""
        try:
            found = self.path.stat()
        except OSError:
            return {}
        if (stamp := (found.st_ino, found.st_mtime_ns, found.st_size)) != self._cached[0]:
            self._cached = (stamp, self._load())
        return self._cached[1]

    def _load(self) -> dict[str, Lease]:
        """A damaged file, or one of another version, counts as none: the next renewals restore it."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            stored = json.loads(self.path.read_bytes())
            if stored["version"] == VERSION:
                return {
                    name: Lease(**each | {key: float(each[key]) for key in ("seconds", "renewed")})
                    for name, each in stored["agents"].items()
                }
        return {}

    @contextmanager
    def editing(self) -> Iterator[dict[str, Lease]]:
        """Change the table under its lock. Nothing is written if the block raises or changes nothing."""
        with locked(self._paths, self.path):
            table = dict(before := self._load())
            yield table
            if table != before:
                agents = {name: asdict(lease) for name, lease in table.items()}
                write_text(self.path, json.dumps({"version": VERSION, "agents": agents}), private=True)
