"""Runs one shell command, and kills every process that it leaves behind."""

import atexit
import contextlib
import os
import selectors
import shutil
import subprocess
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds
from podium_servers.shared.process_ledger import Ledger, kill_group
from podium_servers.shell import config_guard, sandbox

KEPT_BYTES = 50_000
"""Bytes kept from the start of the output, and again from its end."""
WHOLE_KEPT_BYTES = 490_000
"""The same, when a program is to read the output."""
MAX_OUTPUT_BYTES = 256 * 2**20
_POLL_SECONDS = 0.05
_running: set["Command"] = set()
_surveying = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    output: str
    failure: str | None
    stdout: str | None = None
    """Standard output alone, if `whole` was set."""
    cut: str = ""


class _Output:
    def __init__(self, kept: int) -> None:
        self.head, self.tail, self.size, self._kept = b"", b"", 0, kept

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self._kept - len(self.head)
        self.head += chunk[:room]
        self.tail = (self.tail + chunk[room:])[-self._kept :]

    @property
    def cut(self) -> str:
        lost = self.size - len(self.head) - len(self.tail)
        return f"[{lost:,} bytes of output left out]" if lost else ""

    def text(self) -> str:
        gap = f"\n{self.cut}\n" if self.cut else ""
        return (self.head + gap.encode() + self.tail).decode(errors="replace")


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
        rules: sandbox.PathRules = sandbox.NO_RULES,
    ) -> None:
        self._rules = rules
        self._config, self._text, self._timeout = config, text, timeout
        self._stop, self._output = threading.Event(), _Output(WHOLE_KEPT_BYTES if whole else KEPT_BYTES)
        # One pipe keeps the exact order of the two streams, so they are parted only for a program.
        self._stdout = _Output(WHOLE_KEPT_BYTES) if whole else None
        self._guarded: list[config_guard.GuardedPath] = []
        self.outcome: Future[Outcome] = Future()
        # A running future cannot be cancelled by one of those who wait for it.
        self.outcome.set_running_or_notify_cancel()
        _running.add(self)
        threading.Thread(target=self._main, name="podium-shell", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _main(self) -> None:
        try:
            failure = self._confine()
            stdout = self._stdout.text() if self._stdout else None
            self.outcome.set_result(Outcome(self._output.text(), failure, stdout, self._output.cut))
        except OSError as error:
            self.outcome.set_result(Outcome(self._output.text(), f"The command could not be run: {error}."))
        except Exception as error:
            self.outcome.set_exception(error)
        finally:
            _running.discard(self)

    def _confine(self) -> str | None:
        config = self._config
        argv = [shutil.which("bash") or "/bin/sh", "-c", self._text]
        if not (config.sandbox and sandbox.available()):
            return self._run(argv)
        bounds = Bounds(config)
        named = [bounds.root / path for path in (Path(".git"), *config.protected)]
        with _surveying:
            # What a command that is still running has put there must not pass for the user's.
            earlier = [
                entry for other in list(_running) if other._config == config for entry in other._guarded
            ]
            found = [*config_guard.survey(bounds.roots, [*named, *bounds.protected]), *earlier]
            self._guarded = guarded = sorted({entry.path: entry for entry in found}.values())
        quarantine = str(config.ledger / "set-aside") if config.ledger else None
        with config_guard.watched(guarded, quarantine) if guarded else contextlib.nullcontext():
            try:
                failure = self._run(sandbox.wrap(config, argv, self._rules))
            finally:
                moved = config_guard.restore(guarded, quarantine)
        if not moved:
            return failure
        self._output.add("\n".join(["", *moved]).encode(errors="replace"))
        return failure or "The command ran, but only the user may create or change protected paths."

    def _run(self, argv: list[str]) -> str | None:
        if self._stop.is_set():
            return "Cancelled before it started."
        ledger = Ledger(self._config.ledger) if self._config.ledger else None
        with subprocess.Popen(
            argv,
            cwd=self._config.root,
            env=dict(self._config.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if self._stdout else subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            pipes = [pipe.fileno() for pipe in (process.stdout, process.stderr) if pipe]
            for pipe in pipes:
                os.set_blocking(pipe, False)
            try:
                if ledger:
                    ledger.add(process.pid, f"shell: {self._text}")
                killed = self._follow(process, pipes)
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
        self._output.add(chunk)
        if stdout and self._stdout:
            self._stdout.add(chunk)
        return bool(chunk)

    def _follow(self, process: subprocess.Popen[bytes], pipes: list[int]) -> str | None:
        """Gathers output until the command exits, or returns why it must be killed."""
        deadline = time.monotonic() + self._timeout
        with selectors.DefaultSelector() as selector:
            for pipe in pipes:
                selector.register(pipe, selectors.EVENT_READ)
            while process.poll() is None:
                if self._stop.is_set():
                    return "Killed: the call was cancelled."
                if time.monotonic() > deadline:
                    return f"Killed: timed out after {self._timeout:g} s."
                if self._output.size > MAX_OUTPUT_BYTES:
                    return f"Killed: it printed over {MAX_OUTPUT_BYTES >> 20} MiB. Send the output to a file."
                if not selector.get_map():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
                    continue
                for pipe in sorted((key.fd for key, _ in selector.select(_POLL_SECONDS)), key=pipes.index):
                    if not self._read(pipe, stdout=pipe == pipes[0]):
                        selector.unregister(pipe)
        return None


def configuration_disturbed() -> bool:
    """Whether a running command may have put something at a protected path, to be removed when it ends."""
    return any(entry.disturbed() for command in list(_running) for entry in command._guarded)


@atexit.register
def stop_all() -> None:
    """Kills every running command and waits until they are gone."""
    commands = list(_running)
    for command in commands:
        command.stop()
    wait([command.outcome for command in commands], timeout=10)
