"""Starts the child process that opens Chroma, and sends it requests."""

import base64
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from podium.search.encoders import Matrix

DEADLINE = 120.0
# The child gets no provider key.
_PASSED = (
    "PATH HOME LANG LC_ALL TMPDIR SYSTEMROOT USERPROFILE PYTHONPATH PYTHONHOME LD_LIBRARY_PATH SSL_CERT_FILE "
    "SSL_CERT_DIR HTTP_PROXY HTTPS_PROXY NO_PROXY"
)


class ChromaError(Exception):
    """Chroma failed, crashed or fell silent."""


class Chroma:
    """One collection. Not for two threads at once."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        env = {key: value for key, value in os.environ.items() if key.upper() in _PASSED.split()}
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("chroma_process.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=env | {"OPENBLAS_NUM_THREADS": "1"},
            # Ctrl+C in the terminal must not cut a write short.
            start_new_session=True,
        )

    def open(self, url: str, token: str, *, wipe: bool) -> bool:
        return bool(self._call("open", self.name, url, token, wipe))

    def put(self, seqs: list[int], vectors: Matrix) -> None:
        self._call("put", seqs, base64.b64encode(vectors.tobytes()).decode())

    def delete(self, seqs: list[int]) -> None:
        self._call("delete", seqs)

    def count(self) -> int:
        return int(self._call("count"))

    def nearest(self, vector: Matrix, limit: int, deadline: float = DEADLINE) -> list[int]:
        return list(
            self._call("nearest", base64.b64encode(vector.tobytes()).decode(), limit, deadline=deadline)
        )

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        try:
            self._process.communicate(timeout=3)
        except (subprocess.TimeoutExpired, OSError, ValueError):
            self._process.kill()
            self._process.wait()

    def _call(self, method: str, *arguments: object, deadline: float = DEADLINE) -> Any:
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(deadline, self.kill)
        watchdog.daemon = True
        watchdog.start()
        reply = {"error": "it crashed or stopped answering"}
        with suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps([method, arguments]).encode() + b"\n")
            self._process.stdin.flush()
            reply = json.loads(self._process.stdout.readline())
        watchdog.cancel()
        if "error" in reply:
            raise ChromaError(reply["error"])
        return reply["result"]
