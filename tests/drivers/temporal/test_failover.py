"""Real servers and two worker processes. Nothing is lost, and no effect happens twice."""

import asyncio
import json
import signal
import sys
import threading
from pathlib import Path

import pytest

from tests.support import cluster
from tests.support.endpoint import call
from tests.support.harness import eventually, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

OPTIONS = ("--shared-workspace", "--heartbeat", 8)
ORDER = ["first", "second", "third"]


def charges(seen):
    done = len(seen.results)
    return call("till__charge", what=ORDER[done]) if done < len(ORDER) else "All charged."


class Till:
    def __init__(self, place):
        self.folder = place.root.parent
        (self.folder / "effects").touch()
        arguments = [str(Path(__file__).with_name("till.py")), str(self.folder)]
        place.write(".mcp.json", {"mcpServers": {"till": {"command": sys.executable, "args": arguments}}})
        place.configure('[permissions]\nallow = ["till__charge"]\n')
        self.hold = self.folder / "hold-second"

    @property
    def effects(self):
        return (self.folder / "effects").read_text().split()


@pytest.fixture
def till(place):
    return Till(place)


def start_two(place, workers):
    for name in "ab":
        workers.start(place, name, *OPTIONS, wait=False)
    workers.ready("a", "b")


async def in_mid_tool(place, till, workers, open_team):
    """A run whose second effect has happened but is not recorded, and the worker that has it."""
    till.hold.touch()
    start_two(place, workers)
    team = await open_team()
    await team.begin("Charge them")
    await eventually(lambda: till.effects == ORDER[:2] and "c2" in team.run.state.calls)
    return team, team.run.state.root.worker


def kinds(shown):
    return [each["kind"] for each in shown["waiting"]]


@pytest.mark.usefixtures("clustered")
async def test_a_worker_killed_in_mid_tool(place, model, till, workers, open_team):
    endpoint = model(charges)
    team, victim = await in_mid_tool(place, till, workers, open_team)
    workers.end(victim)
    shown = await team.settled()
    assert kinds(shown) == ["unknown_outcome"] and f"Worker {victim} was lost" in shown["waiting"][0]["why"]
    assert (await team.decide("done"))["answer"] == "All charged."
    assert till.effects == ORDER and len(endpoint.requests) == 4
    assert team.run.state.root.worker != victim


@pytest.mark.usefixtures("clustered")
async def test_a_worker_frozen_in_mid_tool_returns_and_records_nothing(
    place, model, till, workers, open_team
):
    endpoint = model(charges)
    team, sleeper = await in_mid_tool(place, till, workers, open_team)
    workers.send(sleeper, signal.SIGSTOP)
    till.hold.unlink()
    assert kinds(await team.settled()) == ["unknown_outcome"]
    assert (await team.decide("done", text="checked"))["answer"] == "All charged."
    seq = team.run.state.seq

    workers.send(sleeper, signal.SIGCONT)
    workers.end(*set("ab") - {sleeper}, signal.SIGTERM)
    assert (await team.driver.journal.info(team.run.id)).events == seq
    assert (await team.say("Anything else?"))["status"] == "completed"
    assert team.run.state.root.worker == sleeper and "checked" in team.run.state.calls["c2"].result
    assert till.effects == ORDER and len(endpoint.requests) == 5


@pytest.mark.usefixtures("clustered")
async def test_a_reply_that_reaches_a_frozen_worker_has_no_effect(place, model, till, workers, open_team):
    asked, frozen = threading.Event(), threading.Event()

    def script(seen):
        if not asked.is_set():
            asked.set()
            frozen.wait(120)
        return charges(seen)

    model(script)
    start_two(place, workers)
    team = await open_team()
    await team.begin("Charge them")
    await eventually(lambda: asked.is_set() and team.run.state.root.worker)
    sleeper = team.run.state.root.worker
    workers.send(sleeper, signal.SIGSTOP)
    frozen.set()
    assert (await team.settled())["answer"] == "All charged."
    workers.send(sleeper, signal.SIGCONT)
    assert workers.end(sleeper, signal.SIGTERM) == 0
    assert till.effects == ORDER
    assert (await team.driver.journal.info(team.run.id)).events == team.run.state.seq


@pytest.mark.usefixtures("clustered")
async def test_sigterm_lets_the_call_end_and_hands_the_task_on(place, model, till, workers, open_team):
    endpoint = model(charges)
    team, leaver = await in_mid_tool(place, till, workers, open_team)
    workers.send(leaver, signal.SIGTERM)
    await eventually(lambda: "draining" in [each.health for each in team.driver.workers])
    till.hold.unlink()
    shown = await team.settled()
    assert [each["status"] for each in shown["tool_calls"]] == ["done"] * 3
    assert till.effects == ORDER and len(endpoint.requests) == 4
    assert team.run.state.root.worker != leaver and workers.processes.pop(leaver).wait(90) == 0
    assert [each["name"] for each in json.loads(place.podium("workers", "--json").stdout)] == [
        *set("ab") - {leaver}
    ]


def test_everything_restarts_during_an_approval(tmp_path, place, model, till, workers):
    steps = [
        {"step": what, "tool": "till__charge", "arguments": {"what": what}, "needs": ORDER[:index]}
        for index, what in enumerate(ORDER)
    ]
    steps[1]["approve"] = True
    place.write("flow.json", {"flow": "charges", "steps": steps})
    with cluster.running(tmp_path / "servers") as trial:
        cluster.join(place, trial)
        start_two(place, workers)
        place.podium("run", "--flow", "flow.json", code=3)
        for name in "ab":
            workers.end(name)
        trial.processes["temporal"].kill()
        # Postgres's own way to crash: every process ends at once, and it recovers from its log.
        trial.processes["postgres"].send_signal(signal.SIGQUIT)
        trial.stop()
        assert "Cannot use Postgres" in place.podium("approve", "last", code=2).stderr
        trial.start()

        laptop = cluster.elsewhere(place, "laptop")
        # A killed worker stays listed until its heartbeat lapses.
        wait_for(lambda: laptop.podium("workers", "--json").stdout.strip() == "[]", 150)
        assert "No worker" not in laptop.podium("show", "last").stdout
        laptop.podium("approve", "last")
        assert "No worker serves" in laptop.podium("show", "last").stdout and till.effects == ORDER[:1]
        start_two(place, workers)
        wait_for(lambda: laptop.show()["status"] == "completed", 150)
        assert till.effects == ORDER and laptop.show()["answer"] == "charged third"


@pytest.mark.usefixtures("clustered")
async def test_a_call_in_flight_outlives_a_restart_of_postgres(trial, place, model, till, hire, open_team):
    model(charges)
    till.hold.touch()
    await hire(place, heartbeat=120)
    team = await open_team()
    await team.begin("Charge them")
    await eventually(lambda: till.effects == ORDER[:2])
    trial.stop(["postgres"])
    till.hold.unlink()
    await asyncio.to_thread(trial.start, ["postgres"])
    shown = await team.settled()
    assert [each["status"] for each in shown["tool_calls"]] == ["done"] * 3 and till.effects == ORDER
