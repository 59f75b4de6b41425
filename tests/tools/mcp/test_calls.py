"""Calls over stdio on the older revisions, and in memory."""

import asyncio
import os
import signal

import pytest

from podium.tools.mcp import manager as hub_module
from podium.tools.mcp.types import Form, FormReply, NotSent, OutcomeUnknown
from tests.support.harness import eventually
from tests.tools.mcp.support import ask, received, running, scripted, status

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}},
}
QUESTION = {"message": "Who?", "requestedSchema": SCHEMA}


async def test_calls_share_one_connection_without_waiting_for_each_other(listed, paths):
    hub = await listed(scripted())
    waiting = [asyncio.create_task(ask(hub, "s__hang")) for _ in range(5)]
    await eventually(lambda: len(received(paths, "tools/call")) == 5)
    await hub.call("s__release", {})
    assert await asyncio.gather(*waiting) == ["released"] * 5
    assert len(received(paths, "initialize")) == 1


async def test_meta_and_roots_reach_the_server(listed, paths):
    hub = await listed(scripted())
    meta = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "podium/call": "c1"}
    assert (await ask(hub, "s__about", meta=meta))["meta"] == meta
    assert (await ask(hub, "s__roots"))["roots"] == [{"uri": paths.root.as_uri(), "name": "work"}]


async def test_progress_arrives_and_cancelling_tells_the_server(listed, paths):
    hub, seen = await listed(scripted()), []
    call = asyncio.create_task(hub.call("s__count", {}, progress=seen.append))
    await eventually(lambda: seen == ["Busy (1/2)", "Busy (2/2)"])
    call.cancel()
    (sent,) = received(paths, "tools/call")
    await eventually(
        lambda: sent["id"] in [m["params"]["requestId"] for m in received(paths, "notifications/cancelled")]
    )
    assert status(hub).state == "ready"


async def test_a_timeout_is_an_unknown_outcome_and_is_not_resent(listed, paths):
    hub = await listed(scripted(timeout=0.1))
    with pytest.raises(OutcomeUnknown, match=r"did not answer in 0\.1 s"):
        await hub.call("s__hang", {})
    await hub.close()
    assert len(received(paths, "tools/call")) == 1


async def test_a_crash_is_an_unknown_outcome_and_the_next_call_reconnects(listed, paths):
    hub = await listed(scripted())
    with pytest.raises(OutcomeUnknown, match="exited with code 7"):
        await hub.call("s__die", {})
    await eventually(lambda: "out of cheese" in status(hub).detail)
    await hub.call("s__echo", {})
    assert [message["params"]["name"] for message in received(paths, "tools/call")] == ["die", "echo"]


async def test_a_server_that_died_while_idle_costs_no_call(listed):
    hub = await listed(scripted())
    (pid,) = (await ask(hub, "s__about"))["pids"]
    os.kill(pid, signal.SIGKILL)
    await eventually(lambda: status(hub).state == "failed")
    assert (await ask(hub, "s__about"))["pids"] != [pid]


async def test_a_restart_under_a_call_is_an_unknown_outcome(listed, paths):
    hub = await listed(scripted())
    call = asyncio.create_task(hub.call("s__hang", {}))
    await eventually(lambda: received(paths, "tools/call"))
    await hub.restart("s")
    with pytest.raises(OutcomeUnknown, match="Podium stopped it"):
        await call
    assert status(hub).state == "ready"


async def test_the_servers_own_errors_and_odd_results_are_outputs(listed):
    hub = await listed(scripted())
    refused = await hub.call("s__refuse", {"code": -32000, "message": "Not Found"})
    assert (refused.is_error, refused.text) == (True, "Not Found (MCP error -32000)")
    page = {"mode": "url", "elicitationId": "1", "url": "https://example.com/pay", "message": "Pay"}
    visit = await hub.call("s__refuse", {"code": -32042, "message": "No", "data": {"elicitations": [page]}})
    assert "visit https://example.com/pay: Pay" in visit.text
    assert (await hub.call("s__reply", {"content": "plain"})).text == "plain"
    with pytest.raises(NotSent, match="Did you mean 's__echo'"):
        await hub.call("s__ecko", {})


async def test_the_clock_stops_while_a_person_fills_in_a_form(listed, monkeypatch):
    hub = await listed(scripted(timeout=50))
    loop = asyncio.get_running_loop()

    async def an_hour_later(form):
        assert form == Form("Who?", SCHEMA)
        clock = loop.time
        monkeypatch.setattr(loop, "time", lambda: clock() + 3600)
        await asyncio.sleep(0.01)
        return FormReply("accept", {"name": "Ada"})

    answer = await ask(hub, "s__ask", QUESTION, elicit=an_hour_later)
    assert answer == {"action": "accept", "content": {"name": "Ada", "age": 30}}


async def test_a_form_with_nobody_to_ask_is_cancelled(listed):
    assert await ask(await listed(scripted()), "s__ask", QUESTION) == {"action": "cancel"}


async def test_a_form_outlives_the_wrong_guess_at_its_call(listed, paths):
    hub, shown = await listed(scripted()), asyncio.Event()

    async def never(form):
        shown.set()
        await asyncio.Event().wait()

    async def decline(form):
        return FormReply("decline")

    asker = asyncio.create_task(ask(hub, "s__ask", QUESTION, elicit=decline))
    bystander = asyncio.create_task(ask(hub, "s__hang", elicit=never))
    await shown.wait()
    await hub.call("s__release", {})
    assert (await asker, await bystander) == ({"action": "decline"}, "released")


async def test_the_bundled_shell_has_no_deadline_but_is_really_cancelled(new_hub, paths, monkeypatch):
    monkeypatch.setattr(hub_module, "CALL_SECONDS", 1e-6)
    file = paths.root / "pid"
    call = asyncio.create_task(new_hub().call("shell__run", {"command": "echo $$ > pid; exec sleep 120"}))
    await eventually(lambda: file.exists() and file.read_text())
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await eventually(lambda: not running(int(file.read_text())))


async def test_a_reply_in_the_wrong_shape_ends_its_call(listed):
    hub = await listed(scripted(tools=[{"name": "raw"}], about={"name": "has no version"}, timeout=30))
    replies = [
        ({"result": None}, "", False),
        ({"result": [1]}, "[1]", False),
        ({"result": {"content": "fine"}, "error": None}, "fine", False),
        ({"error": "it broke"}, "it broke (MCP error -32603)", True),
        ({"result": None, "error": {"code": "E1", "message": "no"}}, "no (MCP error -32603)", True),
    ]
    for reply, text, is_error in replies:
        output = await hub.call("s__raw", reply)
        assert (output.text, output.is_error) == (text, is_error)
