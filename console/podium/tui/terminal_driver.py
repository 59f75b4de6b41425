"""Textual's terminal driver, made to survive a terminal that has closed.

Textual's writer thread dies at the first failed write, and the app then blocks for ever on its full queue.
"""

import os
import signal
import threading
from typing import IO, Any, cast

from textual.drivers.linux_driver import LinuxDriver

_CHECK_SECONDS = 1.0


class _Output:
    """A stream whose writes are dropped once they fail."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.fileno = stream.fileno

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
        except OSError:
            self._discard()

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            self._discard()

    def _discard(self) -> None:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), self.fileno())


class TerminalDriver(LinuxDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._file = cast(Any, _Output(cast(IO[str], self._file)))
        self._closed = threading.Event()
        if self.input_tty:
            threading.Thread(target=self._watch, name="terminal-watch", daemon=True).start()

    def _watch(self) -> None:
        """Raise SIGHUP when the terminal closes, since the system sends it only to some processes."""
        while not self._closed.wait(_CHECK_SECONDS):
            if not os.isatty(self.fileno):
                os.kill(os.getpid(), signal.SIGHUP)
                return

    def close(self) -> None:
        # A signal that came while the process exits would replace its exit code.
        self._closed.set()
        super().close()
