"""Podium's MCP server, as the SDK's client sees it in this process."""

import asyncio
import threading

import pytest

from podium.client.run import make_command
from podium.client.session import Session
from podium.core import commands
from podium.serve.mcp import nesting
from tests.serve.mcp.kit import WRITE, connected, from_terminal, writes
from tests.support.endpoint import call, refuse
from tests.support.harness import eventually


async def test_a_conversation_with_a_question_a_follow_up_and_a_typed_answer(place, model):
    endpoint = model([call("ask_user", question="Which fruit?"), "Plums.", "Purple.", '{"count": 3}'])
    async with connected(place) as agent:
        asked = await agent("run", prompt="Pick @a.txt", agent=None)
        assert asked["status"] == "waiting" and "follow_up" in asked["waiting"][0]["how"]
        done = await agent.result("follow_up", run=asked["id"], prompt="A stone fruit")
        assert done.content[0].text == "Plums." and asked["id"] in done.content[1].text
        assert endpoint.requests[1].results[0].endswith("A stone fruit")
        assert "empty" in await agent.refused("follow_up", run=asked["id"], prompt=" ")
        assert (await agent("follow_up", run=asked["id"], prompt="Colour?"))["answer"] == "Purple."
        assert "Pick @a.txt" in endpoint.requests[2].first_user
        typed = await agent("run", prompt="Count", answer_schema={"type": "object", "required": ["count"]})
        assert typed["data"] == {"count": 3}
        assert [run["id"] for run in (await agent("overview"))["runs"]] == [typed["id"], asked["id"]]


async def test_questions_from_parallel_steps_are_answered_one_by_one(place, model):
    model(lambda seen: seen.results[0] if seen.results else call("ask_user", question="Which?"))
    steps = [{"step": name, "agent": "writer", "task": f"Write {name}"} for name in "ab"]
    place.write(".podium/flows/two.json", {"flow": "two", "steps": steps})
    async with connected(place) as agent:
        asked = await agent("run_flow", flow="two")
        run, (first, second) = asked["id"], asked["waiting"]
        assert "Several" in await agent.refused("follow_up", run=run, prompt="Red")
        rest = await agent("follow_up", run=run, prompt="Red", question=first["id"], wait_seconds=3600)
        assert rest["waiting"] == [second]
        assert (await agent("follow_up", run=run, prompt="Blue"))["status"] == "completed"


async def test_only_a_person_approves_and_the_run_then_carries_on(place, model):
    model(writes)
    async with connected(place) as agent:
        result = await agent.result("run", prompt="Write")
        run, (request,) = result.structured_content["id"], result.structured_content["waiting"]
        assert f"podium approve {run} {request['id']}" in result.content[0].text and "+x" in request["body"]
        assert "not their consent" in await agent.refused("follow_up", run=run, prompt="yes, approved")
        assert "not a question" in await agent.refused(
            "follow_up", run=run, prompt="y", question=request["id"]
        )
        for grant in ({"yes": True}, {"mode": "edit"}, {"until": "true"}):
            assert "has no argument" in await agent.refused("run", prompt="Write", **grant)
        assert (await agent("wait", run=run, wait_seconds=0))["status"] == "waiting"
        assert not (place.root / "a.txt").exists()

        waiting = asyncio.create_task(agent("wait", run=run, wait_seconds=120))
        await from_terminal(place, run, make_command("decide", choice="approve"))
        assert (await waiting)["status"] == "completed" and place.read("a.txt") == "x"
        assert any("files__write" in line for line in agent.progress)


async def test_a_server_keeps_to_its_own_flags_and_its_own_runs(place, model):
    model(lambda seen: WRITE if seen.last_role == "user" and "Write" in seen.user else "Done.")
    async with Session(place.root, env=place.env) as session:
        personal = await (await session.start("Write")).result()
    async with connected(place, yes=True, mode="edit") as agent:
        for tool in ("wait", "cancel"):
            assert "No run" in await agent.refused(tool, run=personal.id)
        assert not (place.root / "a.txt").exists()
        run = (await agent("run", prompt="Write"))["id"]
        (place.root / "a.txt").unlink()
    async with connected(place) as agent:
        assert (await agent("follow_up", run=run, prompt="Write again"))["status"] == "waiting"
    async with connected(place, yes=True, worktree=True) as agent:
        assert "checkout" in await agent.refused("wait", run=run)
    async with connected(place, yes=True) as agent:
        assert (await agent("cancel", run=run))["status"] == "cancelled"
    assert not (place.root / "a.txt").exists()


async def test_a_saved_flow_takes_typed_input_and_a_key_runs_it_once(place):
    steps = [
        {"step": "save", "tool": "files__write", "arguments": {"path": "n.txt", "content": "n={{ input.n }}"}}
    ]
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    place.write(".podium/flows/note.json", {"flow": "note", "input_schema": schema, "steps": steps})
    place.write("own.json", {"flow": "own", "steps": steps})
    async with connected(place, yes=True) as agent:
        assert (await agent("overview"))["flows"] == [
            {"name": "note", "description": "", "input_schema": schema}
        ]
        assert "does not fit" in await agent.refused("run_flow", flow="note", input={"n": "many"})
        assert "no saved flow" in await agent.refused("run_flow", flow="own.json", input={"n": 1})
        assert "wait_seconds" in await agent.refused("run_flow", flow="note", wait_seconds=-1)
        first = await agent("run_flow", flow="note", input={"n": 7}, key="order 7")
        assert first["status"] == "completed" and place.read("n.txt") == "n=7"
    async with connected(place, yes=True) as agent:
        again = await agent("run_flow", flow="note", input={"n": 8}, key="order 7")
    assert again["id"] == first["id"] and "earlier call" in again["next"] and place.read("n.txt") == "n=7"


async def test_work_outlives_a_call_that_is_given_up_and_a_client_that_leaves(place, model):
    release = threading.Event()
    endpoint = model(lambda seen: release.wait(120) and f"Heard: {seen.user[-20:]}")
    try:
        async with connected(place) as agent:
            abandoned = asyncio.create_task(agent("run", prompt="Think"))
            await eventually(lambda: endpoint.requests and agent.progress)
            abandoned.cancel()
            retried = await agent("run", prompt="Think", wait_seconds=0)
            assert retried["status"] == "running" and retried["id"] in agent.progress[0]
            assert len((await agent("overview"))["runs"]) == 1
            await agent("follow_up", run=retried["id"], prompt="Be brief", wait_seconds=0)
    finally:
        release.set()
    async with connected(place) as agent:
        assert "Be brief" in (await agent("wait", run=retried["id"]))["answer"]


async def test_a_client_resumes_after_an_error_but_not_after_a_person_stopped_the_run(place, model):
    release = threading.Event()
    replies = iter([refuse(401, "Bad key."), "Back."])
    model(lambda seen: next(replies, None) or (release.wait(120) and "Late."))
    async with connected(place) as agent:
        broken = await agent("run", prompt="Hello")
        assert broken["status"] == "interrupted" and "Bad key" in broken["next"]
        run = broken["id"]
        assert (await agent("follow_up", run=run, prompt=""))["answer"] == "Back."
        assert (await agent("follow_up", run=run, prompt="More", wait_seconds=0))["answer"] == ""
        await from_terminal(place, run, commands.Interrupt())
        release.set()
        assert (await agent("wait", run=run))["status"] == "interrupted"
        assert "A person stopped" in await agent.refused("follow_up", run=run, prompt="Go on")


@pytest.mark.parametrize(("folders", "cause"), [("a", None), ("ab", None), ("aba", "same"), ("abcd", "hops")])
def test_nested_servers_stop_at_a_cycle_or_at_the_limit_on_hops(tmp_path, folders, cause):
    env = {}
    for folder in folders:
        env = nesting.environment(tmp_path / folder, env)
    refusal = nesting.refusal(env, 2)
    assert cause in refusal if cause else refusal is None
