"""What a step's worktree and merge cost, against the bare git commands that do the same.

    python -m benchmarks.worktrees [--files 5000 50000] [--rounds 5]

Both sides make two worktrees, write one file in each, commit, merge them in turn and remove the worktrees.
Podium's side is a whole run of a flow of two such steps, with default settings, in an open session.
"""

import argparse
import asyncio
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

from benchmarks import MISSED
from tests.support.harness import ScratchWorkspace, Team
from tests.support.repository import Repository, run_flow

TARGET = 1.5
STEPS = ("left", "right")


async def bare(repo: Repository, number: int) -> None:
    async def git(*arguments: object, folder: Path | None = None) -> None:
        await asyncio.to_thread(repo.git, *arguments, folder=folder)

    scratch, queue = repo.top.parent, asyncio.Lock()

    async def step(name: str) -> None:
        folder = scratch / name
        async with queue:
            await git("worktree", "add", "--quiet", "--no-checkout", "-b", f"{name}{number}", folder, "main")
        await git("reset", "--quiet", "--hard", folder=folder)
        (folder / f"{name}{number}.txt").write_text(name)
        await git("add", "--all", folder=folder)
        await git("commit", "--quiet", "--message", name, folder=folder)
        async with queue:
            await git("merge", "--quiet", "--no-edit", f"{name}{number}", folder=scratch / "target")
        await git("worktree", "remove", "--force", folder)

    await asyncio.gather(*map(step, STEPS))


async def podium(team: Team) -> None:
    steps = (
        {"step": name, "tool": "files__write", "arguments": {"path": f"{name}.txt", "content": name}}
        for name in STEPS
    )
    shown = await run_flow(team, *steps)
    if sum(len(task["commits"]) for task in shown["tasks"]) != len(STEPS):
        sys.exit(f"The run is {shown['status']}: {shown['interrupted'] or shown['answer']}")


async def timed(work: Awaitable[None]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU in this process and its children."""

    def cpu() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, spent = time.perf_counter(), cpu()
    await work
    return time.perf_counter() - began, cpu() - spent


async def compare(files: int, rounds: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        place = ScratchWorkspace(Path(scratch))
        sources = {f"pkg{n // 50}/module{n}.py": f"VALUE = {n}\n" * 40 for n in range(files)}
        repo = Repository(place)
        repo.git("config", "--global", "gc.auto", "0")
        repo.init(sources | {".gitignore": "flow.json\n"}).git("gc", "--quiet")
        repo.git("worktree", "add", "--quiet", "-b", "target", repo.top.parent / "target")
        async with place.driver() as driver:
            team = Team(place, driver)
            taken = [(await timed(bare(repo, n)), await timed(podium(team))) for n in range(rounds)]
    ratios = []
    for index, clock in enumerate(("time", "CPU")):
        git, own = (statistics.median(each[side][index] for each in taken) for side in (0, 1))
        ratios.append(own / git)
        print(f"{files:,} files, {clock}: git {git:.2f} s, Podium {own:.2f} s: {own / git:.2f}x", flush=True)
    return ratios[0]


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    worst = max([await compare(files, options.rounds) for files in options.files])
    print(f"The target is {TARGET}x: {'met' if worst <= TARGET else 'missed'}.")
    return MISSED if worst > TARGET else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
