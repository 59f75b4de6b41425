"""50 parallel steps against their critical path; then ten times the steps, turns and output.

    python -m benchmarks.scale [--size 1.0] [--rounds 3]

Each case runs in a process of its own, after a first run there has loaded everything.
"""

import argparse
import asyncio
import math
import multiprocessing
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from podium.cli.process_tuning import tune_process
from podium.core import commands
from podium.core.events import Turn
from tests.support.endpoint import Endpoint, call, say
from tests.support.endpoint_script import Reply, Seen
from tests.support.harness import ScratchWorkspace, Team

GROWN = {
    "steps": ("Steps in a flow", 40),
    "loop": ("Turns in a task, each with a tool call", 20),
    "turn": ("Turns in a conversation", 30),
    "reply": ("Characters in a reply", 50_000),
    "output": ("Bytes from a command", 5_000_000),
}


class Cost(NamedTuple):
    seconds: float
    journal: float
    peak: float


class Instant(Endpoint):
    """Checks and keeps nothing: for a long history, that takes longer than Podium takes to write it."""

    def read(self, seen: Seen) -> None:
        seen.model, seen.stream, seen.messages = (seen.body[key] for key in ("model", "stream", "messages"))


def script(seen: Seen) -> Reply:
    word = seen.user.split()[0]
    if word == "turn":
        return say("A short answer. " * 20)
    if word == "reply":
        return say("Some words.\n" * (int(seen.user.split()[1]) // 12), chunk=40)
    if word == "loop" and len(seen.results) < int(seen.user.split()[1]):
        return call("files__read", path=f"notes/{len(seen.results)}.txt")
    delay = 1.0 if word == "slow" else 0.0
    return (
        say("Done.", delay=delay) if seen.results else call("files__read", path="note.txt").using(delay=delay)
    )


async def case(team: Team, kind: str, size: int) -> None:
    if kind == "parallel":
        shown = await team.flow(
            *({"step": f"s{n}", "agent": "coder", "task": f"slow {n}"} for n in range(size))
        )
    elif kind == "steps":
        steps = [
            {"step": f"s{n}", "agent": "coder", "task": f"quick {n}", "needs": [f"s{n - 5}"] * (n >= 5)}
            for n in range(size)
        ]
        shown = await team.flow(*steps)
    elif kind == "output":
        command = f"head -c {size} /dev/urandom | base64"
        shown = await team.flow(
            {"step": "print", "tool": "shell__run", "arguments": {"command": command}}, yes=True
        )
    elif kind in ("loop", "reply"):
        shown = await team.ask(f"{kind} {size}")
    else:
        shown = await team.ask("turn 0")
        for number in range(1, size):
            await team.run.submit(commands.Say(turn=Turn(text=f"turn {number}")))
            await team.run.settled()
        shown = await team.settled()
    if shown["status"] != "completed":
        raise SystemExit(f"The {kind} case is {shown['status']}: {shown['interrupted'] or shown['answer']}")


def peak_memory() -> float:
    """In MiB. `getrusage` would start from the parent's peak."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


async def measured(env: dict[str, str], kind: str, size: int) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        place = ScratchWorkspace(Path(scratch))
        del place.env["PODIUM_EMBEDDER"]
        place.env |= env
        place.write("note.txt", "plum")
        for number in range(size if kind == "loop" else 0):
            place.write(f"notes/{number}.txt", f"Note {number}.")
        place.configure("[limits]\nparallel = 50\ncalls = 100000\nturns = 1000\n")
        async with place.driver() as driver:
            team = Team(place, driver)
            for _ in range(2):
                await case(team, "steps", 1)
            await case(team, "output", 1)
            await driver.runtime.memory.catch_up()
            began = time.perf_counter()
            await case(team, kind, size)
            seconds = time.perf_counter() - began
            rows, blobs = await driver.journal.read(team.run.id), await driver.journal.blobs(team.run.id)
    stored = sum(len(line.encode()) for _, line in rows) + sum(map(len, blobs.values()))
    return Cost(seconds, stored / 1024, peak_memory())


def in_process(env: dict[str, str], kind: str, size: int) -> Cost:
    tune_process()
    return asyncio.run(measured(env, kind, size))


def medians(env: dict[str, str], rounds: int, kind: str, *sizes: int) -> list[Cost]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        taken = [[pool.submit(in_process, env, kind, size).result() for size in sizes] for _ in range(rounds)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*taken, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--checked", action="store_true", help="the endpoint checks every request's history")
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the size of every case")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--embedder", help="in place of the default one; `none` is keyword search")
    options = parser.parse_args()
    steps = math.ceil(50 * options.size)
    with (Endpoint if options.checked else Instant)(script) as endpoint:
        env = endpoint.env() | ({"PODIUM_EMBEDDER": options.embedder} if options.embedder else {})
        (wide,) = medians(env, options.rounds, "parallel", steps)
        print(
            f"{steps} parallel steps: {wide.seconds:.2f} s, "
            f"{wide.seconds / 2:.2f} of the critical path (target 1.5)",
            flush=True,
        )
        for kind, (title, usual) in GROWN.items():
            size = math.ceil(usual * options.size)
            one, ten = medians(env, options.rounds, kind, size, 10 * size)
            endpoint.requests.clear()
            print(
                f"{title}, {size:,} to {10 * size:,}: time {one.seconds:.2f} to {ten.seconds:.2f} s "
                f"({ten.seconds / one.seconds:.1f}x), journal {one.journal:,.0f} to {ten.journal:,.0f} KiB "
                f"({ten.journal / one.journal:.1f}x), "
                f"peak memory {one.peak:.0f} to {ten.peak:.0f} MiB (target 11x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
