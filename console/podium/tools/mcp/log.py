"""One server's log: its stderr, stray stdout and Podium's notes. Bounded, owner-only and redacted."""

import contextlib
import os
from collections import deque

from podium.core.errors import PodiumError
from podium.core.text import inert
from podium.storage.paths import Paths
from podium.tools.mcp.names import safe_name
from podium.tools.mcp.redaction import Redactor

MAX_BYTES = 512 * 1024
_KEPT_LINES = 200
_LINE_WIDTH = 500


class ServerLog:
    def __init__(self, paths: Paths, server: str, redactor: Redactor) -> None:
        self._paths = paths
        self._file = f"{safe_name('mcp', server)}.log"
        self.redact = redactor.text
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)

    def write(self, text: str) -> None:
        """Adds whole lines. Redaction comes before cutting, which could leave half a secret."""
        safe = self.redact(inert(text.replace("\r", "\n")))
        lines = [line.rstrip()[:_LINE_WIDTH] for line in safe.split("\n") if line.strip()][-_KEPT_LINES:]
        self.lines.extend(lines)
        # A full disk must not take the server down with it; the lines are still in memory.
        with contextlib.suppress(OSError, PodiumError):
            if lines:
                self._append(lines)

    def _append(self, lines: list[str]) -> None:
        path = self._paths.folder("logs") / self._file
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            data = "".join(f"{line}\n" for line in lines).encode()
            if file.tell() + len(data) > MAX_BYTES:
                file.truncate(0)
                data = "".join(f"{line}\n" for line in self.lines).encode()
            file.write(data)
