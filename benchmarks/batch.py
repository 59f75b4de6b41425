"""The time and memory of a batch beside one with a tenth of its rows, each a cold process.

    python -m benchmarks.batch [--rows 10000]

Each row is one call to the scripted model. The target is 11 times the time, in 1.5 times the memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.endpoint import Endpoint
from tests.support.harness import PODIUM, ScratchWorkspace


def measure(count: int) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak of resident memory in MiB."""
    with tempfile.TemporaryDirectory() as scratch, Endpoint(lambda seen: "Done.") as endpoint:
        place = ScratchWorkspace(Path(scratch))
        place.write("rows.csv", "id,text\n" + "".join(f"{n},Where is order {n}?\n" for n in range(count)))
        command = [*PODIUM, "batch", "rows.csv", "--prompt", "{{ input.text }}", "--out", "out.csv"]
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=place.root, env=place.env | endpoint.env())
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0 and place.read("out.csv").count(",completed,") == count
    return (
        seconds,
        used.ru_utime + used.ru_stime,
        used.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    rows = parser.parse_args().rows
    for name, few, many in zip(
        ("seconds", "CPU seconds", "MiB"), measure(rows // 10), measure(rows), strict=True
    ):
        print(f"{name}: {many:.1f} for {rows:,} rows, {few:.1f} for {rows // 10:,}: {many / few:.2f} times")


if __name__ == "__main__":
    main()
