"""What the gate does alongside a call: snapshots for undo, and a folder's instructions."""

import asyncio
from collections.abc import Callable

from podium.core import events as ev
from podium.core.calls import SHELL
from podium.core.errors import PodiumError
from podium.core.state import Call
from podium.journal.segment import Segment
from podium.tools.base import Inspection, Result
from podium.tools.environment import ToolEnvironment
from podium.tools.path_instructions import instructions_for

_QUIET_SECONDS = 1.0
_MAX_CHANGED = 200


class Companion:
    def __init__(self, segment: Segment, environment: ToolEnvironment) -> None:
        self.segment, self.environment = segment, environment

    async def caution(self, call: Call, inspection: Inspection) -> str:
        """What a person should know before approving the call."""
        return ""

    async def before(self, call: Call, inspection: Inspection, start: ev.CallStarted) -> ev.CallStarted:
        """Runs once the call is cleared. Returns the start to record, or raises `Refusal`."""
        return start

    async def after(self, call: Call, result: Result) -> None:
        """May add to the result before it is recorded. A cancellation waits for it."""


class UndoSnapshots(Companion):
    """Snapshots the files around a call that may write."""

    def _covers(self, inspection: Inspection) -> bool:
        # On a branch, git keeps the history.
        wanted = self.environment.workspace.settings.undo.enabled and not self.segment.state.branch
        return inspection.may_write and wanted

    async def caution(self, call: Call, inspection: Inspection) -> str:
        if self._covers(inspection) and not inspection.change:
            try:
                await asyncio.to_thread(lambda: self.environment.snapshots.check_size())
            except PodiumError as error:
                return str(error)
        return ""

    async def before(self, call: Call, inspection: Inspection, start: ev.CallStarted) -> ev.CallStarted:
        if not self._covers(inspection):
            return start
        run, only = self.segment.state.id, [start.change.path] if start.change else None
        snapshot, warning = await self._take(lambda: self.environment.snapshots.begin(run, only))
        if warning:
            await self.segment.append(*warning)
        return start.model_copy(update={"snapshot": snapshot})

    async def after(self, call: Call, result: Result) -> None:
        if call.start and (before := call.start.snapshot):
            run, only = self.segment.state.id, [call.change.path] if call.change else None
            result.snapshot, warning = await self._take(
                lambda: self.environment.snapshots.end(run, before, only)
            )
            result.events += warning
            if result.snapshot and not call.change:
                result.changed = await self._changed(call, call.start, before, result.snapshot)

    async def _changed(self, call: Call, start: ev.CallStarted, before: str, after: str) -> tuple[str, ...]:
        """The files that this call changed, and not the calls beside it. No change is counted twice."""
        from podium.undo.snapshots import Span

        state, snapshots = self.segment.state, self.environment.snapshots
        beside = (state.calls[name] for task in state.working for name in state.tasks[task].calls)
        running = [
            each.start.snapshot
            for each in beside
            if each is not call and each.phase == "started" and each.start and each.start.snapshot
        ]
        span = Span(before, after, command=str(call.arguments.get("command")) * (call.tool == SHELL))
        moves = await asyncio.to_thread(snapshots.changed, span, running)
        taken: set[str] = set()
        if any(move.shared for move in moves.values()):
            ends = (each.finish for each in state.calls.values() if each.finish and not each.change)
            taken.update(*(end.changed for end in ends if end.seq > start.seq))
        own = [
            path for path, move in moves.items() if (move.own and path not in taken if move.shared else True)
        ]
        return tuple(own[:_MAX_CHANGED])

    async def _take(self, take: Callable[[], str]) -> tuple[str | None, tuple[ev.Notice, ...]]:
        """The snapshot; or, as the call runs without one, a warning that the run has not shown yet."""
        segment = self.segment

        def announce() -> None:
            segment.preview.status = "Taking a snapshot of the workspace, for undo."

        notice = asyncio.get_running_loop().call_later(_QUIET_SECONDS, announce)
        try:
            return await asyncio.to_thread(take), ()
        except (PodiumError, OSError, ValueError) as error:
            text = f"No snapshot was taken for undo. {error}"
            said = any(entry.text == text for entry in segment.state.entries)
            return None, () if said else (ev.Notice(text=text, level="warning", task=segment.task_id),)
        finally:
            notice.cancel()
            segment.log.previews.pop(segment.task_id, None)


class FolderInstructions(Companion):
    """Attaches the instructions for the files that a call has read or changed."""

    async def after(self, call: Call, result: Result) -> None:
        if not result.output.is_error:
            paths = list(dict.fromkeys(filter(None, (result.path, *result.changed))))
            notes, notices = await instructions_for(self.segment, self.environment, paths, result.grants)
            result.attachments += notes
            result.events += notices


COMPANIONS = (UndoSnapshots, FolderInstructions)
