"""Background jobs. Each has a record and its output on disk, so a later process can say what became of it."""

import json
import math
import re
import threading
import time
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from podium_servers.config import ServerConfig
from podium_servers.errors import Refused
from podium_servers.shell import namespaces, scratch
from podium_servers.shell.layout import Permit
from podium_servers.shell.process import KEPT_CHARS, Command, Outcome
from podium_servers.shell.terminal import Terminal

MAX_RUNNING = 16
_LOST = "The Podium process that ran it died, so how far it got is not known. Check before starting it again."
_lock = threading.RLock()
_running: dict[Path, "Job"] = {}


@dataclass
class _Record:
    command: str
    started: float
    outcome: str = ""
    notes: str = ""
    failed: bool = False
    read: int = 0
    """The bytes of output that have been returned."""
    told: bool = False
    """Its end has been reported."""


class Job:
    def __init__(self, file: Path, record: _Record) -> None:
        self.id, self.record, self._file, self._log = file.stem, record, file, file.with_suffix(".log")
        self.command: Command | None = None
        self.ended: Future[str] = Future()
        """Gets the outcome, once that is on disk."""
        self.ended.set_running_or_notify_cancel()

    @classmethod
    def load(cls, file: Path) -> Self:
        """A job that is not running in this process."""
        job = cls(file, _Record(**json.loads(file.read_bytes())))
        if not job.record.outcome:
            job.record.outcome, job.record.failed = _LOST, True
        job.ended.set_result(job.record.outcome)
        return job

    def launch(self, config: ServerConfig, seconds: float, permit: Permit, run: str, preamble: str) -> None:
        self._log.write_bytes(b"")
        self._save()
        _running[self._file] = self
        self.command = Command(
            config, self.record.command, seconds, permit=permit, run=run, copy=self._log, preamble=preamble
        )
        self.command.outcome.add_done_callback(self._finish)

    def stop(self, why: str) -> None:
        if self.command:
            self.command.stop(why)

    def has_printed(self, text: str) -> bool:
        """Whether the end of its unread output holds the text, in any letter case."""
        start = max(self.record.read, self._log.stat().st_size - 2**18)
        return text.casefold() in self._render(start)[0].casefold()

    def report(self) -> tuple[str, bool]:
        """Its state and the output since the last report; and whether it has failed."""
        with _lock:
            record = self.record
            output, record.read = self._render(record.read)
            record.told = bool(record.outcome)
            self._save()
            state = f"has ended. {record.outcome}" if record.outcome else ""
            head = f"Job {self.id} {state or f'is running, for {time.time() - record.started:.0f} s so far.'}"
            parts = (head, output.rstrip() or "(no new output)", record.notes)
            return "\n".join(filter(None, parts)), record.failed

    def mention(self) -> str:
        """A line about its end, for a model that has not heard of it."""
        self.record.told = True
        self._save()
        return (
            f"[Job {self.id} ({' '.join(self.record.command.split())[:60]}) has ended. {self.record.outcome}]"
        )

    def _render(self, start: int) -> tuple[str, int]:
        terminal = Terminal(KEPT_CHARS)
        with self._log.open("rb") as file:
            file.seek(start)
            while chunk := file.read(2**20):
                terminal.feed(chunk)
            return terminal.excerpt().text(), file.tell()

    def _finish(self, done: Future[Outcome]) -> None:
        error = done.exception()
        outcome = Outcome("", f"It could not be run: {error}.") if error else done.result()
        with _lock:
            record = self.record
            record.outcome, record.failed = outcome.failure or "Exit code 0.", bool(outcome.failure)
            record.notes = "\n".join(outcome.notes)
            try:
                self._save()
            finally:
                del _running[self._file]
                self.ended.set_result(record.outcome)

    def _save(self) -> None:
        draft = self._file.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(self.record)))
        draft.replace(self._file)


class Jobs:
    """The jobs of one run in one working folder. Every method may touch the disk."""

    def __init__(self, config: ServerConfig, run: str) -> None:
        self._config, self._run, self._scratch = config, run, scratch.folder_for(config, run)
        self._folder = self._scratch / "jobs"

    def start(
        self, command: str, seconds: float | None, permit: Permit, name: str | None = None, preamble: str = ""
    ) -> Job:
        """Returns once the process has started."""
        with _lock:
            if len(self.running()) >= MAX_RUNNING:
                raise Refused(f"{MAX_RUNNING} jobs are running, which is the limit. Stop one first.")
            scratch.prepare(self._scratch)
            self._folder.mkdir(exist_ok=True)
            file = self._folder / f"{name or f'j{len(self._files()) + 1}'}.json"
            if file in _running:
                return _running[file]
            job = Job(file, _Record(command, time.time()))
            job.launch(self._config, seconds or math.inf, permit, self._run, preamble)
        if job.command:
            job.command.launched.wait()
        return job

    def find(self, name: str) -> Job:
        wanted = re.sub(r"\A(?:job|j)?[\s_-]*", "j", name.strip().lower())
        with _lock:
            files = {file.stem: file for file in self._files()}
            if wanted not in files:
                known = f"The jobs are {', '.join(files)}." if files else "Jobs end with their run."
                raise Refused(f"There is no job '{name[:40]}' here. {known}")
            return _running.get(files[wanted]) or Job.load(files[wanted])

    def running(self) -> list[Job]:
        return [job for file, job in list(_running.items()) if file.parent == self._folder]

    def news(self) -> list[str]:
        """A line for each job whose end has not been reported yet."""
        with _lock:
            ended = (Job.load(file) for file in self._files() if file not in _running)
            return [job.mention() for job in ended if not job.record.told]

    def close(self, why: str, *, erase: bool) -> None:
        """Stop every job and wait for it. With `erase`, also delete the commands' /tmp and caches."""
        jobs = self.running()
        for job in jobs:
            job.stop(why)
        for job in jobs:
            job.ended.result()
        namespaces.release(self._scratch)
        if erase:
            scratch.erase(self._scratch)

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))
