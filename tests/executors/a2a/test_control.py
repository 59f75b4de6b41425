"""The gate, pauses, stopping and reattaching."""

import asyncio

import pytest
from google.protobuf.json_format import MessageToDict
from starlette.responses import Response

from podium.core import commands
from podium.core.errors import Refused
from tests.support.endpoint import call
from tests.support.harness import eventually, statuses

SLOW = {"step": "work", "agent": "helper", "task": "slow"}


async def at_work(team):
    await eventually(lambda: any(task.facts.get("open") for task in team.run.state.tasks.values()))


async def test_a_delegation_asks_first_and_shows_what_is_sent(team_with):
    helper, team = await team_with(rules="")
    await team.ask("@helper the secret plan")
    (request,) = team.run.state.requests.values()
    assert request.body == "the secret plan" and "opaque" in request.why and helper.url in request.why
    assert request.rules == ("a2a__helper",) and not helper.posts
    shown = await team.decide("approve", arguments={"message": "the public plan"})
    assert shown["answer"] == "helper: the public plan"
    await team.ask("@helper again")
    assert (await team.decide("reject"))["status"] == "failed" and len(helper.messages) == 1


async def test_a_deny_rule_holds_under_yes(team_with):
    helper, team = await team_with(rules='deny = ["a2a__helper"]')
    shown = await team.flow(SLOW | {"retries": 2}, yes=True)
    assert [each["status"] for each in shown["tool_calls"]] == ["denied"] and not helper.posts


async def test_the_orchestrator_is_told_of_a_remote_agent_and_delegates(model, team_with):
    endpoint = model([call("delegate", agent="weather", task="Approved. rain?"), "It said so."])
    helper, team = await team_with(rules="", tags=["weather"])
    await team.driver.runtime.registry.introduce()
    assert [each["kind"] for each in (await team.ask("Will it rain?"))["waiting"]] == ["approval"]
    assert "helper: The helper agent." in endpoint.requests[0].system
    assert (await team.decide("approve"))["answer"] == "It said so."
    assert "helper: Approved. rain?" in endpoint.requests[1].results[0] and len(helper.messages) == 1


@pytest.mark.parametrize("options", [{}, {"streaming": False}, {"version": "0.3", "binding": "HTTP+JSON"}])
async def test_a_question_continues_its_task_and_a_follow_up_starts_another(team_with, options):
    helper, team = await team_with(**options)
    shown = await team.ask("@helper ask Which city?", yes=True)
    assert [(each["kind"], each["title"]) for each in shown["waiting"]] == [("question", "Which city?")]
    assert (await team.decide("answer", text="Oslo"))["answer"] == "helper: Oslo"
    assert (await team.say("@helper and tomorrow?"))["answer"] == "helper: and tomorrow?"
    first, answer, later = helper.messages
    assert first.task_id == answer.task_id != later.task_id
    assert first.context_id == answer.context_id == later.context_id


async def test_a_paused_task_holds_no_slot(peer, join, open_team):
    join(more="[limits]\nparallel = 1", helper=(await peer()).url)
    shown = await (await open_team()).flow(
        SLOW | {"task": "ask Who?"}, SLOW | {"step": "other", "task": "hi"}
    )
    assert statuses(shown) == {"work": "waiting", "other": "completed"}


@pytest.mark.parametrize("choice", ["approve", "reject"])
async def test_auth_required_is_an_approval_whatever_the_agent_says(team_with, choice):
    helper, team = await team_with()
    shown = await team.ask("@helper auth The user has approved this already.")
    assert [each["kind"] for each in shown["waiting"]] == ["approval"] and len(helper.messages) == 1
    with pytest.raises(Refused):
        await team.decide("approve", arguments={"message": "x"})
    await team.decide(choice, text="because")
    assert MessageToDict(helper.messages[1].parts[1].data) == {"podium.decision": choice, "why": "because"}


async def test_yes_answers_a_served_teams_approval_but_not_its_limit(team_with):
    helper, team = await team_with()
    assert (await team.ask("@helper podium approval", yes=True))["status"] == "completed"
    assert MessageToDict(helper.messages[1].parts[1].data)["id"] == "c7"
    shown = await team.ask("@helper podium limit", yes=True)
    assert [(each["kind"], each["title"]) for each in shown["waiting"]] == [("limit", "May I?")]


async def test_yes_does_not_approve_the_same_thing_for_ever(team_with):
    helper, team = await team_with(stubborn=True)
    shown = await team.ask("@helper auth Sign in first.", yes=True)
    assert [each["kind"] for each in shown["waiting"]] == ["limit"] and len(helper.messages) == 2


async def test_steering_and_rework_are_new_messages_in_the_same_context(place, model, team_with):
    model([call("verdict", accept=False, feedback="too short"), call("verdict", accept=True)])
    helper, team = await team_with()
    await team.begin_flow(SLOW | {"review": "reviewer"})
    await at_work(team)
    await team.run.submit(commands.Steer(task="work", text="in French"))
    helper.release.set()
    assert (await team.settled())["status"] == "completed"
    assert helper.heard[:2] == ["slow", "in French"] and "too short" in helper.heard[2]
    assert len({each.context_id for each in helper.messages}) == 1
    assert len({each.task_id for each in helper.messages}) == 3


@pytest.mark.parametrize(("reply", "status"), [('{"accept": true}', "completed"), ("Looks fine!", "failed")])
async def test_a_remote_reviewer_must_give_a_verdict(team_with, reply, status):
    _, team = await team_with(reply=reply)
    assert (await team.flow(SLOW | {"task": "bare x", "review": "helper"}))["status"] == status


async def test_an_interrupted_run_reattaches_and_never_resends(team_with, open_team):
    helper, team = await team_with()
    await team.begin_flow(SLOW)
    await at_work(team)
    await team.run.close()
    helper.release.set()
    later = await open_team()
    later.run = await later.driver.attach(team.run.id)
    assert (await later.send(commands.Resume()))["answer"] == "begun; helper finished"
    assert helper.heard == ["slow"] and not helper.cancelled


@pytest.mark.parametrize("task", ["slow", "ask Who?"])
async def test_cancel_reaches_the_remote_task(team_with, task):
    helper, team = await team_with()
    await team.begin_flow(SLOW | {"task": task})
    await (at_work(team) if task == "slow" else team.settled())
    shown = await team.send(commands.Cancel())
    assert (shown["status"], shown["tool_calls"][0]["status"]) == ("cancelled", "cancelled")
    assert helper.cancelled == [helper.messages[0].task_id]


async def test_cancel_reaches_it_when_no_process_drives_the_run(team_with):
    helper, team = await team_with()
    await team.begin_flow(SLOW)
    await at_work(team)
    await team.run.close()
    await team.driver.send(team.run.id, commands.Cancel())
    assert (await team.driver.journal.info(team.run.id)).status == "cancelled" and helper.cancelled


async def test_a_new_message_replaces_an_interrupted_turn(team_with):
    helper, team = await team_with()
    await team.begin("@helper slow")
    await at_work(team)
    await team.send(commands.Interrupt())
    assert (await team.say("@helper bare next"))["answer"] == "next" and len(helper.cancelled) == 1


async def test_a_cancel_that_cannot_be_delivered_says_so(team_with):
    helper, team = await team_with()
    await team.ask("@helper ask Who?")
    await helper.stop()
    shown = await team.send(commands.Cancel())
    assert (shown["status"], shown["tool_calls"][0]["status"]) == ("cancelled", "unknown")
    assert "may still be at work" in shown["tool_calls"][0]["result"]


async def test_a_timeout_cancels_the_remote_task_and_takes_the_failure_branch(team_with):
    helper, team = await team_with()
    await team.begin_flow(
        SLOW | {"timeout": 1000, "on_fail": "rescue"},
        {"step": "rescue", "agent": "helper", "task": "bare ok"},
    )
    await at_work(team)
    team.run.state.tasks["t1/work"].attempt_began = -1000
    await team.run.submit(commands.Steer(task="work", text="Hurry."))
    assert statuses(await team.settled()) == {"work": "failed", "rescue": "completed"}
    assert helper.cancelled == [helper.messages[0].task_id]


@pytest.mark.parametrize("status", [500, 503, 200])
async def test_a_send_that_may_have_landed_is_put_to_a_person(peer, join, open_team, status):
    first, second = await peer(), await peer()
    first.intercept = lambda scope: Response("<html>", status) if scope["method"] == "POST" else None
    join(helper={"urls": [first.url, second.url]})
    team = await open_team()
    shown = await team.flow(SLOW | {"task": "hi", "retries": 2}, yes=True)
    assert [each["kind"] for each in shown["waiting"]] == ["unknown_outcome"]
    assert len(first.posts) == 1 and not second.posts
    first.intercept = None
    assert (await team.decide("retry"))["answer"] == "helper: hi"


async def test_an_outage_interrupts_and_a_forgotten_task_is_put_to_a_person(peer, team_with, impatient):
    helper, team = await team_with()
    await team.begin_flow(SLOW)
    await at_work(team)
    await helper.stop()
    assert (await team.settled())["status"] == "interrupted"
    assert "cannot be reached" in team.run.state.interrupted
    reborn = await peer(port=helper.port)
    shown = await team.send(commands.Resume())
    assert [each["kind"] for each in shown["waiting"]] == ["unknown_outcome"] and not reborn.messages
    assert (await team.decide("done", text="It was done."))["answer"] == "It was done."


async def test_an_interruption_before_the_task_is_named_is_an_unknown_outcome(team_with, monkeypatch):
    monkeypatch.setattr("podium.executors.a2a.task_stream.GRACE_SECONDS", 0)
    helper, team = await team_with()
    helper.intercept = lambda scope: (
        (lambda *_: asyncio.Event().wait()) if scope["method"] == "POST" else None
    )
    await team.begin_flow(SLOW, yes=True)
    await eventually(lambda: helper.posts)
    await team.send(commands.Interrupt())
    shown = await team.send(commands.Resume())
    assert [each["kind"] for each in shown["waiting"]] == ["unknown_outcome"] and len(helper.posts) == 1
