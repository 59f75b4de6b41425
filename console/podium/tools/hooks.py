"""Hooks that the gate runs before a call starts and after it has a result."""

import asyncio
import logging
from pathlib import PurePosixPath

from podium.core import events as ev
from podium.core.errors import PodiumError
from podium.core.messages import Attachment
from podium.core.state import Call
from podium.journal.segment import Segment
from podium.tools.base import Inspection, Result
from podium.tools.environment import ToolEnvironment
from podium.workspace import instructions

_log = logging.getLogger(__name__)
_QUIET_SECONDS = 1.0
_MAX_CHANGED = 200


class Hook:
    def __init__(self, segment: Segment, environment: ToolEnvironment) -> None:
        self.segment, self.environment = segment, environment

    async def before(self, call: Call, inspection: Inspection, start: ev.CallStarted) -> ev.CallStarted:
        """Runs once the call is cleared. Returns the start to record, or raises `Refusal`."""
        return start

    async def after(self, call: Call, result: Result) -> None:
        """May add to the result before it is recorded. A cancellation waits for it."""


class UndoSnapshots(Hook):
    """Snapshots the files around a call that may write."""

    async def before(self, call: Call, inspection: Inspection, start: ev.CallStarted) -> ev.CallStarted:
        if not inspection.may_write:
            return start
        return start.model_copy(update={"snapshot": await self._take(start.change)})

    async def after(self, call: Call, result: Result) -> None:
        if call.start and (before := call.start.snapshot):
            result.snapshot = await self._take(call.change)
            if result.snapshot and not call.change:
                changed = await asyncio.to_thread(self.environment.snapshots.changed, before, result.snapshot)
                result.changed = tuple(changed[:_MAX_CHANGED])

    async def _take(self, change: ev.FileChange | None) -> str | None:
        """If this fails the call still runs, and `undo` says that it cannot cover it."""
        segment, environment = self.segment, self.environment
        if not environment.workspace.settings.undo.enabled:
            return None

        def announce() -> None:
            segment.preview.status = "Taking a snapshot of the workspace, for undo."

        only = [change.path] if change else None
        notice = asyncio.get_running_loop().call_later(_QUIET_SECONDS, announce)
        try:
            return await asyncio.to_thread(lambda: environment.snapshots.take(segment.state.id, only))
        except (PodiumError, OSError, ValueError) as error:
            _log.warning("No snapshot for undo: %s", error)
            return None
        finally:
            notice.cancel()
            segment.log.previews.pop(segment.task_id, None)


class FolderInstructions(Hook):
    """Attaches a folder's AGENTS.md the first time that an agent touches a file under it."""

    async def after(self, call: Call, result: Result) -> None:
        segment, path = self.segment, result.path
        if not path or "/" not in path or result.output.is_error or not segment.task.thread:
            return
        # Stop above the first folder whose instructions may not be read.
        for folder in (PurePosixPath(path), *PurePosixPath(path).parents[:-1]):
            names = (f"{folder}/{name}" for name in ("AGENTS.md", "CLAUDE.md"))
            if any(self.environment.may("read", name, result.grants).action != "allow" for name in names):
                path = str(folder.parent)
        if text := await asyncio.to_thread(instructions.nested, self.environment.root, path):
            label = "AGENTS.md: instructions for this folder"
            note = Attachment(kind="text", blob=segment.log.put_blob(text), label=label)
            thread = segment.state.threads[segment.task.thread]
            if not any(note in message.attachments for message in thread.messages[thread.cut :]):
                result.attachments += (note,)


HOOKS = (UndoSnapshots, FolderInstructions)
