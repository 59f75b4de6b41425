"""The CPU that detached runs use while they wait for a person.

    python -m benchmarks.waiting [--runs N] [--seconds N]

It watches every background process of the workspace, from when the last run is known to wait.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.endpoint import Endpoint, call
from tests.support.harness import ScratchWorkspace
from tests.support.unattended import kill_all, processes


def measure(place: ScratchWorkspace, runs: int, seconds: float) -> None:
    for run in [place.podium("run", "--detach", "Write it").stdout.strip() for _ in range(runs)]:
        place.podium("wait", run, code=3)
    readings: dict[psutil.Process, list[float]] = {}
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        for process in processes(place):
            with suppress(psutil.Error):
                readings.setdefault(process, []).append(sum(process.cpu_times()[:2]))
        time.sleep(0.2)
    share = sum(each[-1] - each[0] for each in readings.values() if each) / elapsed
    print(f"{runs} waiting runs: {share:.2%} of a core (target 1%), {len(processes(place))} processes left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    asking = call("files__write", path="a.txt", content="a")
    with tempfile.TemporaryDirectory() as folder, Endpoint(lambda _: asking) as endpoint:
        place = ScratchWorkspace(Path(folder).resolve())
        place.env |= endpoint.env()
        try:
            measure(place, options.runs, options.seconds)
        finally:
            kill_all(place)


if __name__ == "__main__":
    main()
