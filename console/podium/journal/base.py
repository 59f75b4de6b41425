"""The journal interface. It handles events as lines of JSON, and imports nothing heavy."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from podium.core.errors import PodiumError, UsageError
from podium.journal.outbox import Outbox
from podium.journal.seek_index import SeekIndex

Row = tuple[int, str]
"""An event's seq and its stored form."""

_SEARCHED = {"text", "content", "result", "prompt", "arguments", "title", "input", "reason"}


T = TypeVar("T")


class Damaged(UsageError):
    """The journal cannot be read. It is left as it is."""


async def if_stored(reading: Awaitable[T]) -> T | None:
    """The result of reading a run, or None if there is no such run. A damaged journal still raises."""
    try:
        return await reading
    except Damaged:
        raise
    except UsageError:
        return None


class WriteFailed(PodiumError):
    """An append was not stored, so whatever was to follow it must not happen."""


class Fenced(WriteFailed):
    """Another process has taken the run over."""


@dataclass(frozen=True, slots=True)
class RunInfo:
    """A run's summary, stored beside its events so that listing runs needs no fold."""

    id: str
    workspace: str
    title: str = ""
    status: str = "running"
    model: str | None = None
    started: float = 0.0
    updated: float = 0.0
    events: int = 0
    model_calls: int = 0
    tokens: int = 0
    cost: float | None = None
    caller: str | None = None
    imported: bool = False
    """For viewing only: its files and tools are on another machine."""


@dataclass(slots=True)
class Batch:
    """What one transaction adds."""

    rows: list[Row]
    info: RunInfo
    blobs: Mapping[str, bytes] = field(default_factory=dict)
    durable: bool = False
    """It must survive a power cut, not only a crash."""
    snapshots: Mapping[int, bytes] = field(default_factory=dict)
    """By seq. A cache for seeking."""
    notifications: Sequence[tuple[int, str, float]] = ()
    """For the outbox: the seq, body and time of each."""
    tally: str = ""
    """The run's `core.tally`, if the run is at rest."""


class Journal(Protocol):
    index: SeekIndex

    async def create(self, batch: Batch) -> None:
        """Store a new run, whole or not at all."""

    async def append(
        self, run: str, epoch: int | None, after: int, build: Callable[[list[Row]], Batch]
    ) -> None:
        """Call `build` once, with any rows that others added past `after`, and store what it returns.

        With an `epoch`, raises `Fenced` if the run has been claimed since.
        """

    async def read(self, run: str, after: int = 0, upto: int | None = None) -> list[Row]: ...

    async def follow(self, run: str, after: int) -> list[Row]:
        """The rows past `after`, waiting a moment for some. May return none."""

    async def info(self, run: str) -> RunInfo: ...

    async def driven(self, run: str) -> bool:
        """Whether a process or a cluster is driving the run."""

    async def find(self, workspace: str, reference: str) -> str:
        """The id that an id, a unique prefix or `last` stands for."""

    async def runs(
        self,
        workspace: str | None,
        *,
        search: str = "",
        status: str | None = None,
        caller: str | None = None,
        since: float = 0.0,
        limit: int | None = None,
    ) -> list[RunInfo]:
        """Newest first, of one workspace or, with None, of all.

        Every word of `search` must occur in something said or done in the run. `since` is the earliest time
        of its latest event.
        """

    async def tallies(self, workspace: str | None, since: float) -> list[tuple[str, str]]:
        """The id and stored tally of each run that moved since then. It is empty if none is stored."""

    async def blob(self, run: str, key: str) -> bytes | None:
        """None if it was erased."""

    async def blobs(self, run: str) -> dict[str, bytes]: ...

    async def erase_blobs(self, keys: Collection[str]) -> None:
        """Erase these blobs from every run, leaving no trace of their content."""

    async def delete(self, *runs: str) -> None: ...

    async def close(self) -> None: ...


class OwnedJournal(Journal, Protocol):
    """A journal whose runs one process at a time may drive, while others leave commands for it."""

    outbox: Outbox

    async def acquire(self, run: str) -> bool:
        """Take the run's lock, unless it is held. It is lifted when this process dies."""

    async def release(self, run: str) -> None: ...

    async def holder(self, run: str) -> str | None:
        """The process that holds the lock, if one does."""

    async def next_epoch(self, run: str) -> int:
        """Start a new epoch, so that earlier owners can no longer append. Hold the run's lock."""

    async def submit(self, run: str, command: str, body: str, blobs: Mapping[str, bytes] = {}) -> None:
        """Leave a command, with the blobs that it names, for the process that drives the run."""

    async def submitted(self, run: str) -> list[tuple[str, str]]: ...

    async def acknowledge(self, command: str, refusal: str) -> None: ...

    async def collect(self, command: str) -> str | None: ...


def pick(reference: str, matches: Sequence[str]) -> str:
    """Return the one run that `reference` names, or raise an error that says how to name it."""
    if reference in matches or len(matches) == 1:
        return reference if reference in matches else matches[0]
    if matches:
        raise UsageError(f"'{reference}' fits several runs: {', '.join(matches)}. Give more of the id.")
    if reference == "last":
        raise UsageError("This workspace has no runs yet. Start one with: podium run PROMPT")
    raise UsageError(f"There is no run '{reference}'. `podium runs` lists them.")


def mentions(line: str, word: str) -> bool:
    """Whether an event's text, ignoring its keys and ids, contains a case-folded word."""

    def texts(value: Any, wanted: bool) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from texts(item, wanted or key in _SEARCHED)
        elif isinstance(value, list):
            for item in value:
                yield from texts(item, wanted)
        elif wanted:
            yield str(value)

    try:
        return any(word in text.casefold() for text in texts(json.loads(line), False))
    except ValueError:
        return False
