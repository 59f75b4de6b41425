"""`inbox` with 10,000 stored runs beside 100, and `stats` for a week beside `runs`, each a cold process.

    python -m benchmarks.many_runs [--runs 10000] [--repeats 9]

Every stored run is a copy of one real run, and all of them fall within the week. Three runs wait.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.endpoint import Endpoint, call
from tests.support.harness import ScratchWorkspace

FEW = 100


def workspace(folder: Path, count: int) -> ScratchWorkspace:
    place = ScratchWorkspace(folder)
    write = call("files__write", path="a.txt", content="a")
    with Endpoint([call("files__list"), "Done.", write, write, write]) as endpoint:
        for code in (0, 3, 3, 3):
            place.podium("run", "Go", code=code, env=endpoint.env())
    with closing(sqlite3.connect(place.home / "journal.db")) as db, db:
        db.execute("CREATE TEMP TABLE copy AS SELECT * FROM runs WHERE status = 'completed'")
        [(original,)] = db.execute("SELECT id FROM copy")
        for number in range(count - 4):
            name = f"copy{number:06}"
            db.execute("UPDATE copy SET id = ?, started = started - 30, updated = updated - 30", (name,))
            db.execute("INSERT INTO runs SELECT * FROM copy")
            db.execute(
                "INSERT INTO events SELECT ?, seq, body, crc FROM events WHERE run = ?", (name, original)
            )
    return place


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        few, many = workspace(Path(scratch, "few"), FEW), workspace(Path(scratch, "many"), options.runs)
        cases = [(few, "inbox"), (many, "inbox"), (many, "runs"), (many, "stats --since 7d")]
        seconds: list[list[float]] = [[] for _ in cases]
        for _ in range(options.repeats):
            for times, (place, command) in zip(seconds, cases, strict=True):
                began = time.perf_counter()
                place.podium(*command.split())
                times.append(time.perf_counter() - began)
    small, large, runs, stats = map(statistics.median, seconds)
    print(
        f"inbox: {large:.3f} s with {options.runs:,} runs, {small:.3f} with {FEW}: {large / small:.2f} times"
    )
    print(f"stats: {stats:.3f} s, runs: {runs:.3f} s: {stats / runs:.2f} times")


if __name__ == "__main__":
    main()
