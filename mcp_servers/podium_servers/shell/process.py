"""Runs one shell command, and kills every process that it leaves behind."""

import atexit
import codecs
import contextlib
import os
import re
import selectors
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.shared.process_ledger import Ledger, kill_group
from podium_servers.shell import advice, guarding, layout, sandbox, scratch
from podium_servers.shell.layout import Permit
from podium_servers.shell.terminal import Excerpt, Terminal

KEPT_CHARS = 50_000
"""Characters kept from the start of the output, and again from its end."""
WHOLE_KEPT_CHARS = 490_000
"""The same, when a program is to read the output."""
MAX_OUTPUT_BYTES = 256 * 2**20
_POLL_SECONDS = 0.05
_running: set["Command"] = set()


@dataclass(frozen=True)
class Outcome:
    output: str
    failure: str | None
    stdout: str | None = None
    """Standard output alone, if `whole` was set."""
    cut: str = ""
    notes: tuple[str, ...] = ()
    """What Podium has to say about it, such as that the sandbox caused the failure."""
    timed_out: bool = False


class Command:
    """Runs in a thread of its own: cleaning up must outlast a cancelled task or a closed loop, and
    Linux ties --die-with-parent to the thread that started the sandbox."""

    def __init__(
        self,
        config: ServerConfig,
        text: str,
        timeout: float,
        *,
        whole: bool = False,
        permit: Permit | None = None,
        run: str = "",
        copy: Path | None = None,
        stdin: str = "",
        preamble: str = "",
    ) -> None:
        """Commands of the same `run` share a sandbox. `copy` is a file that gets the output as it comes.

        `preamble` runs first in the same shell. What it prints is dropped, and its failure stops nothing.
        """
        self._config, self._text, self._timeout, self._copy = config, text, timeout, copy
        self._stdin, self._preamble = stdin, preamble
        self._permit, self._folder = permit or Permit(), scratch.folder_for(config, run)
        self._stop, self._why_stopped = threading.Event(), ""
        self._terminal, self._size = Terminal(WHOLE_KEPT_CHARS if whole else KEPT_CHARS), 0
        # One pipe keeps the exact order of the two streams, so they are parted only for a program.
        self._stdout = Excerpt(WHOLE_KEPT_CHARS) if whole else None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._layout: layout.Layout | None = None
        self._moved: list[str] = []
        self._timed_out = False
        self.latest = ""
        """The last lines of the output so far."""
        self.launched = threading.Event()
        """Set once the process has started, or never will."""
        self.outcome: Future[Outcome] = Future()
        # A running future cannot be cancelled by one of those who wait for it.
        self.outcome.set_running_or_notify_cancel()
        _running.add(self)
        threading.Thread(target=self._main, name="podium-shell", daemon=True).start()

    def stop(self, why: str = "Killed: the call was cancelled.") -> None:
        self._why_stopped = self._why_stopped or why
        self._stop.set()

    def _main(self) -> None:
        try:
            try:
                failure = self._confine()
            except OSError as error:
                failure = f"The command could not be run: {error}."
            self.outcome.set_result(self._conclude(failure))
        except Exception as error:
            self.outcome.set_exception(error)
        finally:
            _running.discard(self)
            self.launched.set()

    def _conclude(self, failure: str | None) -> Outcome:
        self._terminal.feed(b"", final=True)
        shown, notes = self._terminal.excerpt(), list(self._moved)
        # After a pipe or a semicolon, the exit code may not be that of the part that failed.
        if self._layout and (failure or re.search(r"[|;\n]", self._text)):
            notes += advice.explain(self._config, self._permit, self._layout, shown.text())
        notes += advice.surprises(self._layout, self._text)
        if self._moved:
            failure = failure or "The command ran, but only the user may create or change protected paths."
            notes.append('[Sandbox: with the user\'s approval, that can be done with access: ["host"].]')
        stdout = self._stdout.text() + self._decoder.decode(b"", final=True) if self._stdout else None
        cut = shown.cut or (self._stdout.cut if self._stdout else "")
        return Outcome(shown.text(), failure, stdout, cut, tuple(notes), self._timed_out)

    def _confine(self) -> str | None:
        config, permit = self._config, self._permit
        argv = [shutil.which("bash") or "/bin/sh", "-c", self._text]
        if self._preamble:
            # As an argument, it leaves the command's own line numbers and quoting alone.
            argv[2:] = [
                f'eval "$1" </dev/null >/dev/null 2>&1; set --; {self._text}',
                argv[0],
                self._preamble,
            ]
        if "host" in permit.access or not sandbox.confines(config):
            return self._run(argv)
        scratch.prepare(self._folder)
        self._layout = paths = layout.plan(config, permit)
        with (
            guarding.guarded(config, permit, paths, self._moved),
            sandbox.wrap(config, argv, permit, paths, self._folder) as wrapped,
        ):
            return self._run(wrapped)

    @contextlib.contextmanager
    def _input(self) -> Iterator[int]:
        """The command's stdin. A file, unlike a pipe, never blocks on a command that does not read it."""
        if not self._stdin:
            yield subprocess.DEVNULL
            return
        with tempfile.TemporaryFile() as file:
            file.write(self._stdin.encode(errors="replace"))
            file.seek(0)
            yield file.fileno()

    def _run(self, argv: list[str]) -> str | None:
        if self._stop.is_set():
            return "Cancelled before it started."
        ledger = Ledger(self._config.ledger) if self._config.ledger else None
        with (
            self._input() as stdin,
            subprocess.Popen(
                argv,
                cwd=self._config.root,
                env=dict(self._config.env),
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if self._stdout else subprocess.STDOUT,
                start_new_session=True,
            ) as process,
        ):
            pipes = [pipe.fileno() for pipe in (process.stdout, process.stderr) if pipe]
            for pipe in pipes:
                os.set_blocking(pipe, False)
            try:
                if ledger:
                    ledger.add(process.pid, f"shell: {self._text}")
                self.launched.set()
                killed = self._follow(process, pipes)
                if killed and self._layout and sandbox.backend() == "srt":
                    # Killed outright, srt would leave its placeholder files in the workspace.
                    process.terminate()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(3)
            finally:
                if kill_group(process.pid) and ledger:
                    ledger.remove(process.pid)
            # One read empties a pipe. Waiting for its end could hang on a child that left the group.
            for pipe in pipes:
                with contextlib.suppress(BlockingIOError):
                    self._read(pipe, stdout=pipe == pipes[0])
        code = process.returncode
        return killed or (
            f"Killed by signal {-code}." if code < 0 else f"Exit code {code}." if code else None
        )

    def _read(self, pipe: int, *, stdout: bool) -> bool:
        chunk = os.read(pipe, 2**20)
        self._size += len(chunk)
        self._terminal.feed(chunk)
        self.latest = self._terminal.latest()
        if stdout and self._stdout:
            self._stdout.add(self._decoder.decode(chunk))
        if self._copy:
            with self._copy.open("ab") as file:
                file.write(chunk)
        return bool(chunk)

    def _follow(self, process: subprocess.Popen[bytes], pipes: list[int]) -> str | None:
        """Gathers output until the command exits, or returns why it must be killed."""
        deadline = time.monotonic() + self._timeout
        with selectors.DefaultSelector() as selector:
            for pipe in pipes:
                selector.register(pipe, selectors.EVENT_READ)
            while process.poll() is None:
                if self._stop.is_set():
                    return self._why_stopped
                if time.monotonic() > deadline:
                    self._timed_out = True
                    return f"Killed: timed out after {self._timeout:g} s."
                if self._size > MAX_OUTPUT_BYTES:
                    return f"Killed: it printed over {MAX_OUTPUT_BYTES >> 20} MiB. Send the output to a file."
                if not selector.get_map():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
                    continue
                for pipe in sorted((key.fd for key, _ in selector.select(_POLL_SECONDS)), key=pipes.index):
                    if not self._read(pipe, stdout=pipe == pipes[0]):
                        selector.unregister(pipe)
        return None


@atexit.register
def stop_all() -> None:
    """Kills every running command and waits until they are gone."""
    commands = list(_running)
    for command in commands:
        command.stop("Stopped, as Podium closed.")
    wait([command.outcome for command in commands], timeout=10)
