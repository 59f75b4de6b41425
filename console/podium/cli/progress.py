"""A run's progress as lines on stderr."""

import json
import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from podium.cli.output import note, write
from podium.client.run import Run
from podium.core import events as ev
from podium.core.text import one_line
from podium.reports import summary

_STATUS_SECONDS = 2.0
_LAST_NUMBER = re.compile(r"(\d{1,9})\D*$")


def _counts_down(before: str, after: str) -> bool:
    """Whether two lines are the same but for their last number, which fell."""
    old, new = _LAST_NUMBER.search(before), _LAST_NUMBER.search(after)
    return bool(old and new and before[: old.start()] == after[: new.start()] and int(new[1]) < int(old[1]))


def _draw(line: str) -> None:
    with suppress(OSError):
        write(f"\r\x1b[K{line}", sys.stderr)


class Progress:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._statuses: dict[str, tuple[str, float]] = {}
        self._drawn = False

    def __call__(self, events: Sequence[ev.Event]) -> None:
        for line in filter(None, map(self._line, events)):
            self._erase()
            note(line)
        for task, preview in self._run.previews.items():
            shown, when = self._statuses.get(task, ("", -_STATUS_SECONDS))
            if preview.status and preview.status != shown:
                self._status(task, preview.status, shown, when)
        if not any(preview.status for preview in self._run.previews.values()):
            self._erase()

    def _status(self, task: str, line: str, shown: str, last: float) -> None:
        """A terminal redraws numbers in place. A log gets a countdown once, a percentage at times."""
        if _LAST_NUMBER.search(line) and sys.stderr and sys.stderr.isatty():
            _draw(one_line(line, 79))
            self._drawn = True
        elif _counts_down(shown, line) or ("%" in line and time.monotonic() - last < _STATUS_SECONDS):
            return
        else:
            self._erase()
            note(f"  {line}")
        self._statuses[task] = (line, time.monotonic())

    def _erase(self) -> None:
        if self._drawn:
            self._drawn = False
            _draw("")

    def _line(self, event: ev.Event) -> str | None:
        state = self._run.state
        match event:
            case ev.TaskStarted() if state.tasks[event.task].role == "merge":
                return None
            case ev.TaskStarted() if (task := state.tasks[event.task]).parent and task.started == event.time:
                return f"▸ {task.step} ({task.doer}{', remote' if event.remote else ''})"
            case ev.TaskFinished() if (task := state.tasks[event.task]).role in (
                "step",
                "delegate",
                "check",
                "review",
            ):
                graph = state.graph_of(task)
                if graph and task.step in graph.implied and not task.asked:
                    return None
                reason = f": {one_line(task.result, 160)}" if event.status == "failed" else ""
                mark = {"completed": "✓", "failed": "✗"}.get(event.status, "-")
                return f"{mark} {task.step} {event.status}{reason}"
            case ev.MergeFinished() if event.outcome in ("merged", "conflicted", "failed"):
                said = {
                    "merged": f"merged into {state.branch_name} as {(event.commit or '')[:10]}",
                    "conflicted": f"conflicted in {one_line(', '.join(event.conflicts), 160)}",
                    "failed": "failed the check once merged",
                }
                return f"⎇ {state.tasks[event.task].step} {said[event.outcome]}"
            case ev.AttemptChosen():
                return f"  chose {state.tasks[event.attempt].step}. {one_line(event.why, 160)}"
            case ev.TaskReopened():
                why = "rework" if event.why == "rework" else "another attempt"
                return f"↻ {state.tasks[event.task].step}: {why}"
            case ev.TaskRouted() if event.recalled:
                return f"  recalled from memory: {'; '.join(each.label for each in event.recalled)}"
            case ev.CallFinished() if not (call := state.calls[event.call]).child:
                arguments = one_line(json.dumps(call.arguments, ensure_ascii=False), 70)
                reason = "" if event.status == "done" else f": {one_line(event.result, 160)}"
                return f"  {call.agent}: {one_line(call.tool)} {arguments} → {event.status}{reason}"
            case ev.RequestOpened() if event.held:
                hint = "The call is held open, so answer from another terminal."
                return f"{summary.request_text(state, event)}\n  {hint}"
            case ev.TaskStalled() if event.reason:
                return f"'{state.tasks[event.task].step}' is stalled: {event.reason}"
            case ev.HistoryCompacted():
                return "  summarised the earlier conversation"
            case ev.Notice():
                return event.text
        return None
