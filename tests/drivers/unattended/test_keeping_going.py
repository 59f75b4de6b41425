"""Outages, `--until`, and the limits of long work."""

import time

import pytest

from podium.client.options import RunOptions, run_options
from podium.core import commands
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.state import State
from podium.executors import patience
from podium.journal.run_log import replay
from podium.models.outages import Outage
from podium.reports import summary
from tests.support.endpoint import Endpoint, call, refuse, say
from tests.support.harness import eventually

NO_RETRIES = '[model_options."openai/mock"]\nretries = 0\n'


@pytest.fixture
async def begin(place, open_team, monkeypatch):
    monkeypatch.setattr(patience, "FIRST_PAUSE", 0.01)

    async def start(text, options, toml=""):
        place.configure(NO_RETRIES + toml)
        team = await open_team()
        team.run = await team.session.begin(await team.session.parse(text), options)
        team.run.patient = options.patient
        return team

    return start


PATIENT = RunOptions(patient=True)


@pytest.mark.parametrize(
    "trouble",
    [
        refuse(503),
        refuse(529, "Overloaded"),
        refuse(429),
        refuse(400, "You have reached your specified API usage limits."),
        say("Half an answer", chunk=2, fault="drop", after=2),
    ],
    ids=["503", "overloaded", "429", "usage limit", "cut"],
)
async def test_a_patient_run_waits_out_trouble_that_interrupts_another(model, begin, trouble):
    model([trouble, trouble, "Back.", trouble])
    team = await begin("Hello", PATIENT)
    assert (await team.settled())["answer"] == "Back."
    events = replay(await team.session.journal.read(team.run.id), State(id=team.run.id))
    assert sum(isinstance(each, ev.Notice) and "the next try is at" in each.text for each in events) == 2
    # The second try's notice takes the place of the first in the conversation.
    assert sum("the next try is at" in entry.text for entry in team.run.state.entries) == 1
    assert (await (await begin("Hello", RunOptions())).settled())["status"] == "interrupted"


async def test_a_step_waits_for_an_endpoint_that_is_down(place, begin):
    with Endpoint() as gone:
        place.env |= gone.env()
    place.write("f.json", {"flow": "f", "steps": [{"step": "s", "agent": "writer", "task": "Write."}]})
    team = await begin("@writer Hello", PATIENT)
    await team.run.cancel()
    team.run = await team.session.begin(await team.session.flow("f.json"), PATIENT)
    await eventually(lambda: team.run.state.tasks["t1/s"].outages > 1)
    with Endpoint(["Back."], port=gone.port):
        assert (await team.settled())["answer"] == "Back."


@pytest.mark.parametrize("trouble", [refuse(401), refuse(402, "insufficient_quota"), refuse(404)])
async def test_what_only_a_person_can_fix_is_not_waited_out(model, begin, trouble):
    model([trouble])
    assert (await (await begin("Hello", PATIENT)).settled())["status"] == "interrupted"


@pytest.mark.parametrize("command", [commands.Resume(), commands.Configure(model="openai/other")])
async def test_a_long_limit_is_shown_costs_no_working_time_and_can_be_cut_short(model, begin, command):
    endpoint = model([refuse(429, retry_after=7200), "Back."])
    team = await begin("Hello", PATIENT)
    await eventually(lambda: team.run.state.root.outages)
    shown = summary.as_data(team.run.state)
    assert shown["status"] == "running" and shown["retry_at"] == pytest.approx(time.time() + 7200, abs=60)
    assert "rate limited" in shown["stalled"][0]["reason"] and not team.run.state.clock.running
    assert time.strftime("%H:%M:%S", time.localtime(shown["retry_at"])) in summary.as_text(team.run.state)
    shown = await team.send(command)
    assert (shown["answer"], shown["stalled"], shown["retry_at"]) == ("Back.", [], None)
    assert len(endpoint.requests) == 2


async def test_a_headless_command_does_not_inherit_the_consoles_patience(model, begin):
    model([refuse(429, retry_after=7200), refuse(503)])
    team = await begin("Hello", PATIENT)
    await eventually(lambda: team.run.state.root.outages)
    await team.run.close()
    team.run = await team.session.carry_on(team.run.id, None, RunOptions())
    assert "503" in (await team.settled())["interrupted"]


async def test_the_pause_grows_with_the_outage(model, begin, monkeypatch):
    model(["Hi."])
    team = await begin("Hello", PATIENT)
    await team.settled()
    monkeypatch.setattr(patience, "FIRST_PAUSE", 2)
    task = team.run.state.root
    for task.outages, lasted, least in ((0, 0, 2), (2, 6, 8), (9, 120, 30), (20, 1000, 100), (900, 9e4, 300)):
        task.outage_began = time.time() - lasted
        paused, _ = patience.wait_out(team.run.state, task, Outage("Down."))
        assert least * 0.9 < paused.retry_at - time.time() < least * 1.21


async def test_until_sends_work_back_past_the_rework_limit_and_is_not_asked_about(place, model, begin):
    endpoint = model(lambda seen: say("Done."))
    until = "echo x >> tries; echo not yet; [ $(wc -l < tries) = 6 ]"
    shown = await (await begin("Fix it", run_options({"until": until}))).settled()
    assert shown["status"] == "completed" and len(endpoint.requests) == 6
    assert f"only when `{until}` passes" in endpoint.requests[0].system
    assert "not yet" in endpoint.requests[1].user
    assert {each["decision"]["by"] for each in shown["tool_calls"]} == {"--until"}


async def test_until_stops_at_the_budget_and_obeys_deny_rules(model, begin):
    model(lambda seen: say("Done."))
    shown = await (await begin("Fix it", run_options({"until": "false", "max_calls": 2}))).settled()
    assert "limit of 2 model calls" in shown["waiting"][0]["title"]
    team = await begin("Fix it", run_options({"until": "true"}), '[permissions]\ndeny = ["shell__run"]')
    shown = await team.settled()
    assert shown["status"] == "failed" and "Denied" in shown["answer"]
    team.place.write("f.json", {"flow": "f", "steps": [{"step": "s", "tool": "files__list"}]})
    with pytest.raises(UsageError, match="give a step a `check`"):
        await team.session.begin(await team.session.flow("f.json"), run_options({"until": "true"}))


def steady(turns):
    return lambda seen: call("recall", query=f"q{n}") if (n := len(seen.results)) < turns else say("Done.")


async def test_a_stated_budget_governs_unless_turns_are_stated_too(model, begin):
    model(steady(52))
    assert (await (await begin("Go", run_options({"max_calls": 5000}))).settled())["status"] == "completed"
    team = await begin("Go", run_options({"max_calls": 5000, "max_turns": 2}))
    assert "2 turns" in (await team.settled())["waiting"][0]["title"]
    assert "5 turns" in (await team.send(commands.Configure(limits={"turns": 5})))["waiting"][0]["title"]


@pytest.mark.parametrize(
    ("commands_", "status"),
    [
        (["sleep 0.01; echo building"] * 5, "completed"),
        (["sleep 0.01", "echo building"] * 5, "completed"),
        (["echo building"] * 5, "waiting"),
    ],
)
async def test_polling_with_a_pause_is_not_a_loop(model, begin, commands_, status):
    model([*(call("shell__run", command=each) for each in commands_), "Built."])
    assert (await (await begin("Watch", RunOptions(assume_yes=True))).settled())["status"] == status


@pytest.mark.parametrize("cap", [{"max_tokens": 200}, {"max_cost": 0.2}])
async def test_an_agent_stops_at_its_own_cap_and_may_be_given_as_much_again(place, model, begin, cap):
    endpoint = model(steady(5))
    place.agent("thrifty", **cap)
    team = await begin("@thrifty Go", RunOptions(assume_yes=True), "price_in = 1000\nprice_out = 1000")
    assert "thrifty has reached its cap" in (await team.settled())["waiting"][0]["title"]
    assert len(endpoint.requests) == 2
    assert (await team.decide("approve"))["status"] == "waiting" and len(endpoint.requests) == 4
    assert (await team.decide("reject"))["status"] == "failed"
