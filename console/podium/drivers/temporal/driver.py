"""The cluster driver: it records commands in Postgres, wakes the workflow and follows the events."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.errors import PodiumError, UsageError
from podium.core.file_affinity import SHARED
from podium.core.schedule import RunStatus
from podium.core.state import State
from podium.core.text import counted
from podium.drivers import command_handling
from podium.drivers.background import BackgroundProcess
from podium.drivers.base import Driver, RunHandle, RunOptions, TurnInput
from podium.drivers.notifier import configured
from podium.drivers.temporal import task_queues
from podium.drivers.temporal.connections import Connections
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
    """Appends to a run through a separate log, so that a failed append does not break the one displayed."""

    def __init__(self, driver: "TemporalDriver", run: str) -> None:
        self._driver, self._run = driver, run
        self.log = driver.new_log(run)

    async def record(self, decide: Decider, blobs: Sequence[str | bytes] = ()) -> list[ev.Event]:
        """Record events, retrying once if the connection broke. The first try may have been stored."""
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
        if not await self._driver.connections.wake(self._run):
            self._driver.runtime.tell("Recorded, but Temporal does not answer. Work goes on once it does.")
        await self.warn_if_no_workers()

    async def warn_if_no_workers(self) -> None:
        """Warn in the run if the project has no workers at all. Otherwise the workers give such warnings."""
        worker_table = self._driver.connections.worker_table
        if (
            self._driver.cards
            or not task_queues.listed((await self._current()).state)
            or await worker_table.workers()
        ):
            return
        text = f"No worker serves the project '{worker_table.project}', so this run waits."
        text += " Start one with `podium worker`."
        if others := await worker_table.other_projects():
            text += f" Workers are up for {', '.join(others)}; PODIUM_PROJECT names the project."
        if task_queues.warn(self.log.state, [text]):
            await self.record(lambda state: task_queues.warn(state, [text]))


class ClusterRun(RunHandle):
    def __init__(self, driver: "TemporalDriver", log: RunLog, writer: RunWriter, *, assume_yes: bool) -> None:
        super().__init__(log)
        self._driver, self._assume_yes, self.writer = driver, assume_yes, writer
        background = [
            driver.connections.follow(log),
            self._show_streams(),
            *([self._auto_approve()] if assume_yes else []),
        ]
        self._jobs = [asyncio.create_task(each) for each in background]
        driver.handles.add(self)

    @property
    def following(self) -> str | None:
        return "the cluster"

    async def settled(self) -> RunStatus:
        while True:
            status = await super().settled()
            if not self._can_auto_approve():
                return status
            await until(self.log, lambda: self.log.failure or not self._can_auto_approve())

    def _can_auto_approve(self) -> bool:
        return self._assume_yes and bool(command_handling.auto_approvals(self.state))

    async def _auto_approve(self) -> None:
        """Answer requests for `--yes`. It is done here, so it ends with this process and no worker has it."""
        try:
            while True:
                await until(self.log, self._can_auto_approve)
                await self.writer.record(command_handling.auto_approvals)
                await self.writer.wake()
                await self.log.catch_up()
        except PodiumError as error:
            self.log.failure = self.log.failure or error
            self.log.notify()

    async def _show_streams(self) -> None:
        connections = self._driver.connections
        with connections.journal.bell.watch(PREVIEWS, self.id) as rung:
            stop = self.subscribe(lambda events: rung.set() if events else None)
            try:
                while True:
                    # Following the events reports a journal that has failed.
                    with suppress(PodiumError):
                        await self._read_streams()
                    await asyncio.sleep(0.05)
                    await connections.journal.bell.wait(rung)
            finally:
                stop()

    async def _read_streams(self) -> None:
        streams = await self._driver.connections.worker_table.streams(self.id) if self.state.working else {}
        current = {
            name: Preview(each.text, each.status, each.output)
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
        await self.writer.deliver(command, blobs)
        await self.log.catch_up()

    async def close(self, reason: str = "Podium was closed.") -> None:
        self._driver.handles.discard(self)
        for job in self._jobs:
            job.cancel()
        await asyncio.wait(self._jobs)
        await self.writer.log.flush()

    async def detach(self) -> None:
        if not self.state.detached:
            await self.submit(commands.Configure(detached=True, patient=True))
        await self.close()


class TemporalDriver(Driver):
    runs_here = False

    def __init__(self, connections: Connections, runtime: Runtime, cards: list[WorkerCard]) -> None:
        super().__init__(connections.journal, runtime)
        self.connections, self.cards = connections, cards
        self.workers = [_member(card) for card in cards]
        self.handles: set[ClusterRun] = set()
        self._watcher = asyncio.create_task(self._watch_workers())

    @classmethod
    async def open(cls, cluster: Cluster, workspace: Workspace, *, interactive: bool) -> "TemporalDriver":
        connections = await Connections.open(cluster, workspace)
        try:
            cards = await connections.worker_table.workers()
            return cls(connections, Runtime(workspace, interactive=interactive), cards)
        except BaseException:
            await connections.journal.close()
            raise

    async def _watch_workers(self) -> None:
        while True:
            await asyncio.sleep(_ROSTER_SECONDS)
            with suppress(PodiumError):
                if (cards := await self.connections.worker_table.workers()) != self.cards:
                    self.cards, self.workers = cards, [_member(card) for card in cards]
                    self.runtime.tell()
                for handle in [each for each in self.handles if each.status == "running"]:
                    await handle.writer.warn_if_no_workers()

    def new_log(self, run: str) -> RunLog:
        log = self.runtime.run_log(self.journal, run)
        log.notifies = lambda _: (
            any(card.notifies for card in self.cards) or configured(self.runtime.workspace)
        )
        return log

    @property
    def scope(self) -> str:
        return self.connections.worker_table.project

    async def start(self, opening: TurnInput, options: RunOptions) -> RunHandle:
        if options.worktree:
            sites = {card.site for card in await self.connections.worker_table.workers()}
            if SHARED not in sites:
                raise UsageError(
                    "On a cluster, --worktree needs workers that share this repository, and none does. "
                    "Start one with `podium worker --shared-workspace`, or drop --worktree."
                )
        run = options.run or command_handling.new_run_id()
        writer = RunWriter(self, run)
        await command_handling.create(writer.log, self.runtime, opening, options)
        await writer.wake()
        if options.detached:
            await self._leave(run, options.assume_yes)
        return await self._handle(run, writer, options.assume_yes and not options.detached)

    async def attach(
        self, run: str, *, assume_yes: bool = False, follow: bool = True, drive: bool = True
    ) -> RunHandle:
        """Any number of front ends may have a run open and none drives it, so two options change nothing."""
        return await self._handle(run, await self._writer(run), assume_yes)

    async def detach(
        self, run: str, onward: Sequence[commands.Command], blobs: Sequence[str | bytes], *, assume_yes: bool
    ) -> None:
        writer = await self._writer(run)
        await writer.log.catch_up()
        # None is recorded unless all fit.
        for command in onward:
            apply(writer.log.state, command)
        for command in onward:
            await writer.deliver(command, blobs)
        await self._leave(run, assume_yes)

    async def _leave(self, run: str, assume_yes: bool) -> None:
        """Workers do the work. Only `--yes` needs a background process here, as no worker may have it."""
        workspace = self.runtime.workspace
        if configured(workspace) and not any(card.notifies for card in self.cards):
            self.runtime.tell("Workers send notifications, and none that is up has [notify] in its settings.")
        if assume_yes:
            process = await BackgroundProcess.start("run", str(workspace.root), workspace)
            await process.take(run=run, yes=True)

    async def _handle(self, run: str, writer: RunWriter, assume_yes: bool) -> RunHandle:
        log = RunLog(self.journal, run)
        await log.catch_up()
        return ClusterRun(self, log, writer, assume_yes=assume_yes)

    async def _writer(self, run: str) -> RunWriter:
        await command_handling.check_drivable(self.journal, run)
        project = await self.connections.journal.project_of(run)
        if project is None:
            raise UsageError(
                f"Run {run} was started outside the cluster. To continue it, set PODIUM_DATABASE_URL alone."
            )
        if project != self.connections.worker_table.project:
            raise UsageError(
                f"Run {run} belongs to the project '{project}'. Set PODIUM_PROJECT to that name."
            )
        return RunWriter(self, run)

    async def send(self, run: str, command: commands.Command) -> None:
        await (await self._writer(run)).deliver(command)

    async def amend(self, run: str, *events: ev.Event) -> None:
        def decide(state: State) -> Sequence[ev.Event]:
            if state.working or task_queues.listed(state):
                raise UsageError(f"Run {run} is working. Interrupt it first.")
            return events

        writer = await self._writer(run)
        await writer.log.record(decide)
        await writer.wake()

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
