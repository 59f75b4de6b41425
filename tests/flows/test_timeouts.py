"""Timeouts. Exact moments are played on the pure core; the slow tests wait for real ones."""

import sqlite3
from contextlib import closing
from random import Random

import pytest

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.schedule import run_status
from podium.core.steps import Flow, FlowBundle
from tests.examples.kit import install, rows
from tests.flows.kit import agent, read, shell, task, waiting
from tests.flows.simulation import Simulation
from tests.support.endpoint import say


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


@pytest.mark.slow
async def test_an_agent_that_runs_out_of_time_is_retried(model, open_team):
    endpoint = model(lambda seen: "Quick." if "Timed out" in seen.user else say("Slow.", delay=600))
    team = await open_team()
    shown = await team.flow(agent("think", timeout=3, retries=20))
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
