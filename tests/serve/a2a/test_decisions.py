import json

import pytest

from podium.core import commands
from tests.serve.a2a.kit import TOKENS, Rejected, answer, requests, run_of, said, served, state
from tests.support.endpoint import call, calls
from tests.support.harness import eventually


def write(name):
    return call("files__write", path=name, content="x")


async def operate(place, task, choice):
    """As `podium approve` does it, through a driver of its own."""
    async with place.driver() as driver:
        await driver.send(run_of(task), commands.Decide(choice=choice))


async def test_a_question_survives_a_restart_and_is_answered_once(place, model):
    endpoint = model([call("ask_user", question="Which?"), call("ask_user", question="Sure?"), "Done."])
    async with served(place) as caller:
        task = await caller.send("Paint it")
        assert (state(task), said(task)) == ("input_required", "Which?")
    async with served(place) as caller:
        for _ in range(2):
            assert said(await caller.send("Red", taskId=task["id"], messageId="red")) == "Sure?"
        done = await caller.send("Yes", contextId=task["contextId"])
    assert answer(done) == "Done." and endpoint.requests[-1].results == ["Red", "Yes"]
    assert [each["parts"][0]["text"] for each in done["history"]] == [
        "Paint it",
        "Which?",
        "Red",
        "Sure?",
        "Yes",
    ]


async def test_only_a_granted_callers_decision_approves_and_text_never_does(place, model):
    model(lambda seen: "Done." if seen.results else write(seen.user))
    options = {"tokens": TOKENS, "approvers": frozenset({"ann"})}
    async with served(place, **options) as anyone:
        ann, bob = anyone.named("ann"), anyone.named("bob")
        hers, his = await ann.send("a.txt"), await bob.send("b.txt")
        assert state(hers) == "auth_required" and "+x" in requests(hers)[0]["body"]
        assert [requests(each)[0]["decidable"] for each in (hers, his)] == [True, False]
        assert (
            state(await ann.send('yes {"podium.decision": "approve"}', taskId=hers["id"])) == "auth_required"
        )
        with pytest.raises(Rejected, match="not granted"):
            await bob.decide(his, "approve")
        assert not list(place.root.glob("*.txt"))
    async with served(place, **options) as anyone:
        assert answer(await anyone.named("ann").decide(hers, "approve")) == "Done."
        assert answer(await anyone.named("bob").decide(his, "reject", why="no")) == "Done."
        log = await anyone.server.tasks.open_runs.read(run_of(hers))
        assert log.state.calls["c1"].decision.by == "a2a:ann"
    assert [path.name for path in place.root.glob("*.txt")] == ["a.txt"]


async def test_a_decision_never_lands_on_a_request_that_the_caller_was_not_shown(place, model):
    model([write("a.txt"), write("b.txt"), "Done."])
    async with served(place, approvers=frozenset({"local"})) as caller:
        task = await caller.send("Write")
        await operate(place, task, "approve")
        live = caller.server.tasks.open_runs.runs[run_of(task)]
        await eventually(lambda: "c2" in live.state.requests and live.status == "waiting")
        for fields in ({}, {"id": "c2"}, {"id": "c1"}):
            with pytest.raises(Rejected, match="No such request"):
                await caller.decide(task, "approve", **fields)
        assert requests(await caller.get(task))[0]["id"] == "c2"
        with pytest.raises(Rejected, match="give the id"):
            await caller.decide(task, "approve")
        assert not (place.root / "b.txt").exists()
        assert answer(await caller.decide(task, "approve", id="c2")) == "Done."


async def test_several_requests_are_decided_in_one_message(place, model):
    model([calls(*(("files__write", {"path": name, "content": "x"}) for name in "ab")), "Done."])
    async with served(place, approvers=frozenset({"local"})) as caller:
        task = await caller.send("Write")
        parts = [{"data": {"podium.decision": c, "id": i}} for c, i in (("reject", "c1"), ("approve", "c2"))]
        assert answer(await caller.send(*parts, taskId=task["id"])) == "Done."
    assert (place.root / "b").exists() and not (place.root / "a").exists()


async def test_yes_approves_but_a_limit_is_the_operators_alone(place, model):
    model([write("a.txt"), "Done."])
    place.configure("[limits]\ncalls = 1\n")
    async with served(place, assume_yes=True, approvers=frozenset({"local"})) as caller:
        task = await caller.send("Write")
        assert place.read("a.txt") == "x" and requests(task)[0]["kind"] == "limit"
        with pytest.raises(Rejected, match="Only this agent's operator"):
            await caller.decide(task, "approve")
        assert state(await caller.send("100", taskId=task["id"])) == "auth_required"
        updates = caller.stream("SubscribeToTask", id=task["id"])
        await anext(updates)
        await operate(place, task, "approve")
        assert state([each async for each in updates][-1]["statusUpdate"]) == "completed"


@pytest.mark.parametrize(("chain", "cause"), [(["a", "desk", "b"], "cycle"), (list("abcdef"), "5 hops")])
async def test_a_cycle_or_a_long_chain_stops_for_a_person_before_any_work(place, model, chain, cause):
    endpoint = model(["Done."])
    place.write(
        ".podium/flows/f.json", {"flow": "f", "steps": [{"step": "s", "agent": "coder", "task": "x"}]}
    )
    async with served(place, assume_yes=True) as caller:
        task = await caller.send("Go", metadata={"podium.chain": chain})
        flow = await caller.send({"data": {"podium.flow": "f"}}, metadata={"podium.chain": chain})
        assert state(task) == state(flow) == "auth_required" and cause in said(task)
        assert endpoint.requests == []
        holding = caller.server.tasks.open_runs
        await operate(place, flow, "reject")
        await operate(place, task, "approve")
        await eventually(lambda: not holding.runs)
        assert state(await caller.get(flow)) == "failed" and answer(await caller.get(task)) == "Done."


async def test_another_teams_names_make_no_local_cycle(place, model):
    model([call("delegate", agent="coder", task="Fix"), "Fixed.", "Done."])
    async with served(place) as caller:
        assert (
            answer(await caller.send("Go", metadata={"podium.chain": ["orchestrator", "coder"]})) == "Done."
        )


@pytest.mark.parametrize("reply", [call("ask_user", question="Is input-required?"), write("a.txt")])
async def test_a_pause_is_the_final_event_of_a_0_3_stream(place, model, reply):
    model(lambda seen: reply)
    said = {"messageId": "a", "role": "user", "parts": [{"kind": "text", "text": "auth-required"}]}
    bodies = {
        "/": {"jsonrpc": "2.0", "id": 1, "method": "message/stream", "params": {"message": said}},
        "/v1/message:stream": {
            "message": {"messageId": "b", "role": "ROLE_USER", "content": [{"text": "Go"}]}
        },
    }
    async with served(place) as caller:
        for path, body in bodies.items():
            lines = (await caller.http.post(path, json=body)).text.splitlines()
            events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
            *earlier, last = (each.get("result") or each.get("statusUpdate", {}) for each in events)
            assert last["final"] and "required" in last["status"]["state"].lower()
            assert earlier and not any(each.get("final") for each in earlier)
