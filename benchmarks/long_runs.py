"""Opening and seeking in a run of 100,000 events, and listing 10,000 runs, each beside the same at 100.

    python -m benchmarks.long_runs [--events N] [--runs N] [--rounds N] [--seeks N]

The sizes take turns within one process, and each figure is a median of CPU time.
"""

import argparse
import asyncio
import platform
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from podium.core.state import State
from podium.journal.base import Batch
from podium.journal.run_log import describe
from podium.journal.seeking import Seeker, fold_rows
from podium.journal.sqlite.journal import SqliteJournal
from podium.storage.paths import Paths
from podium.tui.history.launch import ReplayApp
from tests.support.story import DIAMOND, Story, step

SHORT = 100
SIZE = (160, 48)


def conversation(run: str, events: int) -> Story:
    """Turns that use a tool, with a four-step plan and an approval in every third."""
    story = Story(run)
    while story.state.seq < events:
        turn = f"t{len(story.state.turns) + 1}"
        story.say(f"Look into ticket {turn} and tell me what you find.")
        story.use(turn, "files__read", {"path": f"tickets/{turn}.md"}, "A line of the ticket.\n" * 12)
        if len(story.state.turns) % 3 == 1:
            story.plan(*DIAMOND).end("survey").ask("docs").end("code").end("code:check")
            story.approve("docs").end("docs").end("review")
        story.end(turn, "The ticket is **settled**: the handler now checks its input.")
    return story


def loop(run: str, events: int) -> Story:
    """One turn: a flow that goes round and round."""
    story = Story(run).flow(step("draft", next="judge", max_visits=events), step("judge", next="draft"))
    while story.state.seq < events:
        story.use("draft", "files__read", {"path": "draft.md"}, "A line of the draft.\n" * 12)
        story.end("draft").end("judge")
    return story


async def store(journal: SqliteJournal, story: Story, events: int) -> tuple[int, int]:
    """With the snapshots that a live run writes as it goes. Returns the bytes of events and of snapshots."""
    rows, state = story.rows[:events], State()
    snapshots = fold_rows(rows, state)
    await journal.create(Batch(rows, describe(state), story.blobs, snapshots=snapshots))
    return sum(len(line) for _, line in rows), sum(map(len, snapshots.values()))


async def timed(work: Awaitable[object]) -> float:
    began = time.process_time()
    await work
    return time.process_time() - began


async def compare(name: str, measure: Callable[[int], Awaitable[list[float]]], rounds: int) -> None:
    """`measure(0)` times the small case and `measure(1)` the large one. The first round only warms up."""
    taken: list[list[float]] = [[], []]
    for index in range(rounds + 1):
        for which in (0, 1):
            seconds = await measure(which)
            taken[which] += seconds if index else []
    small, large = (statistics.median(each) * 1000 for each in taken)
    print(f"| {name} | {small:.1f} ms | {large:.1f} ms | {large / small:.2f} |", flush=True)


async def replaying(
    journal: SqliteJournal, shape: Callable[[str, int], Story], given: argparse.Namespace
) -> str:
    name, sizes, dice = shape.__name__, (SHORT, given.events), random.Random(1)
    runs = [f"{name}-{size}" for size in sizes]
    for run, size in zip(runs, sizes, strict=True):
        stored, cached = await store(journal, shape(run, size), size)

    async def painted(app: ReplayApp) -> None:
        done = asyncio.Event()
        app.replay.call_after_refresh(done.set)
        await done.wait()

    async def ready(app: ReplayApp) -> None:
        while not ((graph := app.replay.panes.graph) and graph.text):
            await asyncio.sleep(0.002)
        await painted(app)

    async def opening(which: int) -> list[float]:
        began, app = time.process_time(), ReplayApp(journal, runs[which])
        async with app.run_test(size=SIZE):
            await ready(app)
            return [time.process_time() - began]

    async def seeking(which: int) -> list[float]:
        async def go() -> None:
            await app.replay.go(dice.randint(1, sizes[which]))
            await painted(app)

        app = ReplayApp(journal, runs[which])
        async with app.run_test(size=SIZE):
            await ready(app)
            return [await timed(go()) for _ in range(given.seeks)]

    async def state_alone(which: int) -> list[float]:
        return [
            await timed(Seeker(journal, runs[which]).seek(dice.randint(1, sizes[which])))
            for _ in range(2 * given.seeks)
        ]

    await compare(f"Open replay, to its paint ({name})", opening, 3 * given.rounds)
    await compare(f"Seek to a random event, to its paint ({name})", seeking, given.rounds)
    await compare(f"The state alone at a random event ({name})", state_alone, given.rounds)
    return f"Snapshots add {cached / stored:.0%} to the {stored / 1e6:.0f} MB of the {name}'s events."


async def listing(folder: Path, count: int) -> None:
    story = Story().say("Look into the ticket.").end("t1")
    info, journals = describe(story.state), []
    for size in (SHORT, count):
        home = folder / f"listing-{size}"
        journals.append(await SqliteJournal.open(Paths(folder, home, home, home)))
        for number in range(size):
            await journals[-1].create(Batch(story.rows, replace(info, id=f"{number:010x}", started=number)))

    for name, search in (("List the newest 100 runs", ""), ("Search for a word that no run has", "pelican")):

        async def measure(which: int, search: str = search) -> list[float]:
            return [
                await timed(journals[which].runs(info.workspace, search=search, limit=100)) for _ in range(5)
            ]

        await compare(name, measure, 4)
    for journal in journals:
        await journal.close()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seeks", type=int, default=20, help="in each round")
    given = parser.parse_args()
    print(f"Python {platform.python_version()} on {platform.machine()}")
    print(f"| Measure | At {SHORT} | At {given.events:,} events or {given.runs:,} runs | Ratio |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        journal = await SqliteJournal.open(Paths(folder, folder, folder, folder))
        try:
            notes = [await replaying(journal, shape, given) for shape in (conversation, loop)]
        finally:
            await journal.close()
        await listing(folder, given.runs)
    print(*notes, sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
