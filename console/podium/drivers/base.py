"""The driver interface: start or open a run, send it commands and read its events."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from podium.core import commands
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.modes import Mode
from podium.core.schedule import RunStatus, run_status
from podium.core.state import State
from podium.journal.base import Journal
from podium.journal.run_log import Listener, Preview, RunLog
from podium.runtime.runtime import Runtime
from podium.team.registry import Member


@dataclass(frozen=True)
class RunOptions:
    model: str | None = None
    """None means the workspace's."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """Overrides of the workspace's limits: `calls`, `tokens`, `cost`, `seconds`."""
    assume_yes: bool = False
    caller: str | None = None
    chain: tuple[str, ...] = ()
    run: str | None = None
    """The new run's id, for a caller that must find it again. None means a random one."""
    key: str | None = None
    """The idempotency key of the first message; see `Command.key`."""
    name: str | None = None
    """`--key`: the same name in a workspace is the same run."""
    until: str | None = None
    schema: dict[str, Any] | None = None
    patient: bool = False
    detached: bool = False
    """See `RunStarted` for these two."""
    reasoning: str | None = None
    mode: Mode | None = None
    """None means `ask` for a new run, and no change for a stored one."""
    worktree: bool = False
    """A new run works on a branch of its own."""
    scope: str | None = None
    task_memory: bool | None = None
    grant: ev.Grant | None = None
    """See `RunStarted` for these three."""

    def applied(self, given: "TurnInput") -> "TurnInput":
        """The turn with the options that belong to it."""
        if self.until and (given.turn.flow or given.turn.compact):
            raise UsageError("--until sends an agent's work back. In a flow, give a step a `check` instead.")
        turn = given.turn.model_copy(update={"until": self.until}) if self.until else given.turn
        if self.schema is not None and not turn.compact:
            turn = turn.model_copy(update={"result_schema": self.schema})
        return TurnInput(turn, given.blobs)


@dataclass(frozen=True)
class TurnInput:
    """A turn, with the content of its attachments by blob key."""

    turn: ev.Turn
    blobs: Sequence[str | bytes] = ()


class RunHandle(ABC):
    """An open run. It moves on by itself unless it is interrupted or waits for a person."""

    def __init__(self, log: RunLog) -> None:
        self.log = log

    @property
    def id(self) -> str:
        return self.log.run

    @property
    def state(self) -> State:
        """Live: the same object, changed as events arrive."""
        return self.log.state

    @property
    def status(self) -> RunStatus:
        return run_status(self.state)

    @property
    def previews(self) -> Mapping[str, Preview]:
        """By task id."""
        return self.log.previews

    @property
    def following(self) -> str | None:
        """Who drives the run, if this process only follows it."""
        return None

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        return self.log.subscribe(listener)

    async def settled(self) -> RunStatus:
        """Wait until the run ends or needs a person. Raises if the journal fails."""
        changed = asyncio.Event()
        stop = self.subscribe(lambda _: changed.set())
        try:
            while True:
                changed.clear()
                await self.log.flush()
                if self.log.failure:
                    raise self.log.failure
                if not self.state.working and (status := self.status) != "running":
                    return status
                await changed.wait()
        finally:
            stop()

    @abstractmethod
    async def submit(self, command: commands.Command, blobs: Sequence[str | bytes] = ()) -> None:
        """Returns once the command is recorded. Raises `Refused` if it does not fit the run's state."""

    @abstractmethod
    async def close(self, reason: str = "Podium was closed.") -> None:
        """Release the run. Work that depends on this process is interrupted, and can be resumed."""

    @abstractmethod
    async def detach(self) -> None:
        """Close the run, and let it go on in the background. Effects that have begun finish here first."""


class Driver(ABC):
    runs_here = True
    """Steps are performed by this process, with its models and keys."""

    def __init__(self, journal: Journal, runtime: Runtime) -> None:
        self.journal, self.runtime = journal, runtime
        self.workers: Sequence[Member] = ()
        """In a cluster, for display. The runtime tells its listeners when they change."""

    @abstractmethod
    async def start(self, opening: TurnInput, options: RunOptions) -> RunHandle: ...

    @abstractmethod
    async def attach(
        self, run: str, *, assume_yes: bool = False, follow: bool = True, drive: bool = True
    ) -> RunHandle:
        """Open a stored run. An interrupted one stays so until it is sent `Resume`.

        If another process drives it, follow that; or, without `follow`, raise. Without `drive`, and for a
        detached run that may be followed, this process does none of the work.
        """

    @abstractmethod
    async def detach(
        self, run: str, onward: Sequence[commands.Command], blobs: Sequence[str | bytes], *, assume_yes: bool
    ) -> None:
        """Record commands that detach a stored run, and have it go on in the background."""

    async def adopt(self, run: str, *, assume_yes: bool) -> RunHandle | None:
        """Open a run that was handed to this background process. None if another has taken it."""
        return await self.attach(run, assume_yes=assume_yes)

    def send_notifications(self) -> None:
        """See that the workspace's stored notifications are being sent."""
        return

    @property
    def scope(self) -> str:
        """What the runs here belong to: the workspace, or a cluster's project."""
        return str(self.runtime.workspace.root)

    @abstractmethod
    async def send(self, run: str, command: commands.Command) -> None:
        """Record a command without driving the run."""

    @abstractmethod
    async def amend(self, run: str, *events: ev.Event) -> None:
        """Append to a run that is at rest. Raises if it is working, or open in another process."""

    async def close(self) -> None:
        await self.runtime.close()
        await self.journal.close()
