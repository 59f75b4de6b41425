"""The console's one open run on a `Session`."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from podium.client import slash_commands
from podium.client.fork import fork
from podium.client.options import RunOptions
from podium.client.run import Run
from podium.client.session import Session
from podium.client.undo import Past
from podium.core import codec, commands
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.messages import Attachment
from podium.core.modes import Mode
from podium.core.text import clean
from podium.drivers.base import TurnInput
from podium.review.feedback import Draft
from podium.telemetry.log_file import start_logging
from podium.workspace.workspace import Workspace

__all__ = ["Conversation", "TurnInput"]

_HISTORY_RUNS, _HISTORY_EVENTS = 30, 3000
_RELOAD_SECONDS = 2.0


def _with_texts(turn: TurnInput, texts: list[tuple[str, str]]) -> TurnInput:
    blobs = [clean(text) for _, text in texts]
    more = (
        Attachment(kind="text", blob=hashlib.sha256(blob.encode()).hexdigest(), label=label)
        for (label, _), blob in zip(texts, blobs, strict=True)
    )
    attachments = (*turn.turn.attachments, *more)
    return TurnInput(turn.turn.model_copy(update={"attachments": attachments}), (*turn.blobs, *blobs))


class Conversation:
    """Sends each turn to the open run, or starts one. It calls `changed` on every event and change of run."""

    def __init__(self, session: Session, options: RunOptions, changed: Callable[[], None]) -> None:
        self.session, self.options = session, options
        self.current: Run | None = None
        self.to_attach: list[tuple[str, str]] = []
        """Labelled texts that go with the next message, such as the output of the user's own commands."""
        self.runs_here = session.driver.runs_here
        """False if a cluster's workers do the work."""
        # Kept, as the last frame may be drawn after the session has closed.
        self._runtime = session.runtime
        self._changed = changed
        self._unsubscribe: Callable[[], None] = lambda: None
        self._stop_notices: Callable[[], None] = lambda: None
        self._lock = asyncio.Lock()
        self._drafts: dict[str, Draft] = {}

    @classmethod
    async def open(
        cls, root: Path, env: Mapping[str, str], options: RunOptions, changed: Callable[[], None]
    ) -> Self:
        workspace = await asyncio.to_thread(Workspace.load, root, env)
        start_logging(workspace)
        return cls(await Session.connect(workspace, interactive=True), options, changed)

    @property
    def workspace(self) -> Workspace:
        return self._runtime.workspace

    @property
    def model(self) -> str | None:
        return (self.current and self.current.state.model) or self.options.model or self.workspace.model

    @property
    def mode(self) -> Mode:
        if self.current:
            return self.current.state.mode
        return self.options.mode or self.workspace.settings.console.mode or "ask"

    @property
    def run(self) -> Run:
        """`current`, or `UsageError` if no run is open."""
        if self.current is None:
            raise UsageError("No run is open. Send a message first, or pick one with /runs.")
        return self.current

    def listen(self, listener: Callable[[str | None], None]) -> None:
        """Pass on the session's notices until `close`; see `Session.subscribe`."""
        self._stop_notices = self.session.subscribe(listener)

    async def send(self, turn: TurnInput, *, steer: bool = False) -> None:
        """Start a run with the turn, or add the turn to the open run."""
        attached = [] if turn.turn.flow else list(self.to_attach)
        await self._send(_with_texts(turn, attached), steer=steer)
        del self.to_attach[: len(attached)]

    async def _send(self, turn: TurnInput, *, steer: bool) -> None:
        async with self._lock:
            if self.current is None:
                self._hold(
                    await self.session.begin(
                        turn, replace(self.options, patient=True, mode=self.mode), check=False
                    )
                )
                return
            if self.model and not self.current.state.model:
                await self.current.submit(commands.Configure(model=self.model))
            await self.current.say(turn, "steer" if steer else "queue")

    async def decide(self, request: ev.RequestOpened, choice: ev.Choice, **details: Any) -> None:
        """Decide the request as it was shown. It is refused if another has taken its id since."""
        await self.run.decide(choice, request.id, seq=request.seq, **details)

    async def attach(self, reference: str, *, resume: bool = False, mode: Mode | None = None) -> None:
        """Make a stored run the open one. It keeps its own mode, unless one is given."""
        async with self._lock:
            run = await self.session.find(reference)
            if self.current is None or self.current.id != run:
                opened = await self.session.attach(run, yes=self.options.assume_yes, mode=mode)
                await self._release("another run was opened.")
                self._hold(opened)
        if resume and (self.options.model or self.options.reasoning or self.options.limits):
            await self.session.configure(self.run, self.options)
        if resume and self.run.state.interrupted:
            await self.run.submit(commands.Resume())

    async def leave(self) -> None:
        """Close the open run, so that the next message starts a new one."""
        async with self._lock:
            await self._release("a new run was begun.")
            self._changed()

    async def past(self, run: str) -> Past:
        """The points that a run can go back to."""
        return await Past.read(self.session, run)

    def draft(self) -> Draft:
        """The open run's unsent review, which lasts until the console closes."""
        return self._drafts.setdefault(self.run.id, Draft())

    @property
    def unsent_comments(self) -> int:
        """How many comments on any run's changes would be lost by closing."""
        return sum(len(draft.comments) for draft in self._drafts.values())

    async def fork(self, run: str, at: int, **changes: str) -> str:
        """Copy a run up to event `at`, with another `message` or `model`. Returns the copy's id."""
        return await fork(self.session, run, at, **changes)

    async def set_model(self, name: str) -> None:
        """Use this model for the open run and for later ones."""
        self.options = replace(self.options, model=name)
        if self.current:
            await self.current.submit(commands.Configure(model=name))
        self._changed()

    async def set_mode(self, mode: Mode) -> None:
        """Use this mode for the open run and for later ones. Requests that wait already still do."""
        self.options = replace(self.options, mode=mode)
        if self.current:
            await self.current.submit(commands.Configure(mode=mode))
        self._changed()

    async def set_limit(self, topic: str, value: float) -> None:
        """Limit the open run, or later runs if none is open."""
        if self.current:
            await self.current.submit(commands.Configure(limits={topic: value}))
        else:
            self.options = replace(self.options, limits={**self.options.limits, topic: value})

    def start_servers(self) -> None:
        """Start, in the background, the MCP servers whose tools are not known yet."""
        self._runtime.mcp.start()

    async def warm(self) -> None:
        """Load the model's client, so that the next message does not wait for it."""
        await self._runtime.warm(self.model)

    async def watch_files(self) -> None:
        """Reload the workspace whenever its files change. It runs until it is cancelled."""
        while True:
            await asyncio.sleep(_RELOAD_SECONDS)
            await self._runtime.refresh()

    def invocable(self) -> list[slash_commands.Offered]:
        """The commands, skills and MCP prompts that `/NAME` starts."""
        return slash_commands.listed(self._runtime)

    async def history(self) -> list[str]:
        """The prompts of this workspace's latest runs, oldest first."""
        journal, asked = self.session.journal, []
        for info in reversed(await journal.runs(str(self.workspace.root), limit=_HISTORY_RUNS)):
            rows = await journal.read(info.id, 0, _HISTORY_EVENTS) if not info.caller else []
            for event in (
                codec.decode(line) for _, line in rows if line.startswith('{"type":"turn.started"')
            ):
                if isinstance(event, ev.TurnStarted) and event.turn.text and not event.turn.flow:
                    asked.append(f"@{event.turn.agent} " * bool(event.turn.agent) + event.turn.text)
        return asked

    async def close(self) -> None:
        """Interrupt the open run and close the session. `current` stays readable."""
        stop, self._stop_notices = self._stop_notices, lambda: None
        stop()
        try:
            async with self._lock:
                if self.current:
                    await self.current.close()
        finally:
            await self.session.close()

    def _hold(self, run: Run) -> None:
        run.patient = True
        self.current, self._unsubscribe = run, run.subscribe(lambda _: self._changed())
        self._changed()

    async def _release(self, reason: str) -> None:
        if run := self.current:
            self._unsubscribe()
            self.current = None
            await run.close(reason)
