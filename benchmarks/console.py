"""The console in a real pseudo-terminal: launch to typing, idle CPU, and key to paint under load.

.venv/bin/python -m benchmarks.console
"""

import asyncio
import fcntl
import os
import pty
import random
import select
import statistics
import struct
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import psutil

from podium.core.events import Notice
from tests.support.endpoint import Endpoint, Reply, Seen, call, say
from tests.support.harness import PODIUM, Place, Team

ENTRIES, AGENTS, KEYS = 10_000, 8, 300
STEPS = [{"step": f"part{n}", "agent": "writer", "task": "Write at length."} for n in range(AGENTS)]


def script(seen: Seen) -> Reply:
    if seen.user.endswith("Spread"):
        return call("plan", steps=STEPS)
    if "at length" in seen.user:
        return say("".join(f"streaming word {n} of many.\n" for n in range(4000)), chunk=4, pause=0.02)
    return say("Ready.")


class Terminal:
    def __init__(self, place: Place, *arguments: str) -> None:
        self.fd, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", 48, 160, 0, 0))
        self.began = time.perf_counter()
        env = place.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.process = subprocess.Popen(
            [*PODIUM, *arguments], cwd=place.root, env=env, stdin=child, stdout=child, stderr=child
        )
        os.close(child)

    def read(self, seconds: float, until: str = "") -> None:
        seen, deadline = b"", time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self.fd], [], [], left)[0]:
                seen = seen[-200:] + os.read(self.fd, 1 << 16)
                if until and until.encode() in seen:
                    return
        if until:
            raise TimeoutError(f"'{until}' never appeared")

    def type(self, text: str) -> float:
        """Seconds until its last character is painted."""
        began = time.perf_counter()
        os.write(self.fd, text.encode())
        self.read(30, until=text[-1])
        return time.perf_counter() - began

    def keys(self) -> list[float]:
        chance, times = random.Random(1), []
        for number in range(KEYS):
            times.append(self.type(chr(0x410 + number % 30)) * 1000)
            if number % 30 == 29:
                os.write(self.fd, b"\x15")
                self.read(0.3)
            self.read(chance.uniform(0.03, 0.07))
        return times

    def close(self) -> None:
        self.process.terminate()
        try:
            self.read(20)
        except OSError:
            self.process.wait()
        os.close(self.fd)


async def long_run(place: Place) -> None:
    async with place.driver() as driver:
        team = Team(place, driver)
        await team.ask("Begin")
        await team.run.log.append(*(Notice(text=f"Entry {n} of a long day's work.") for n in range(ENTRIES)))
        await team.run.close()


def launch_to_typing(place: Place) -> float:
    terminal = Terminal(place)
    terminal.read(30, until="Conversation")
    terminal.type("Ж")
    took = time.perf_counter() - terminal.began
    terminal.close()
    return took


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Endpoint(script) as endpoint:
        place = Place(Path(folder))
        place.env |= endpoint.env()
        print(f"launch to typing   {statistics.median(launch_to_typing(place) for _ in range(5)):.2f} s")

        terminal = Terminal(place)
        terminal.read(30, until="researcher")
        terminal.read(4)
        process = psutil.Process(terminal.process.pid)
        process.cpu_percent()
        terminal.read(10)
        print(f"idle CPU           {process.cpu_percent():.1f}%")
        idle = terminal.keys()
        terminal.close()

        asyncio.run(long_run(place))
        terminal = Terminal(place, "resume", "last", "--console", "--yes")
        terminal.read(60, until=f"Entry {ENTRIES - 1}")
        os.write(terminal.fd, b"Spread\r")
        terminal.read(60, until="streaming word 20")
        busy = terminal.keys()
        terminal.close()

    worst = [statistics.quantiles(times, n=100)[98] for times in (idle, busy)]
    for name, times, p99 in zip(("idle", "busy"), (idle, busy), worst, strict=True):
        print(f"key to paint, {name} median {statistics.median(times):.1f} ms, p99 {p99:.1f} ms")
    print(f"p99 busy / idle    {worst[1] / worst[0]:.2f}")


if __name__ == "__main__":
    main()
