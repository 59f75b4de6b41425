"""The local driver: segments run as asyncio tasks in the process that owns the run."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.errors import PodiumError, UsageError
from podium.core.schedule import Work, next_steps, run_status, withdrawing
from podium.core.state import State
from podium.drivers import command_handling
from podium.drivers.background import BackgroundProcess
from podium.drivers.base import Driver, RunHandle, RunOptions, TurnInput
from podium.drivers.local_notifications import NotifierLauncher
from podium.drivers.ownership import Claim, claim, relay
from podium.drivers.segment_runner import SegmentRunner
from podium.drivers.shared_previews import SharedPreviews
from podium.executors.perform import perform
from podium.executors.table import Executors
from podium.hooks import lifecycle
from podium.hooks.runner import HookRunner
from podium.journal.base import OwnedJournal
from podium.journal.run_log import RunLog
from podium.runtime.runtime import Runtime
from podium.worktrees.repository import run_folder
from podium_servers.shared.process_ledger import reap

_COMMAND_POLL_SECONDS, _PREVIEW_SECONDS = 0.25, 0.08
_HANDOVER_SECONDS = 3.0
"""A detached run has no owner for a moment as it changes hands. After this long, its owner is dead."""
_DETACH = commands.Configure(detached=True, patient=True)


def _has_work(state: State) -> bool:
    return bool(state.working) or run_status(state) == "running"


def _workspace(state: State) -> str:
    assert state.began is not None
    return state.began.workspace


class LocalRun(RunHandle):
    def __init__(
        self,
        driver: "LocalDriver",
        log: RunLog,
        claimed: Claim | None,
        *,
        assume_yes: bool,
        drive: bool = True,
    ) -> None:
        super().__init__(log)
        self._driver, self._assume_yes = driver, assume_yes
        self._claim: Claim | None = None
        self._runner: SegmentRunner | None = None
        self._holder: str | None = None
        self._handover = asyncio.Lock()
        self._may_drive = drive
        self._shared = SharedPreviews(driver.previews, log)
        self._unowned_since: float | None = None
        if claimed:
            self._drive(claimed)
        self._watcher = asyncio.create_task(self._watch())
        driver.handles.add(self)

    def _drive(self, claimed: Claim) -> None:
        self._claim = claimed
        self.log.previews.clear()
        self._driver.runtime.mcp.start()
        self._runner = SegmentRunner(self.log, self._driver.executors, assume_yes=self._assume_yes)

    @property
    def following(self) -> str | None:
        if self._claim:
            return None
        return "the background" if self.state.detached else self._holder and f"process {self._holder}"

    async def find_holder(self) -> None:
        self._holder = None if self._claim else await self._driver.store.holder(self.id)

    async def _watch(self) -> None:
        try:
            while not self.log.failure:
                if self._claim:
                    await asyncio.sleep(_PREVIEW_SECONDS if self._shared.publish() else _COMMAND_POLL_SECONDS)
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
            if self._claim:
                return
            self._shared.receive(driven=bool(self._holder))
            if self._holder or not _has_work(self.state):
                self._unowned_since = None
                return
            self._unowned_since = self._unowned_since or time.monotonic()
            if not self.state.detached or time.monotonic() - self._unowned_since > _HANDOVER_SECONDS:
                # Say truthfully that the owner is gone, but leave the run free for whoever resumes it.
                await self._driver.stand_in(self.log)

    async def submit(self, command: commands.Command, blobs: Sequence[str | bytes] = ()) -> None:
        async with self._handover:
            claimed = None if self._claim else await self._driver.claim(self.log)
            if claimed and self._may_drive and not self.state.detached:
                self._drive(claimed)
                claimed = None
            try:
                for content in blobs:
                    self.log.put_blob(content)
                await self._driver.deliver(self.log, command, owned=bool(self._claim or claimed))
            finally:
                if claimed:
                    await self._driver.let_go(claimed)

    async def detach(self) -> None:
        self._driver.check_detachable()
        if not self._claim and not self.state.detached:
            await self._driver.detach(self.id, [_DETACH], (), assume_yes=False)
        if self._runner:
            await self._runner.drain()
        if await self._stop_watching() and self._claim and self._runner:
            try:
                await self._stop_work(self._runner)
                await self.log.record(lambda state: apply(state, _DETACH))
            finally:
                await self._driver.let_go(self._claim)

    async def _stop_work(self, runner: SegmentRunner) -> None:
        await runner.stop()
        await self._driver.executors.release(self.id)
        await asyncio.gather(*(each.end(self.id) for each in self._driver.runtime.shells))

    async def _stop_watching(self) -> bool:
        """False if the run was closed already."""
        if self not in self._driver.handles:
            return False
        self._driver.handles.discard(self)
        self._watcher.cancel()
        await asyncio.wait([self._watcher])
        self._shared.remove(owner=bool(self._claim))
        return True

    async def close(self, reason: str = "Podium was closed.") -> None:
        if not await self._stop_watching():
            return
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
                await self._stop_work(self._runner)
                runtime, root = self._driver.runtime, self.state.root
                if root and root.end and not self.log.failure:
                    config = runtime.environment.config
                    await lifecycle.end_run(HookRunner(self.log, root, runtime.workspace, config))
                if self.state.branch:
                    await runtime.close_environments(run_folder(runtime.workspace, self.id))
            finally:
                await self._claim.release()


class LocalDriver(Driver):
    def __init__(self, journal: OwnedJournal, runtime: Runtime) -> None:
        super().__init__(journal, runtime)
        self.store, self.executors = journal, Executors(runtime)
        self.handles: set[LocalRun] = set()
        self._children = runtime.workspace.paths.folder("children")
        self.previews = runtime.workspace.paths.folder("previews")
        self._notifier = NotifierLauncher(journal, runtime)

    def _log(self, run: str, epoch: int | None = None) -> RunLog:
        log = self.runtime.run_log(self.store, run, epoch)
        log.notifies = lambda state: self._notifier.wants(_workspace(state))
        log.notified = lambda state: self._notifier.wake(_workspace(state))
        return log

    def send_notifications(self) -> None:
        self._notifier.wake(self.scope)

    async def claim(self, log: RunLog) -> Claim | None:
        return await claim(self.store, log, self._children)

    async def let_go(self, claimed: Claim, *, assume_yes: bool = False) -> None:
        """Release a run. If it is detached and can go on, hand it to a new background process."""
        log, state, process = claimed.log, claimed.log.state, None
        try:
            await log.flush()
            due = _has_work(state) or (assume_yes and command_handling.auto_approvals(state))
            if state.detached and due and not log.failure:
                # The lock is held while it loads, so that nobody takes the run for abandoned.
                process = await BackgroundProcess.start("run", _workspace(state), self.runtime.workspace)
        except PodiumError as error:
            reason = str(error)
            await log.record(lambda state: apply(state, commands.Interrupt(reason=reason)))
            raise PodiumError(f"Run {log.run} is recorded, but cannot go on. {error}") from error
        finally:
            await claimed.release()
        if process:
            await process.take(run=log.run, yes=assume_yes)

    async def stand_in(self, log: RunLog) -> bool:
        """Claim a run that has no owner, apply the commands left for it, and let go. False if it has one."""
        if claimed := await self.claim(log):
            await self.let_go(claimed)
        return bool(claimed)

    def check_detachable(self) -> None:
        if self.runtime.has_python_tools:
            raise UsageError("A run with Python functions as tools cannot leave the process that has them.")

    async def start(self, opening: TurnInput, options: RunOptions) -> RunHandle:
        if options.detached:
            self.check_detachable()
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
        if options.detached:
            await self.let_go(claimed, assume_yes=options.assume_yes)
            return LocalRun(self, log, None, assume_yes=False)
        return LocalRun(self, log, claimed, assume_yes=options.assume_yes)

    async def attach(
        self, run: str, *, assume_yes: bool = False, follow: bool = True, drive: bool = True
    ) -> RunHandle:
        await command_handling.check_drivable(self.store, run, self.scope if drive else None)
        log = self._log(run)
        await log.catch_up()
        only_follows = not drive or (log.state.detached and follow and not assume_yes)
        claimed = None if only_follows else await self.claim(log)
        if claimed is None and not follow:
            raise await self._taken(run)
        if only_follows and log.state.working and not await self.store.holder(run):
            await self.stand_in(log)
        await log.catch_up()
        handle = LocalRun(self, log, claimed, assume_yes=assume_yes, drive=drive)
        await handle.find_holder()
        return handle

    async def adopt(self, run: str, *, assume_yes: bool) -> RunHandle | None:
        await command_handling.check_drivable(self.store, run, self.scope)
        log = self._log(run)
        claimed = await claim(self.store, log, self._children, handed=True)
        if claimed:
            await log.record(lambda state: apply(state, _DETACH))
        return LocalRun(self, log, claimed, assume_yes=assume_yes) if claimed else None

    async def detach(
        self, run: str, onward: Sequence[commands.Command], blobs: Sequence[str | bytes], *, assume_yes: bool
    ) -> None:
        self.check_detachable()
        await command_handling.check_drivable(self.store, run, self.scope)
        log = self._log(run)
        claimed = await self.claim(log)
        await log.catch_up()
        # A process that is already at work cannot be given `--yes`.
        if claimed is None and (assume_yes or not log.state.detached):
            raise await self._taken(run)
        granted = False
        try:
            # None is recorded unless all fit.
            for command in onward:
                apply(log.state, command)
            for content in blobs:
                log.put_blob(content)
            for command in onward:
                await self.deliver(log, command, owned=bool(claimed))
            granted = assume_yes
        finally:
            if claimed:
                await self.let_go(claimed, assume_yes=granted)

    async def _taken(self, run: str) -> UsageError:
        return UsageError(
            f"Run {run} is open in process {await self.store.holder(run) or 'unknown'}. Decisions reach it "
            f"from here; `podium wait {run}` and `podium attach {run}` follow it. To take it over, close or "
            "interrupt it there."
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
                await self.let_go(claimed)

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
            await relay(self.store, log, command, partial(self.stand_in, log))
            await log.catch_up()
        await command_handling.save_rules(self.runtime, rules)

    async def amend(self, run: str, *events: ev.Event) -> None:
        await command_handling.check_drivable(self.store, run)
        own = next((each for each in self.handles if each.id == run and each.log.epoch is not None), None)
        log = own.log if own else self._log(run)
        claimed = None if own else await self.claim(log)
        if not own and not claimed:
            await log.catch_up()
            if log.state.working:
                raise UsageError(
                    f"Run {run} is working. `podium wait {run}` waits for it, and `cancel` stops it."
                )
            raise UsageError(
                f"Run {run} is open in process {await self.store.holder(run) or 'unknown'}. Close it there, "
                "with /new or /quit in a console, and try again. Or use that console's /diff or /rewind."
            )
        try:
            if log.state.working:
                raise UsageError(f"Run {run} is working. Interrupt it first.")
            await log.append(*events)
        finally:
            if claimed:
                await claimed.release()

    async def close(self) -> None:
        await asyncio.gather(*(handle.close() for handle in list(self.handles)))
        await self._notifier.close()
        await self.executors.close()
        await super().close()
