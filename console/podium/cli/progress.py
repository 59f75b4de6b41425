"""A run's progress as lines on stderr."""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from podium.cli.output import note, write
from podium.client.run import Run
from podium.core import events as ev
from podium.core.text import one_line
from podium.reports.progress import progress_line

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
        for line in filter(None, (progress_line(self._run.state, event) for event in events)):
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
