"""The local driver: segments run as asyncio tasks in the process that owns the run."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.errors import PodiumError, UsageError
from podium.core.schedule import Work, next_steps, resting, withdrawing
from podium.drivers import command_handling
from podium.drivers.base import Driver, RunHandle, RunOptions, TurnInput
from podium.drivers.ownership import Claim, claim, relay
from podium.executors.perform import perform
from podium.executors.table import Executors
from podium.journal.base import OwnedJournal
from podium.journal.run_log import RunLog
from podium.runtime.runtime import Runtime
from podium_servers.shared.process_ledger import reap

_COMMAND_POLL_SECONDS = 0.25


class SegmentRunner:
    """Starts and cancels segments so that those running are those that the scheduler lists."""

    def __init__(self, log: RunLog, executors: Executors, *, assume_yes: bool) -> None:
        self._log, self._executors, self._assume_yes = log, executors, assume_yes
        self._jobs: dict[Work, asyncio.Task[None]] = {}
        self._unsubscribe = log.subscribe(lambda events: self._align() if events or log.failure else None)
        self._stopping = False
        self._align()

    def _align(self) -> None:
        log, state = self._log, self._log.state
        halted = bool(log.failure) or self._stopping
        wanted = [] if halted else [step for step in next_steps(state) if isinstance(step, Work)]
        for work in self._jobs.keys() - wanted:
            task, job = state.tasks[work.task], self._jobs[work]
            # A job yet to begin checks for itself, and one whose segment has ended is only tidying up.
            busy = resting(state, task) or (task.working and task.segment == work.segment)
            if (log.failure or busy) and not job.cancelling():
                job.cancel()
        for work in wanted:
            if work not in self._jobs:
                self._jobs[work] = asyncio.create_task(self._run(work), name=work.id)
                self._jobs[work].add_done_callback(partial(self._ended, work))
        if self._assume_yes and not halted and command_handling.auto_approvals(state):
            log.record(command_handling.auto_approvals).cancel()

    async def _run(self, work: Work) -> None:
        # The log's failure is reported through the handle.
        with suppress(PodiumError):
            await perform(self._log, work, self._executors, assume_yes=self._assume_yes)

    def _ended(self, work: Work, _: asyncio.Task[None]) -> None:
        """Forget a finished job. This is a callback, as a job cancelled before it starts runs no code."""
        del self._jobs[work]
        self._align()

    async def stop(self) -> None:
        self._stopping = True
        self._align()
        while self._jobs:
            await asyncio.wait(self._jobs.values())
        self._unsubscribe()


class LocalRun(RunHandle):
    def __init__(
        self, driver: "LocalDriver", log: RunLog, claimed: Claim | None, *, assume_yes: bool
    ) -> None:
        super().__init__(log)
        self._driver, self._assume_yes = driver, assume_yes
        self._claim: Claim | None = None
        self._runner: SegmentRunner | None = None
        self._holder: str | None = None
        self._handover = asyncio.Lock()
        if claimed:
            self._drive(claimed)
        self._watcher = asyncio.create_task(self._watch())
        driver.handles.add(self)

    def _drive(self, claimed: Claim) -> None:
        self._claim = claimed
        self._driver.runtime.mcp.start()
        self._runner = SegmentRunner(self.log, self._driver.executors, assume_yes=self._assume_yes)

    @property
    def following(self) -> str | None:
        return f"process {self._holder}" if self._holder and not self._claim else None

    async def find_holder(self) -> None:
        self._holder = None if self._claim else await self._driver.store.holder(self.id)

    async def _watch(self) -> None:
        try:
            while not self.log.failure:
                if self._claim:
                    await asyncio.sleep(_COMMAND_POLL_SECONDS)
                    await self._claim.take_commands()
                else:
                    await self._follow()
        except PodiumError as error:
            self.log.failure = self.log.failure or error
            self.log.notify()

    async def _follow(self) -> None:
        self.log.apply_rows(await self._driver.store.follow(self.id, self.state.seq))
        async with self._handover:
            await self.find_holder()
            orphaned = (
                not self._claim and (self.state.working or self.status == "running") and not self.following
            )
            # Say truthfully that the owner is gone, but leave the run free for whoever resumes it.
            if orphaned and (claimed := await self._driver.claim(self.log)):
                await claimed.release()

    async def submit(self, command: commands.Command, blobs: Sequence[str | bytes] = ()) -> None:
        async with self._handover:
            if not self._claim and (claimed := await self._driver.claim(self.log)):
                self._drive(claimed)
            if blobs and not self._claim:
                raise UsageError(f"Files can be attached only where the run is driven, in {self.following}.")
            for content in blobs:
                self.log.put_blob(content)
            await self._driver.deliver(self.log, command, owned=bool(self._claim))

    async def close(self, reason: str = "Podium was closed.") -> None:
        if self not in self._driver.handles:
            return
        self._driver.handles.discard(self)
        self._watcher.cancel()
        await asyncio.wait([self._watcher])
        if self._claim and self._runner:
            try:
                with suppress(PodiumError):
                    await self.log.record(
                        lambda state: (
                            apply(state, commands.Interrupt(reason=reason))
                            if state.working or self.status == "running"
                            else []
                        )
                    )
                await self._runner.stop()
                await asyncio.gather(*(each.end(self.id) for each in self._driver.runtime.shells))
            finally:
                await self._claim.release()


class LocalDriver(Driver):
    def __init__(self, journal: OwnedJournal, runtime: Runtime) -> None:
        super().__init__(journal, runtime)
        self.store, self.executors = journal, Executors(runtime)
        self.handles: set[LocalRun] = set()
        self._children = runtime.workspace.paths.folder("children")

    def _log(self, run: str, epoch: int | None = None) -> RunLog:
        return self.runtime.run_log(self.store, run, epoch)

    async def claim(self, log: RunLog) -> Claim | None:
        return await claim(self.store, log, self._children)

    async def start(self, opening: TurnInput, options: RunOptions) -> RunHandle:
        log = self._log(options.run or command_handling.new_run_id(), epoch=0)
        claimed = Claim(self.store, log)
        if not await self.store.acquire(log.run):
            raise UsageError(f"Run {log.run} is already in the journal. See: podium show {log.run}")
        try:
            for line in await asyncio.to_thread(reap, self._children):
                self.runtime.tell(line)
            await command_handling.create(log, self.runtime, opening, options)
        except BaseException:
            await claimed.release()
            raise
        return LocalRun(self, log, claimed, assume_yes=options.assume_yes)

    async def attach(self, run: str, *, assume_yes: bool = False, follow: bool = True) -> RunHandle:
        await command_handling.check_drivable(self.store, run, str(self.runtime.workspace.root))
        log = self._log(run)
        claimed = await self.claim(log)
        if claimed is None and not follow:
            raise await self._taken(run)
        await log.catch_up()
        handle = LocalRun(self, log, claimed, assume_yes=assume_yes)
        await handle.find_holder()
        return handle

    async def _taken(self, run: str) -> UsageError:
        return UsageError(
            f"Run {run} is open in process {await self.store.holder(run) or 'unknown'}. "
            "Decisions reach it from "
            f"here, and `podium resume {run} --console` follows it. Close it there to take it over."
        )

    async def send(self, run: str, command: commands.Command) -> None:
        await command_handling.check_drivable(self.store, run)
        log = self._log(run)
        claimed = await self.claim(log)
        try:
            await self.deliver(log, command, owned=bool(claimed))
            if claimed:
                await self._withdraw(log)
        finally:
            if claimed:
                await claimed.release()

    async def _withdraw(self, log: RunLog) -> None:
        """Cancel stopped remote tasks now, so that they do not keep working until the run is resumed."""
        state = log.state
        # Its credentials are in its own workspace.
        if state.began and state.began.workspace == str(self.runtime.workspace.root):
            steps = (step for step in next_steps(state) if isinstance(step, Work))
            due = [work for work in steps if withdrawing(state, state.tasks[work.task])]
            await asyncio.gather(*(perform(log, work, self.executors, assume_yes=False) for work in due))

    async def deliver(self, log: RunLog, command: commands.Command, *, owned: bool) -> None:
        if not owned:
            await log.catch_up()
        command = command_handling.bind_to_request(log.state, command)
        rules = command_handling.lasting_rules(log.state, command)
        if rules:
            await command_handling.check_drivable(self.store, log.run, str(self.runtime.workspace.root))
        if owned:
            await log.record(lambda state: apply(state, command))
        else:
            await relay(self.store, log, command, self._children)
            await log.catch_up()
        await command_handling.save_rules(self.runtime, rules)

    async def amend(self, run: str, *events: ev.Event) -> None:
        await command_handling.check_drivable(self.store, run)
        own = next((each for each in self.handles if each.id == run and each.log.epoch is not None), None)
        log = own.log if own else self._log(run)
        claimed = None if own else await self.claim(log)
        if not own and not claimed:
            raise await self._taken(run)
        try:
            if log.state.working:
                raise UsageError(f"Run {run} is working. Interrupt it first.")
            await log.append(*events)
        finally:
            if claimed:
                await claimed.release()

    async def close(self) -> None:
        await asyncio.gather(*(handle.close() for handle in list(self.handles)))
        await self.executors.close()
        await super().close()
