"""Plans that a model writes: validation, verification, replanning, and saving one as a flow."""

import pytest

from podium.core import commands, plans
from tests.core.flows.kit import agent, read, run_saved, task, waiting, word
from tests.support.endpoint import call, calls
from tests.support.harness import statuses


def team_of(*lead, failing=()):
    """The orchestrator gives the replies in `lead`; an executor repeats what it was asked."""
    replies = iter(lead)

    def script(seen):
        if word(seen) == "Go":
            return next(replies)
        return call("fail", reason="No ink.") if word(seen) in failing else f"did {seen.first_user}"

    return script


def plan(*steps):
    return call("plan", steps=steps)


async def test_a_bad_plan_goes_back_to_the_model_with_its_cause(model, open_team):
    bad = {
        "in a cycle": plan(agent("a", needs=["b"]), agent("b", needs=["a"])),
        "needs 'z'": plan(agent("a", needs=["z"])),
        "used 2 times": plan(agent("a"), agent("a")),
        "Did you mean 'writer'": plan(agent("a", agent="writter")),
        "orchestrator cannot": plan(agent("a", agent="orchestrator")),
        "lacks 'task'": plan({"step": "a", "agent": "writer"}),
        "unknown key 'tool'": plan(agent("a", tool="shell__run")),
        "no steps": plan(),
    }
    endpoint = model(team_of(*bad.values(), plan(agent("a"))))
    shown = await (await open_team()).ask("Go")
    assert (shown["answer"], statuses(shown)) == ("did a", {"a": "completed"})
    for cause, result in zip(bad, endpoint.requests[-2].results, strict=True):
        assert cause in result


def test_a_plan_may_be_loosely_typed():
    steps = [{"step": 1, "agent": "a", "task": "x", "check": ""}, agent("b", needs=1, review=None)]
    assert [(step.step, step.needs, step.check) for step in plans.parse({"steps": steps})] == [
        ("1", (), None),
        ("b", ("1",), None),
    ]


async def test_a_failed_step_fails_the_run_even_with_a_merged_answer(model, open_team):
    steps = agent("a"), agent("b"), agent("c", needs=["b"])
    failing = ["b"]
    model(team_of(plan(*steps), "Partly done.", "All done.", failing=failing))
    team = await open_team()
    shown = await team.ask("Go", yes=True)
    assert (shown["status"], shown["answer"]) == ("failed", "Partly done.")
    assert statuses(shown) == {"a": "completed", "b": "failed", "c": "skipped"}
    failing.clear()
    shown = await team.send(commands.Retry(task="b"))
    assert (shown["status"], shown["answer"], task(shown, "a")["attempt"]) == ("completed", "All done.", 1)


async def test_replanning_never_runs_a_finished_step_again(model, open_team):
    first = plan(agent("a"), agent("b", needs=["a"]))
    reworded = plan(agent("a", task="a again"), agent("c", needs=["a"]))
    endpoint = model(
        team_of(first, reworded, plan(agent("a"), agent("c", needs=["a"])), "Done.", failing=["b"])
    )
    shown = await (await open_team()).ask("Go", yes=True)
    assert (shown["status"], shown["answer"]) == ("completed", "Done.")
    assert [word(seen) for seen in endpoint.requests if word(seen) != "Go"] == ["a", "b", "c"]
    assert "did a" in task(shown, "c")["result"] and "No ink." in endpoint.requests[-1].results[0]


async def test_replanning_is_bounded(place, model, open_team):
    place.configure("[limits]\nrework = 1")
    endpoint = model(team_of(plan(agent("a")), plan(agent("b")), plan(agent("c")), "No.", failing="ab"))
    shown = await (await open_team()).ask("Go")
    assert (shown["status"], statuses(shown)) == ("failed", {"a": "failed", "b": "failed"})
    assert "Too many plans" in endpoint.requests[-1].results[-1]


async def test_a_plans_step_has_its_checkpoint_check_and_review(model, open_team):
    step = agent("a", approve=True, check="true", review="reviewer")
    model([plan(step), "One.", call("verdict", accept=False), "Two.", call("verdict", accept=True)])
    team = await open_team()
    assert waiting(await team.ask("Go")) == [("a", "checkpoint")]
    assert waiting(await team.decide("approve")) == [("a:check", "approval")]
    shown = await team.decide("approve", allow="run")
    assert (shown["answer"], task(shown, "a")["round"]) == ("Two.", 1)


async def test_a_plan_is_never_expanded_even_when_saved_and_run_as_a_flow(place, model, open_team):
    place.configure("[memory]\nenabled = false")
    text, check = "a {{ input.x }} {% if %}", "echo '{{ 7 * 7 }}' > checked"
    steps = agent("a", task=text, check=check), agent("b", needs=["a"])
    endpoint = model(team_of(plan(*steps), "Merged."))
    team = await open_team()
    planned = await team.ask("Go", yes=True)
    assert (endpoint.requests[1].first_user, place.read("checked")) == (text, "{{ 7 * 7 }}\n")
    place.write("checked", "")
    assert ".podium/flows/again" in place.podium("save-flow", "last", "again").stdout
    shown = await run_saved(team, "again", {"x": 1}, yes=True)
    assert (shown["answer"], shown["usage"]["model_calls"]) == (task(planned, "b")["result"], 2)
    assert place.read("checked") == "{{ 7 * 7 }}\n"


@pytest.fixture
def saved(place):
    place.write("a", "plum")
    flow = {"flow": "look", "description": "Reads a file.", "steps": [read("it", "{{ input.path }}")]}
    place.write(".podium/flows/look.json", flow)


def look(path):
    return "run_flow", {"name": "look", "input": {"path": path}}


async def test_the_orchestrator_runs_a_saved_flow_and_no_other(saved, model, open_team):
    endpoint = model([call("run_flow", name=".podium/flows/look.json"), calls(look("a")), "It is plum."])
    shown = await (await open_team()).ask("Go")
    assert "run_flow" in endpoint.requests[0].tools and "Reads a file." in endpoint.requests[0].system
    refused, result = endpoint.requests[2].results
    assert "no saved flow" in refused and "\nplum\n" in result and shown["status"] == "completed"


async def test_a_failed_flow_is_made_up_for_by_a_later_run_but_not_by_one_beside_it(saved, model, open_team):
    model([calls(look("gone")), calls(look("a")), "Done.", calls(look("gone"), look("a")), "Done."])
    team = await open_team()
    assert [(await team.ask("Go"))["status"] for _ in range(2)] == ["completed", "failed"]
