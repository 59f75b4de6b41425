"""A program in a pseudo-terminal, typed at and watched as a person would."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_PROBE = "¤"
"""No program draws it unasked, and it is no letter, so a message that starts with it keeps its language."""
_QUERIES = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[c": b"\x1b[?62c",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
}


class Terminal:
    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 48, 160, 0, 0))
        # Without the terminal's own echo, a character on screen was painted by the program.
        modes = termios.tcgetattr(slave)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            cwd=cwd,
            env={**env, "TERM": "xterm-256color"},
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self.output = bytearray()

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.tree():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
        os.close(self._master)

    def tree(self) -> list[psutil.Process]:
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def type(self, text: str) -> None:
        os.write(self._master, text.encode())

    def watch(self, seconds: float, until: str | None = None) -> bool:
        """Read for a while. True as soon as `until` is painted."""
        deadline, start = time.perf_counter() + seconds, len(self.output)
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self._master], [], [], left)[0]:
                try:
                    chunk = os.read(self._master, 1 << 16)
                except OSError:
                    raise RuntimeError(f"The program ended: {self.output[-2000:]!r}") from None
                self.output += chunk
                for query, answer in _QUERIES.items():
                    if query in chunk:
                        os.write(self._master, answer)
                if until and self.output.find(until.encode(), start) >= 0:
                    return True
        return False

    def await_text(self, text: str) -> None:
        if not self.watch(120, text):
            raise RuntimeError(f"'{text}' never showed: {self.output[-2000:]!r}")

    def seconds_to_typing(self) -> float:
        """From launch until a typed character shows."""
        for _ in range(3000):
            self.type(_PROBE)
            if self.watch(0.02, _PROBE):
                return time.perf_counter() - self.began
        raise RuntimeError(f"Typing never showed: {self.output[-2000:]!r}")

    def idle(self, settle: float, seconds: float) -> tuple[float, float]:
        """The whole process tree's resident MiB, and its CPU use in percent of one core."""
        self.watch(settle)
        before = sum(sum(process.cpu_times()[:4]) for process in self.tree())
        self.watch(seconds)
        after = sum(sum(process.cpu_times()[:4]) for process in self.tree())
        return sum(process.memory_info().rss for process in self.tree()) / 2**20, 100 * (
            after - before
        ) / seconds
