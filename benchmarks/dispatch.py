"""The time to route and dispatch a step among 200 agents against 3, interleaved in one process.

    python -m benchmarks.dispatch [--agents 200] [--steps 15] [--rounds 12]

The agents are added to the bundled ones. Each step asks for a capability, and is timed from its
release to its model request (local) or to the agent's acceptance of the task (remote, over loopback). The
orchestrator's turn, which searches the agents by meaning, is shown too; it happens once a message.

On a busy machine waiting hides a difference, so the CPU time of a whole run, for each step, is shown too.
"""

import argparse
import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks import MISSED
from podium.core import codec
from podium.core import events as ev
from tests.executors.a2a.peer import Peer
from tests.support.endpoint import Endpoint, say
from tests.support.harness import ScratchWorkspace, Team

TARGET = 1.2
FEW = 3
VERBS = [
    "audits",
    "drafts",
    "approves",
    "translates",
    "forecasts",
    "archives",
    "prices",
    "tests",
    "plans",
    "mends",
]
THINGS = ["invoices", "contracts", "tickets", "reports", "orders"]
PLACES = ["billing", "sales", "support", "the warehouse"]
JOBS = [f"{verb} {thing} for {place}" for place, thing, verb in itertools.product(PLACES, THINGS, VERBS)]


def furnish(place: ScratchWorkspace, size: int, url: str | None) -> None:
    lines = ['[permissions]\nallow = ["a2a__*"]']
    for number, job in enumerate(JOBS[:size]):
        if url:
            lines.append(
                f'[remote_agents.agent{number}]\nurl = "{url}?{number}"\ncapabilities = ["job{number}"]'
            )
        else:
            place.agent(f"agent{number}", description=f"An agent that {job}.", capabilities=[f"job{number}"])
    place.configure("\n".join(lines))


async def measure(team: Team, kind: str, turn: int, count: int) -> list[float]:
    if kind == "orchestrator":
        await team.ask(f"Who {JOBS[turn]}?")
    else:
        steps = [
            {
                "step": f"s{n}",
                "agent": f"job{n % 3}",
                "task": f"Be one who {JOBS[turn + n]}.",
                "next": f"s{n + 1}",
            }
            for n in range(count)
        ]
        await team.flow(*steps[:-1], steps[-1] | {"next": "done"})
    if team.run.status != "completed":
        sys.exit(f"The run is {team.run.status}: {team.run.state.answer or team.run.state.interrupted}")
    await team.run.close()
    ready, times = {}, []
    for _, line in await team.driver.journal.read(team.run.id):
        event = codec.decode(line)
        if isinstance(event, ev.TaskReleased | ev.TurnStarted):
            ready[event.task] = event.time
        elif isinstance(event, ev.ModelRequested) or (
            isinstance(event, ev.RemoteUpdated) and event.facts.get("open")
        ):
            times.append(event.time - ready.pop(event.task))
    return times


async def compare(kind: str, rounds: int, options: argparse.Namespace) -> float:
    sizes = (FEW, options.agents)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        endpoint = stack.enter_context(Endpoint(lambda seen: say("Done.")))
        peer = await Peer().start()
        stack.push_async_callback(peer.stop)
        teams = {}
        for size in sizes:
            place = ScratchWorkspace(folder / str(size))
            del place.env["PODIUM_EMBEDDER"]
            place.env |= endpoint.env()
            furnish(place, size, peer.url if kind == "remote step" else None)
            teams[size] = Team(place, await stack.enter_async_context(place.driver()))
            monitor = teams[size].driver.runtime.registry.monitor
            await monitor.check(monitor.all())
            await measure(teams[size], kind, 0, options.steps)
        times: dict[int, list[float]] = {size: [] for size in sizes}
        spent: dict[int, list[float]] = {size: [] for size in sizes}
        for turn in range(1, rounds + 1):
            for size in sizes if turn % 2 else reversed(sizes):
                began = time.process_time()
                times[size] += (run := await measure(teams[size], kind, turn % 100, options.steps))
                spent[size].append((time.process_time() - began) / len(run))
    report(f"{kind}, CPU", spent)
    return report(kind, times)


def report(label: str, seconds: dict[int, list[float]]) -> float:
    few, many = (statistics.median(each) * 1000 for each in seconds.values())
    print(f"{label:18} {few:6.1f} ms at {FEW}, {many:6.1f} ms at {max(seconds)}: {many / few:.2f}x")
    return many / few


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--agents", type=int, default=200, choices=range(FEW + 1, len(JOBS) + 1), metavar="N")
    parser.add_argument("--steps", type=int, default=15)
    options = parser.parse_args()
    worst = max([await compare(kind, options.rounds, options) for kind in ("local step", "remote step")])
    await compare("orchestrator", options.rounds * 3, options)
    print(f"The target for a step is {TARGET}x: {'met' if worst <= TARGET else 'missed'}.")
    return MISSED if worst > TARGET else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
