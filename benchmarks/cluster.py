"""Cluster throughput with a slow scripted model: four workers against one, then 200 runs at once.

python -m benchmarks.cluster [--runs 24] [--slots 2] [--delay 8] [--crowd 200]
"""

import argparse
import asyncio
import os
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from benchmarks import MISSED
from podium.client import turn_input
from podium.core.state import State
from podium.drivers.base import Driver, RunOptions
from tests.support import cluster
from tests.support.endpoint import Endpoint, Reply, Seen, call, say
from tests.support.harness import ScratchWorkspace

TARGET = 3.2
NAMES = ("a", "b", "c", "d")


async def drive(driver: Driver, text: str, count: int) -> tuple[float, list[State]]:
    """Seconds from the first start to the last end."""
    opening = await turn_input.message(driver.runtime, text)

    async def one() -> State:
        run = await driver.start(opening, RunOptions())
        await run.settled()
        await run.close()
        return run.state

    began = time.monotonic()
    states = await asyncio.wait_for(asyncio.gather(*(one() for _ in range(count))), 1200)
    return time.monotonic() - began, states


def answered(states: list[State]) -> int:
    return sum(state.answer == "Done." for state in states)


async def measure(place: ScratchWorkspace, workers: cluster.Workers, options: argparse.Namespace) -> int:
    together = threading.Barrier(options.crowd, timeout=600)

    def script(seen: Seen) -> Reply:
        if "Slow" in seen.first_user:
            return say("Done.", delay=options.delay)
        if "Warm" in seen.first_user:
            return say("Done.", delay=1)
        if seen.results:
            return say("Done.")
        # No run gets its first reply until all have asked, so they really are at work at once.
        with suppress(threading.BrokenBarrierError):
            together.wait()
        return call("files__read", path="note.txt")

    async def hire(names: tuple[str, ...], slots: int) -> None:
        for name in names:
            workers.start(place, name, "--shared-workspace", "--slots", slots, "--heartbeat", 60, wait=False)
        await asyncio.to_thread(workers.ready, *names)

    with Endpoint(script) as endpoint:
        place.env |= endpoint.env()
        place.write("note.txt", "plum")
        async with place.driver() as driver:
            rates, whole = [], True
            for names in (NAMES[:1], NAMES[1:]):
                await hire(names, options.slots)
                await drive(driver, "Warm", 2 * options.slots * len(workers.processes))
                seconds, states = await drive(driver, "Slow", options.runs)
                rates.append(options.runs / seconds)
                whole &= answered(states) == options.runs
                shares = sorted(Counter(state.root.worker for state in states if state.root).values())
                print(
                    f"{len(workers.processes)} worker(s) x {options.slots} slots: {answered(states)} runs in "
                    f"{seconds:.1f} s, {rates[-1] * 60:.1f} a minute; runs by worker {shares}",
                    flush=True,
                )
            print(f"Four workers against one: {rates[1] / rates[0]:.2f}x (target {TARGET}x)", flush=True)

            for name in NAMES:
                await asyncio.to_thread(workers.end, name, signal.SIGTERM)
            await hire(NAMES, -(-options.crowd // len(NAMES)))
            before = len(endpoint.requests)
            seconds, states = await drive(driver, "Crowd", options.crowd)
            print(
                f"{answered(states)} of {options.crowd} runs completed in {seconds:.1f} s, "
                f"{'not ' * together.broken}all at work at once, with "
                f"{len(endpoint.requests) - before} model calls and "
                f"{sum(len(state.calls) for state in states)} tool calls"
            )
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[1]:.1f}")
    whole &= answered(states) == options.crowd and not together.broken
    return 1 if not whole else MISSED if rates[1] / rates[0] < TARGET else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=24)
    parser.add_argument("--slots", type=int, default=2)
    parser.add_argument("--delay", type=float, default=8, help="Seconds that the model takes.")
    parser.add_argument("--crowd", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        place = ScratchWorkspace(folder)
        with cluster.running(folder / "servers") as trial, cluster.Workers(folder) as workers:
            cluster.join(place, trial)
            code = asyncio.run(measure(place, workers, options))
    sys.exit(code)


if __name__ == "__main__":
    main()
