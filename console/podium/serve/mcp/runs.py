"""The runs that MCP clients start: beginning, following, continuing and cancelling them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from podium.client import detached
from podium.client.detached import MCP_CALLER
from podium.client.options import RunOptions, TurnInput
from podium.client.run import Run
from podium.client.session import Session
from podium.core import commands
from podium.core import events as ev
from podium.core.calls import digest
from podium.core.errors import UsageError
from podium.core.recovery import DEATHS, UNDRIVEN
from podium.core.schedule import ENDED, run_status
from podium.core.state import State
from podium.journal.base import RunInfo, if_stored
from podium.journal.waiting import uninterrupted
from podium.reports.progress import progress_line
from podium.serve.open_runs import OpenRuns

Report = Callable[[str], Awaitable[None]]
"""Sends the client a line of progress."""

BY = "mcp"
MAX_WORKING = 16
_HEARTBEAT_SECONDS = 10.0
_WIDTH = {"plan": 0, "ask": 1, "edit": 2}


def questions(state: State) -> list[ev.RequestOpened]:
    """The requests that a client may answer. A server's form may ask for consent, so it is a person's."""
    return [each for each in state.requests.values() if each.kind == "question" and not each.form]


def stopped_by_person(state: State) -> bool:
    return state.interrupted == commands.Interrupt().reason


class ClientRuns:
    """Every run gets `options`, which are the server's flags. Nothing that a client sends changes them."""

    def __init__(self, session: Session, options: RunOptions) -> None:
        self.session = session
        self.options = replace(options, caller=MCP_CALLER, scope=options.scope or BY)
        self._open = OpenRuns(session, assume_yes=options.assume_yes and not options.detached)
        self._starting = asyncio.Lock()
        self._unreported: dict[str, str] = {}
        """By the digest of its request, each run whose end no client has been told."""
        self._told: dict[str, int] = {}
        """For each run, the seq of the state that a client was last given."""

    async def recent(self, limit: int) -> Sequence[RunInfo]:
        return await self.session.journal.runs(
            str(self.session.workspace.root), caller=MCP_CALLER, limit=limit
        )

    async def _stored(self, run: str) -> RunInfo | None:
        found = await if_stored(self.session.find(run))
        return await if_stored(self.session.journal.info(found)) if found else None

    async def find(self, run: str) -> str:
        """A person's own runs are not found, so that a client can neither read nor move them."""
        info = await self._stored(run.strip())
        here = str(self.session.workspace.root)
        if not info or info.caller != MCP_CALLER or info.imported or info.workspace != here:
            raise UsageError(f"No run '{run:.80}' was started through this server. `overview` lists them.")
        return info.id

    async def start(self, turn: TurnInput, key: str | None) -> tuple[str, bool]:
        """The run's id, and whether an earlier call started it. Cancelling this leaves no run unwatched."""
        return await uninterrupted(self._start(turn, key))

    async def _start(self, turn: TurnInput, key: str | None) -> tuple[str, bool]:
        # A client that timed out never learned the id, and its model's next move is to ask again.
        request = digest(key, turn.turn.model_dump(mode="json"))
        named = key and digest(str(self.session.workspace.root), MCP_CALLER, key)[:10]
        async with self._starting:
            if named and await self._stored(named):
                return named, True
            if request in self._unreported:
                return self._unreported[request], True
            if sum(each.status == "running" for each in self._open.runs.values()) >= MAX_WORKING:
                raise UsageError(f"{MAX_WORKING} runs are working already. Wait for one, or cancel it.")
            opened = await self.session.begin(turn, replace(self.options, run=named))
            self._open.add(opened)
            self._told[opened.id], self._unreported[request] = 0, opened.id
            return opened.id, False

    async def _attach(self, run: str) -> Run:
        """Open a run, first taking back what an earlier server granted beyond this one's flags."""
        if run not in self._open.runs:
            state, mode = (await self._open.read(run)).state, self.options.mode or "ask"
            if self.options.worktree and not state.branch:
                raise UsageError(
                    f"Run {run} works in the checkout, and this server only on branches. Use `run`."
                )
            limits = {
                topic: value for topic, value in self.options.limits.items() if topic not in state.stated
            }
            narrower = mode if _WIDTH[mode] < _WIDTH[state.mode] else None
            if narrower or limits:
                await self.session.send(run, commands.Configure(mode=narrower, limits=limits, by=BY))
        return await self._open.attach(run)

    async def _carry_on(self, run: str) -> Run | None:
        """Open an unfinished run, and resume it if only the end of its process stopped it."""
        async with self._open.lock(run):
            if run_status((await self._open.read(run)).state) in ENDED:
                return None
            opened = await self._attach(run)
            if opened.state.interrupted in DEATHS:
                await opened.submit(commands.Resume(by=BY))
            return opened

    async def follow(self, run: str, seconds: float, report: Report) -> State:
        """The run's state once it has news for the client, or after `seconds`."""
        if opened := await uninterrupted(self._carry_on(run)):
            await self._watch(opened, time.monotonic() + seconds, report)
        state = (await self._open.read(run)).state
        self._told[run] = state.seq
        if run_status(state) in ENDED:
            self._unreported = {request: each for request, each in self._unreported.items() if each != run}
        return state

    async def _watch(self, opened: Run, deadline: float, report: Report) -> None:
        state, told = opened.state, self._told.get(opened.id)
        queue: asyncio.Queue[Sequence[ev.Event]] = asyncio.Queue()
        stop = await opened.watch(queue.put_nowait, state.seq if told is None else told)
        try:
            beat = 0.0
            while True:
                if time.monotonic() >= beat:
                    await report(f"Run {opened.id} is {opened.status}.")
                    beat = time.monotonic() + _HEARTBEAT_SECONDS
                await opened.log.flush()
                if opened.log.failure:
                    raise opened.log.failure
                if time.monotonic() >= deadline or (queue.empty() and self._has_news(state, told or 0)):
                    return
                with suppress(TimeoutError):
                    for event in await asyncio.wait_for(queue.get(), min(deadline, beat) - time.monotonic()):
                        if line := progress_line(state, event):
                            await report(line.strip())
        finally:
            stop()

    def _has_news(self, state: State, told: int) -> bool:
        """Whether it has stopped, other than for a person whom the client has told, or for `--yes`."""
        status, requests = run_status(state), state.requests.values()
        if status == "waiting":
            assumed = any(each.approvable and not each.needs_person for each in requests)
            unseen = any(each.seq > told for each in requests)
            return bool(unseen or questions(state)) and not (self.options.assume_yes and assumed)
        return status != "running" and not state.working and state.interrupted != UNDRIVEN

    async def follow_up(self, run: str, text: str, question: str | None) -> None:
        """Answer a question, steer the work, resume it, or add a turn, as the run's state calls for."""
        await uninterrupted(self._follow_up(run, text, question))

    async def _follow_up(self, run: str, text: str, question: str | None) -> None:
        async with self._open.lock(run):
            opened = await self._attach(run)
            state = opened.state
            asked = [each for each in questions(state) if question in (None, each.id)]
            if stopped_by_person(state):
                raise UsageError(f"A person stopped this run. Only they can go on: podium resume {run}")
            if question and not asked:
                raise UsageError(f"'{question:.80}' is not a question that you can answer. Call `wait`.")
            if len(asked) > 1:
                names = ", ".join(each.id for each in asked)
                raise UsageError(f"Several questions wait. Give `question`, as one of: {names}.")
            if not asked and opened.status == "waiting":
                raise UsageError(
                    "The run waits for a person, and a message is not their consent, so it was not sent. "
                    "Call `wait` to see what they must decide, or `cancel`."
                )
            if asked:
                answer = commands.Decide(choice="answer", id=asked[0].id, seq=asked[0].seq, text=text, by=BY)
                await opened.submit(answer)
            if state.interrupted:
                await opened.submit(commands.Resume(by=BY))
            if not asked and (text.strip() or opened.status in ENDED):
                await self._say(opened, text)

    async def _say(self, opened: Run, text: str) -> None:
        last = opened.state.root and opened.state.root.began
        turn = await self.session.verbatim(text, agent=last.turn.agent if last else None)
        if self.options.detached and opened.status in ENDED:
            await detached.carry_on(
                self.session, opened.id, turn, replace(self.options, scope=None, limits={})
            )
            await opened.log.catch_up()
        else:
            await opened.say(turn, "steer", by=BY)

    async def cancel(self, run: str) -> None:
        async with self._open.lock(run):
            if run_status((await self._open.read(run)).state) not in ENDED:
                # It is not opened for this, since under `--yes` opening it would approve what waits.
                opened, command = self._open.runs.get(run), commands.Cancel(by=BY)
                await uninterrupted(opened.submit(command) if opened else self.session.send(run, command))

    async def close(self) -> None:
        await self._open.close(UNDRIVEN)
