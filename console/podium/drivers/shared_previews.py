"""Passes a run's previews from the process that drives it to those that follow it, through two files.

Followers keep touching one file. Only while they do is the other written, so an unwatched run pays nothing.
"""

import json
import time
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

from podium.journal.run_log import Preview, RunLog

_WATCHED_SECONDS = 5.0


class SharedPreviews:
    def __init__(self, folder: Path, log: RunLog) -> None:
        self._log = log
        self._file, self._marker = folder / f"{log.run}.json", folder / f"{log.run}.watched"
        self._written: dict[str, Any] = {}

    def publish(self) -> bool:
        """Write the previews if they changed, and return whether anyone watches."""
        log = self._log
        try:
            if time.time() - self._marker.stat().st_mtime > _WATCHED_SECONDS:
                return False
            current = {
                task: [self._moment(task), *map(log.redact, astuple(each))]
                for task, each in log.previews.items()
            }
            if current != self._written:
                draft = self._file.with_suffix(".tmp")
                draft.write_text(json.dumps(current))
                draft.replace(self._file)
                self._written = current
        except OSError:
            return False
        return True

    def receive(self, *, driven: bool) -> None:
        """Show the owner's previews in this process's log."""
        log, shared = self._log, {}
        with suppress(OSError, ValueError):
            if driven:
                self._marker.touch()
                shared = json.loads(self._file.read_bytes())
        current = {
            task: Preview(*texts)
            for task, (moment, *texts) in shared.items()
            if task in log.state.tasks and moment == self._moment(task)
        }
        if current != log.previews:
            log.previews.clear()
            log.previews.update(current)
            log.notify()

    def remove(self, *, owner: bool) -> None:
        """Remove what this process wrote. Any other follower soon touches its file again."""
        self._written = {}
        for path in (self._marker, self._file) if owner else (self._marker,):
            with suppress(OSError):
                path.unlink()

    def _moment(self, name: str) -> list[Any]:
        """What a preview belongs to, so that a follower shows none that its events have overtaken."""
        task = self._log.state.tasks[name]
        return [task.segment, task.working, task.exchange]
