"""A front end's side of a cluster: it records commands in Postgres, wakes the workflow, and follows."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress

from podium.core import commands
from podium.core import events as ev
from podium.core.errors import PodiumError, UsageError
from podium.core.schedule import RunStatus
from podium.core.state import State
from podium.core.text import counted
from podium.drivers import command_handling
from podium.drivers.base import Driver, RunHandle, RunOptions, TurnInput
from podium.drivers.temporal import task_queues
from podium.drivers.temporal.connections import Link
from podium.journal.base import WriteFailed
from podium.journal.factory import Cluster
from podium.journal.postgres.notifications import PREVIEWS
from podium.journal.postgres.workers import WorkerCard
from podium.journal.run_log import Decider, Preview, RunLog
from podium.journal.waiting import until
from podium.runtime.runtime import Runtime
from podium.team.registry import Member
from podium.workspace.workspace import Workspace

_ROSTER_SECONDS = 2.0


class RunWriter:
    """Appends to one run through a log of its own, so that a failed append does not spoil what is on show."""

    def __init__(self, driver: "TemporalDriver", run: str) -> None:
        self._driver, self._run = driver, run
        self.log = driver.new_log(run)

    async def record(self, decide: Decider, blobs: Sequence[str | bytes] = ()) -> list[ev.Event]:
        """`decide` is asked again if the connection broke, though its events may have been stored."""
        try:
            return await self._attempt(decide, blobs)
        except WriteFailed:
            return await self._attempt(decide, blobs)

    async def _attempt(self, decide: Decider, blobs: Sequence[str | bytes]) -> list[ev.Event]:
        log = await self._current()
        for content in blobs:
            log.put_blob(content)
        return await log.record(decide)

    async def _current(self) -> RunLog:
        if self.log.failure:
            self.log = self._driver.new_log(self._run)
        log = self.log
        await log.catch_up()
        return log

    async def deliver(self, command: commands.Command, blobs: Sequence[str | bytes] = ()) -> None:
        state = (await self._current()).state
        if not (command.key and command.key in state.commands):
            command = command_handling.bind_to_request(state, command)
            rules = command_handling.lasting_rules(state, command)
            await self.record(
                command_handling.deduplicated(command, command.key or secrets.token_hex(8)), blobs
            )
            if rules:
                self._driver.runtime.tell(
                    f"{', '.join(rules)} is allowed for this run only: workers keep their own rules. "
                    "To keep it, add it to [permissions] allow in their podium.toml."
                )
        await self.wake()

    async def wake(self) -> None:
        if not await self._driver.link.wake(self._run):
            self._driver.runtime.tell("Recorded, but Temporal does not answer. Work goes on once it does.")
        await self.mind_workers()

    async def mind_workers(self) -> None:
        """Workers say when a step has nobody to take it, but only while there is one to say so."""
        board = self._driver.link.board
        if (
            self._driver.cards
            or not task_queues.listed((await self._current()).state)
            or await board.workers()
        ):
            return
        text = f"No worker serves the project '{board.project}', so this run waits."
        text += " Start one with `podium worker`."
        if others := await board.other_projects():
            text += f" Workers are up for {', '.join(others)}; PODIUM_PROJECT names the project."
        if task_queues.warn(self.log.state, [text]):
            await self.record(lambda state: task_queues.warn(state, [text]))


class ClusterRun(RunHandle):
    def __init__(self, driver: "TemporalDriver", log: RunLog, pen: RunWriter, *, assume_yes: bool) -> None:
        super().__init__(log)
        self._driver, self._assume_yes, self.pen = driver, assume_yes, pen
        duties = [driver.link.follow(log), self._show_streams(), *([self._assume()] if assume_yes else [])]
        self._jobs = [asyncio.create_task(duty) for duty in duties]
        driver.handles.add(self)

    @property
    def following(self) -> str | None:
        return "the cluster"

    async def settled(self) -> RunStatus:
        while True:
            status = await super().settled()
            if not self._assumes():
                return status
            await until(self.log, lambda: self.log.failure or not self._assumes())

    def _assumes(self) -> bool:
        return self._assume_yes and bool(command_handling.auto_approvals(self.state))

    async def _assume(self) -> None:
        """`--yes` is answered from here, so that it ends with this process and never reaches a worker."""
        try:
            while True:
                await until(self.log, self._assumes)
                await self.pen.record(command_handling.auto_approvals)
                await self.pen.wake()
                await self.log.catch_up()
        except PodiumError as error:
            self.log.failure = self.log.failure or error
            self.log.notify()

    async def _show_streams(self) -> None:
        link = self._driver.link
        with link.journal.bell.watch(PREVIEWS, self.id) as rung:
            stop = self.subscribe(lambda events: rung.set() if events else None)
            try:
                while True:
                    # Following the events reports a journal that has failed.
                    with suppress(PodiumError):
                        await self._read_streams()
                    await asyncio.sleep(0.05)
                    await link.journal.bell.wait(rung)
            finally:
                stop()

    async def _read_streams(self) -> None:
        streams = await self._driver.link.board.streams(self.id) if self.state.working else {}
        current = {
            name: Preview(each.text, each.status)
            for name, each in streams.items()
            if name in self.state.working
            and (self.state.tasks[name].segment, self.state.tasks[name].exchange)
            == (each.segment, each.exchange)
        }
        if current != self.log.previews:
            self.log.previews.clear()
            self.log.previews.update(current)
            self.log.notify()

    async def submit(self, command: commands.Command, blobs: Sequence[str | bytes] = ()) -> None:
        await self.pen.deliver(command, blobs)
        await self.log.catch_up()

    async def close(self, reason: str = "Podium was closed.") -> None:
        self._driver.handles.discard(self)
        for job in self._jobs:
            job.cancel()
        await asyncio.wait(self._jobs)
        await self.pen.log.flush()


class TemporalDriver(Driver):
    runs_here = False

    def __init__(self, link: Link, runtime: Runtime, cards: list[WorkerCard]) -> None:
        super().__init__(link.journal, runtime)
        self.link, self.cards = link, cards
        self.workers = [_member(card) for card in cards]
        self.handles: set[ClusterRun] = set()
        self._watcher = asyncio.create_task(self._watch_workers())

    @classmethod
    async def open(cls, cluster: Cluster, workspace: Workspace, *, interactive: bool) -> "TemporalDriver":
        link = await Link.open(cluster, workspace)
        try:
            cards = await link.board.workers()
            return cls(link, Runtime(workspace, interactive=interactive), cards)
        except BaseException:
            await link.journal.close()
            raise

    async def _watch_workers(self) -> None:
        while True:
            await asyncio.sleep(_ROSTER_SECONDS)
            with suppress(PodiumError):
                if (cards := await self.link.board.workers()) != self.cards:
                    self.cards, self.workers = cards, [_member(card) for card in cards]
                    self.runtime.tell()
                for handle in [each for each in self.handles if each.status == "running"]:
                    await handle.pen.mind_workers()

    def new_log(self, run: str) -> RunLog:
        return self.runtime.run_log(self.journal, run)

    async def start(self, opening: TurnInput, options: RunOptions) -> RunHandle:
        run = options.run or command_handling.new_run_id()
        pen = RunWriter(self, run)
        await command_handling.create(pen.log, self.runtime, opening, options)
        await pen.wake()
        return await self._handle(run, pen, options.assume_yes)

    async def attach(self, run: str, *, assume_yes: bool = False, follow: bool = True) -> RunHandle:
        """Any number of front ends may have a run open, so `follow` changes nothing."""
        return await self._handle(run, await self._pen(run), assume_yes)

    async def _handle(self, run: str, pen: RunWriter, assume_yes: bool) -> RunHandle:
        log = RunLog(self.journal, run)
        await log.catch_up()
        return ClusterRun(self, log, pen, assume_yes=assume_yes)

    async def _pen(self, run: str) -> RunWriter:
        await command_handling.check_drivable(self.journal, run)
        project = await self.link.journal.project_of(run)
        if project is None:
            raise UsageError(
                f"Run {run} was started outside the cluster. To carry it on, set PODIUM_DATABASE_URL alone."
            )
        if project != self.link.board.project:
            raise UsageError(
                f"Run {run} belongs to the project '{project}'. Set PODIUM_PROJECT to that name."
            )
        return RunWriter(self, run)

    async def send(self, run: str, command: commands.Command) -> None:
        await (await self._pen(run)).deliver(command)

    async def amend(self, run: str, *events: ev.Event) -> None:
        def decide(state: State) -> Sequence[ev.Event]:
            if state.working or task_queues.listed(state):
                raise UsageError(f"Run {run} is working. Interrupt it first.")
            return events

        pen = await self._pen(run)
        await pen.log.record(decide)
        await pen.wake()

    async def close(self) -> None:
        self._watcher.cancel()
        await asyncio.wait([self._watcher])
        await asyncio.gather(*(handle.close() for handle in list(self.handles)))
        await super().close()


def _member(card: WorkerCard) -> Member:
    return Member(
        name=f"worker {card.name}",
        description=f"A worker with {counted(card.slots, 'slot')}. It serves {', '.join(card.agents)}.",
        capabilities=tuple(card.capabilities),
        model="worker",
        source=f"files at {card.site}",
        remote=True,
        health="draining" if card.draining else "healthy",
        load=card.load,
    )
