"""50 parallel steps against their critical path, each time in a new `podium run` process.

    python -m benchmarks.fan_out [--steps 50] [--rounds 5]

Each step is a tool call between two model calls of 1 s.
Nothing is warmed up, and only `limits.parallel` is set.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import MISSED
from benchmarks.scale import Instant, script
from tests.support.harness import ScratchWorkspace

TARGET = 1.5
CRITICAL_PATH = 2.0


def measure(env: dict[str, str], count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        place = ScratchWorkspace(Path(scratch))
        del place.env["PODIUM_EMBEDDER"]
        place.env |= env
        place.write("note.txt", "plum")
        place.write("podium.toml", f"[limits]\nparallel = {count}\n")
        steps = [{"step": f"s{n}", "agent": "coder", "task": f"slow {n}"} for n in range(count)]
        flow = place.write("flow.json", {"steps": steps})
        began, spent = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        place.podium("run", "--flow", flow)
        whole, cpu = (
            time.perf_counter() - began,
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - spent,
        )
        first, *_, last = place.events()
    return {"Launch to exit": whole, "First event to last": last["time"] - first["time"], "CPU": cpu}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()
    with Instant(script) as endpoint:
        taken = [measure(endpoint.env(), options.steps) for _ in range(options.rounds)]
    medians = {name: statistics.median(each[name] for each in taken) for name in taken[0]}
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.2f} s, {seconds / CRITICAL_PATH:.2f} of the critical path")
    met = medians["Launch to exit"] <= TARGET * CRITICAL_PATH
    print(f"The target is {TARGET}: {'met' if met else 'missed'}.")
    return 0 if met else MISSED


if __name__ == "__main__":
    sys.exit(main())
