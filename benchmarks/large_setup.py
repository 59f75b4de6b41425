"""Launch with 200 agents, 400 skills and 100 commands installed, against launch with none.

    python -m benchmarks.large_setup [--agents 200] [--skills 400] [--commands 100] [--rounds 9]

Each launch is a new process, with the default embedder. A first round fills the caches and is not counted.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.peers import ANSWER, Cost, Program, measure, podium, report
from benchmarks.terminal import Terminal
from tests.support import large_setup
from tests.support.endpoint import Endpoint, say

TARGET = 1.2


def ready(program: Program) -> Cost:
    """Until the console shows the team, which it does once the workspace is loaded."""
    with Terminal(program.console, program.place.root, program.prepare()) as terminal:
        terminal.await_text("researcher")
        seconds = time.perf_counter() - terminal.began
        return Cost(seconds, sum(sum(process.cpu_times()[:4]) for process in terminal.tree()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--cold", action="store_true", help="leave out the round that fills the caches")
    for name, count in (("--agents", 200), ("--skills", 400), ("--commands", 100)):
        parser.add_argument(name, type=int, default=count)
    sizes = vars(parser.parse_args())
    rounds, cold = sizes.pop("rounds"), sizes.pop("cold")
    with tempfile.TemporaryDirectory() as scratch, Endpoint(lambda _: say(ANSWER)) as endpoint:
        programs = {name: podium(Path(scratch, name), endpoint, memories=0) for name in ("large", "bare")}
        large_setup.install(programs["large"].place, **sizes)
        launches = {
            "To typing": Program.launch,
            "To a loaded workspace": ready,
            "Headless answer": Program.answer,
        }
        for title, launch in launches.items():
            measures = {name: partial(launch, program) for name, program in programs.items()}
            costs = measure(rounds, measures, cold=cold)
            report(title, costs, "large", "bare", target=TARGET)
        large, bare = (request.size for request in endpoint.requests[-2:])
        print(f"First request: large {large:,} bytes, bare {bare:,} (target 12,000)")


if __name__ == "__main__":
    main()
