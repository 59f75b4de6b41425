"""Key to paint in a real pseudo-terminal: an empty console, then 8 agents streaming over 10,000 entries.

    python -m benchmarks.console [--entries 10000] [--keys 300] [--rounds 3]

The typist has a process of its own, so that it never waits for the endpoint's threads.
"""

import argparse
import asyncio
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.terminal import Terminal
from podium.core.events import Notice
from tests.support.endpoint import Endpoint, Reply, Seen, call, say
from tests.support.harness import PODIUM, ScratchWorkspace, Team

AGENTS = 8
STEPS = [{"step": f"part{n}", "agent": "writer", "task": "Write at length."} for n in range(AGENTS)]


def script(seen: Seen) -> Reply:
    if seen.user.endswith("Spread"):
        return call("plan", steps=STEPS)
    if "at length" in seen.user:
        return say("".join(f"streaming word {n} of many.\n" for n in range(4000)), chunk=4, pause=0.02)
    return say("Ready.")


def keys(terminal: Terminal, count: int) -> list[float]:
    """Milliseconds from each key until it is painted, at a fast typist's uneven pace."""
    chance, times = random.Random(1), []
    for number in range(count):
        letter, began = chr(0x410 + number % 30), time.perf_counter()
        terminal.type(letter)
        terminal.await_text(letter)
        times.append((time.perf_counter() - began) * 1000)
        if number % 30 == 29:
            terminal.type("\x15")
            terminal.watch(0.3)
        terminal.watch(chance.uniform(0.03, 0.07))
    return times


async def long_run(place: ScratchWorkspace, entries: int) -> None:
    async with place.driver() as driver:
        team = Team(place, driver)
        await team.ask("Begin")
        await team.run.log.append(*(Notice(text=f"Entry {n} of a long day's work.") for n in range(entries)))
        await team.run.close()


def idle_and_busy(env: dict[str, str], options: argparse.Namespace) -> tuple[list[float], list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        place = ScratchWorkspace(Path(folder))
        place.env |= env
        with Terminal(PODIUM, place.root, place.env) as terminal:
            terminal.await_text("researcher")
            terminal.watch(4)
            idle = keys(terminal, options.keys)
        asyncio.run(long_run(place, options.entries))
        with Terminal([*PODIUM, "resume", "last", "--console", "--yes"], place.root, place.env) as terminal:
            terminal.await_text(f"Entry {options.entries - 1}")
            terminal.type("Spread\r")
            terminal.await_text("streaming word 20")
            return idle, keys(terminal, options.keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--keys", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with Endpoint(script) as endpoint, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rounds = [pool.submit(idle_and_busy, endpoint.env(), options).result() for _ in range(options.rounds)]
    worst = []
    for name, taken in zip(("idle", "busy"), zip(*rounds, strict=True), strict=True):
        times = [each for one in taken for each in one]
        worst.append(statistics.quantiles(times, n=100)[98])
        print(f"Key to paint, {name}: median {statistics.median(times):.1f} ms, p99 {worst[-1]:.1f} ms")
    print(f"Ratio of the p99s: {worst[1] / worst[0]:.2f}, target 2")


if __name__ == "__main__":
    main()
