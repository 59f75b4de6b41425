"""Timeouts. Exact moments are played on the pure core; the slow tests wait for real ones."""

import sqlite3
import time
from contextlib import closing
from random import Random

import pytest

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.schedule import run_status
from podium.core.steps import Flow, FlowBundle
from tests.core.flows.kit import agent, order, read, shell, task, waiting, write
from tests.core.flows.simulation import Simulation
from tests.drivers.safety.kit import restart
from tests.examples.kit import install, rows
from tests.support.endpoint import say
from tests.support.harness import eventually


def paying(**fields):
    """A run whose one call has started."""
    flow = Flow.model_validate({"flow": "f", "steps": [{"step": "pay", "tool": "t", **fields}]})
    run = Simulation(FlowBundle(main="f", flows={"f": flow}), Random(0))
    run.start(run.state.tasks["t1/pay"])
    return run, run.state.tasks["t1/pay"]


def test_the_clock_stands_still_while_a_person_is_awaited():
    run, step = paying(timeout=5)
    asking = ev.RequestOpened(id="c1", kind="approval", task=step.id, call="c1", title="Pay?")
    run.record(asking, ev.TaskPaused(task=step.id))
    run.now += 1e6
    run.record(*apply(run.state, commands.Decide(choice="approve")))
    run.start(step)
    run.record(ev.TaskAnswered(task=step.id, ok=True, result="Paid."))
    assert (run_status(run.state), step.attempt) == ("completed", 1)


def test_a_call_that_succeeds_as_time_runs_out_counts():
    run, step = paying(timeout=5, retries=1)
    run.now += 6
    run.record(ev.CallFinished(call="c1", status="done", result="Paid."), ev.TaskPaused(task=step.id))
    assert (run_status(run.state), run.state.answer, len(run.state.calls)) == ("completed", "Paid.", 1)


def test_a_retry_does_not_repeat_a_call_that_a_person_says_was_done():
    run, step = paying()
    run.record(*apply(run.state, commands.Retry(task="pay")))
    run.stop(step)
    run.record(*apply(run.state, commands.Decide(choice="done")))
    run.start(step)
    assert [call.status for call in run.state.calls.values()] == ["done"]


def test_a_sub_flows_timeout_spans_the_attempts_of_its_steps():
    flows = {
        "f": Flow(flow="f", steps=[{"step": "sub", "flow": "g", "timeout": 5}]),
        "g": Flow(flow="g", steps=[{"step": "a", "agent": "a", "retries": 9, "retry_delay": 0}]),
    }
    run = Simulation(FlowBundle(main="f", flows=flows), Random(0))
    while (step := run.state.tasks["t1/sub/a"]).end is None:
        run.record(ev.TaskStarted(task=step.id, agent="a"))
        run.now += 3
        run.record(ev.TaskAnswered(task=step.id, ok=False, result="No."))
    assert step.segment == 2 and "Timed out after 5 seconds" in run.state.answer


async def test_a_retry_after_a_timeout_does_not_run_a_step_that_was_cancelled(place, open_team, monkeypatch):
    steps = shell("slow", "test -f begun || { touch begun; sleep 600; }"), write("b", "B", needs="slow")
    place.write("sub.json", {"steps": steps})
    team = await open_team()
    await team.begin_flow(
        {"step": "sub", "flow": "sub.json", "timeout": 600, "retries": 1, "retry_delay": 0}, yes=True
    )
    await eventually((place.root / "begun").exists)
    await team.run.submit(commands.Cancel(task="b"))
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 600)
    shown = await team.send(commands.Configure(limits={"calls": 7}))
    assert shown["status"] == "failed" and not (place.root / "b").exists()


@pytest.mark.parametrize(
    ("fields", "delays"),
    [({}, [1, 2, 4]), ({"retry_delay": 10}, [10, 20, 30]), ({"retry_delay": 300}, [300] * 3)],
)
def test_the_delay_before_a_retry_doubles_and_is_not_working_time(fields, delays):
    run, step = paying(retries=3, timeout=0.5, **fields)
    waited = []
    for _ in delays:
        failed = run.now
        run.record(ev.CallFinished(call=step.calls[0], status="failed", result="Busy."))
        run.record(ev.TaskAnswered(task=step.id, ok=False, result="Busy."))
        while not step.working:
            run.start(step)
        waited.append(run.now - failed)
    assert (waited, step.attempt, step.clock.total) == (delays, 4, 0)


async def test_a_delayed_retry_holds_no_slot_and_gives_way_to_a_person(place, open_team):
    place.configure("[limits]\nparallel = 1")
    place.write("b", "B")
    team = await open_team()
    await team.begin_flow(read("a", retries=1, retry_delay=3600), read("b"))
    await eventually(lambda: team.run.state.tasks["t1/b"].end)
    team = await restart(team, open_team)
    await eventually(lambda: "Trying 'a' again" in str(team.run.previews))
    place.write("a", "A")
    shown = await team.send(commands.Retry(task="a"))
    assert (shown["answer"], order(shown)) == ("A", ["a", "b", "a"])


async def test_a_timeout_is_not_in_doubt_when_another_event_shows_it_first(place, open_team, monkeypatch):
    team = await open_team()
    await team.begin_flow(shell("slow", "touch begun; sleep 600", timeout=600), yes=True)
    await eventually((place.root / "begun").exists)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 600)
    await team.run.submit(commands.Configure(limits={"calls": 7}))
    assert "Timed out after 600 seconds" in (await team.settled())["answer"]


@pytest.mark.slow
async def test_an_agent_that_runs_out_of_time_is_retried(model, open_team):
    endpoint = model(lambda seen: "Quick." if "Timed out" in seen.user else say("Slow.", delay=600))
    team = await open_team()
    shown = await team.flow(agent("think", timeout=3, retries=20, retry_delay=0))
    assert shown["answer"] == "Quick." and not endpoint.refusals


@pytest.mark.slow
async def test_a_command_and_a_check_that_run_out_of_time_are_killed(open_team):
    steps = shell("slow", "sleep 600", timeout=2), shell("checked", "true", check="sleep 600", timeout=8)
    shown = await (await open_team()).flow(*steps, yes=True)
    assert "Timed out after 2 seconds" in task(shown, "slow")["result"]
    assert "Timed out after 8 seconds" in task(shown, "checked")["result"]


@pytest.mark.slow
async def test_a_call_that_timed_out_is_in_doubt_and_is_not_retried(place, open_team):
    install(place, "refund")
    team = await open_team()
    await team.flow({"step": "open", "tool": "orders__verify", "arguments": {"order": 1001}})
    step = {"step": "pay", "tool": "orders__pay", "arguments": {"order": 1001, "cents": 1}}
    with closing(sqlite3.connect(place.root / "orders.db")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        shown = await team.flow(step | {"timeout": 5, "retries": 3}, yes=True)
    assert waiting(shown) == [("pay", "unknown_outcome")]
    shown = await team.decide("fail")
    assert (shown["status"], len(shown["tool_calls"])) == ("failed", 1) and len(rows(place, "payments")) <= 1


@pytest.mark.slow
def test_podiums_own_imports_do_not_count_against_a_timeout(place):
    """Each import of the SDK is made to take longer than the step may."""
    hook = """
import sys, time
class Slow:
    def find_spec(self, name, *_):
        if name in ("mcp", "podium_servers.files.server"):
            time.sleep(4)
sys.meta_path.insert(0, Slow())
"""
    place.write("hook/sitecustomize.py", hook)
    place.write("f.json", {"steps": [read("f.json", timeout=3)]})
    place.podium("run", "--flow", "f.json", env={"PYTHONPATH": str(place.root / "hook")})
    assert place.show()["status"] == "completed"


@pytest.mark.slow
def test_a_fault_before_a_step_starts_interrupts_the_run(place, model):
    model(["Done."])
    place.write("broken/a2a.py", "raise ImportError('half installed')")
    place.write("f.json", {"steps": [agent("a", timeout=60)]})
    done = place.podium("run", "--flow", "f.json", env={"PYTHONPATH": str(place.root / "broken")}, code=1)
    assert "half installed" in done.stderr and "Done." in place.podium("resume", "last").stdout
