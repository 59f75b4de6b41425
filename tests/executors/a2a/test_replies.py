"""Every way that an agent may be addressed, and may answer."""

import gzip
import json
import re
import socket
from pathlib import Path

import pytest
from starlette.responses import JSONResponse, Response

from podium.client import delete
from podium.executors.a2a import task_stream
from tests.executors.a2a.peer import PNG
from tests.support.harness import eventually

ANSWERS = {"bare": "one", "status": "two", "history": "three", "chunks": "whole once"}


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_each_shape_of_answer_is_read_once_and_whole(team_with, binding, version, streaming):
    helper, team = await team_with(binding=binding, version=version, streaming=streaming)
    steps = [{"step": word, "agent": "helper", "task": f"{word} {rest}"} for word, rest in ANSWERS.items()]
    shown = await team.flow(*steps, {"step": "echo", "agent": "helper", "task": "hello"})
    assert {task["step"]: task["result"] for task in shown["tasks"]} == ANSWERS | {"echo": "helper: hello"}
    assert len(helper.messages) == 5 and shown["usage"]["model_calls"] == 0
    assert {scope["seen"]["a2a-version"] for scope in helper.posts} == {version}


async def test_data_and_files_come_back_readable(team_with):
    _, team = await team_with()
    shown = await team.flow(
        {"step": "data", "agent": "helper", "task": 'data {"count": 3, "share": 0.5}'},
        {"step": "use", "agent": "helper", "task": "bare {{ steps.data.data.count + 1 }}", "needs": ["data"]},
        {"step": "files", "agent": "helper", "task": "files"},
    )
    results = {task["step"]: task["result"] for task in shown["tasks"]}
    assert results["data"] == '{"count": 3, "share": 0.5}' and results["use"].startswith("4\n")
    assert "héllo" in results["files"] and "https://example.invalid/c.pdf" in results["files"]
    saved = Path(re.search(r"saved as (.*)\]", results["files"])[1])
    assert saved.read_bytes() == PNG and saved.parent == team.place.home / "received" / team.run.id
    assert "iVBOR" not in json.dumps(shown)
    await team.run.close()
    await delete.delete(team.session, team.run.id)
    assert not saved.exists()


async def test_attachments_the_chain_and_the_trace_are_sent(place, team_with):
    place.write("notes.txt", "plum")
    helper, team = await team_with()
    await team.ask("@helper read @notes.txt")
    (message,) = helper.messages
    assert (message.parts[1].filename, message.parts[1].raw) == ("notes.txt", b"plum")
    assert list(message.metadata["podium.chain"]) == ["orchestrator"]
    assert message.metadata["traceparent"] == helper.posts[0]["seen"]["traceparent"]
    assert team.run.state.trace in message.metadata["traceparent"]


@pytest.mark.parametrize("streaming", [True, False])
async def test_http_200_with_a_failed_or_rejected_task_fails_the_step(team_with, streaming):
    helper, team = await team_with(streaming=streaming)
    steps = [
        {"step": word, "agent": "helper", "task": f"{word} no stock"} for word in ("fail", "reject", "raise")
    ]
    shown = await team.flow(*steps)
    assert [task["status"] for task in shown["tasks"]] == ["failed"] * 3 and len(helper.messages) == 3
    assert [task["result"] for task in shown["tasks"][:2]] == [
        "helper failed: no stock",
        "helper rejected the task: no stock",
    ]


def cut_after_first_event(helper):
    async def app(scope, receive, send):
        cut = False

        async def cutting(event):
            nonlocal cut
            if not cut:
                cut = bool(event.get("body"))
                await send(event | {"more_body": False} if cut else event)

        await helper.app(scope, receive, cutting)

    return lambda scope: app if scope["seen"].get("accept") == "text/event-stream" else None


async def test_a_stream_that_closes_early_is_followed_by_fetching(team_with):
    helper, team = await team_with()
    helper.intercept = cut_after_first_event(helper)
    await team.begin("@helper slow")
    await eventually(lambda: len(helper.posts) > 1)
    helper.release.set()
    assert (await team.settled())["answer"] == "begun; helper finished"
    assert helper.heard == ["slow"]


def plain_reply(*results, streaming=True):
    """Answers every POST with these 0.3 results, compressed, as a server without an SDK might."""
    bodies = [json.dumps({"jsonrpc": "2.0", "id": 1, "result": each}) for each in results]
    text = "".join(f"data: {body}\r\n\r\n" for body in bodies) if streaming else bodies[0]
    kind = "text/event-stream" if streaming else "application/json"
    reply = Response(gzip.compress(text.encode()), media_type=kind, headers={"Content-Encoding": "gzip"})
    return lambda scope: reply if scope["method"] == "POST" else None


def plain_task(state, *parts, **status):
    artifacts = [{"artifactId": "a", "parts": parts}] if parts else []
    task = {"kind": "task", "id": "t", "contextId": "c", "artifacts": artifacts}
    return task | {"status": {"state": state} | status}


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_status_time_with_no_zone_is_read(team_with, streaming):
    helper, team = await team_with(version="0.3", streaming=streaming)
    stamp = {"timestamp": "2026-01-01T10:00:00.123456"}
    task = plain_task("completed", {"kind": "data", "data": {"status": stamp}}, **stamp)
    helper.intercept = plain_reply(task, streaming=streaming)
    assert json.loads((await team.ask("@helper When?"))["answer"]) == {"status": stamp}


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_task_with_no_context_is_read(team_with, streaming):
    helper, team = await team_with(version="0.3", streaming=streaming)
    task = plain_task("working" if streaming else "completed", {"text": "Four."})
    del task["contextId"]
    more = {"kind": "artifact-update", "taskId": "t", "artifact": task["artifacts"][0]}
    end = {"kind": "status-update", "taskId": "t", "contextId": None, "status": {"state": "completed"}}
    helper.intercept = plain_reply(task, more, end, streaming=streaming)
    assert (await team.ask("@helper 2 + 2?"))["answer"] == "Four." and len(helper.posts) == 1


async def test_a_message_in_mid_task_is_the_answer_only_if_nothing_follows(team_with):
    helper, team = await team_with(version="0.3")
    aside = {"kind": "message", "messageId": "m", "role": "agent", "parts": [{"text": "Hm."}]}
    helper.intercept = plain_reply(plain_task("working"), aside, plain_task("completed", {"text": "Four."}))
    assert (await team.ask("@helper 2 + 2?"))["answer"] == "Four."
    helper.intercept = plain_reply(plain_task("working"), aside)
    assert (await team.ask("@helper 2 + 2?"))["answer"] == "Hm."


async def test_silence_is_met_by_fetching_and_the_stream_stays_open(team_with, monkeypatch):
    monkeypatch.setattr(task_stream, "SILENCE_SECONDS", 0.02)
    helper, team = await team_with()
    await team.begin("@helper slow")
    await eventually(lambda: len(helper.posts) > 2 and team.run.previews)
    assert team.run.previews["t1"].text == "begun; "
    helper.release.set()
    assert (await team.settled())["answer"] == "begun; helper finished" and helper.heard == ["slow"]


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_push_takes_the_place_of_polling(team_with, monkeypatch, version):
    monkeypatch.setattr(task_stream, "SILENCE_SECONDS", 1000)
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}/push"
    helper, team = await team_with(push=True, version=version, table={"push_url": url})
    await team.begin("@helper slow")
    await eventually(lambda: helper.messages)
    assert (await helper._http.post(url, headers={"X-A2A-Notification-Token": "wrong"})).status_code == 401
    helper.release.set()
    assert (await team.settled())["answer"] == "begun; helper finished"
    assert all(scope["seen"]["accept"] != "text/event-stream" for scope in helper.posts)


@pytest.mark.parametrize(
    ("options", "suffix"),
    [
        ({"card_path": "/.well-known/agent.json"}, ""),
        ({"prefix": "/teams/a"}, "/"),
        ({"card_path": "/cards/helper.json"}, "/cards/helper.json"),
        ({}, "/a2a"),
    ],
)
async def test_a_card_is_found_wherever_it_is_usual(peer, join, open_team, options, suffix):
    join(helper=(await peer(**options)).url + suffix)
    assert (await (await open_team()).ask("@helper-skill hi"))["answer"] == "helper: hi"


@pytest.mark.parametrize(
    "claim",
    [{"protocolVersion": "0.3"}, {"protocolBinding": "HTTP+JSON"}, {"url": "http://0.0.0.0:{port}/a2a/"}],
)
async def test_a_mislabelled_agent_works_and_is_sent_the_task_once(team_with, claim):
    helper, team = await team_with()
    helper.card["supportedInterfaces"][0] |= {
        key: value.format(port=helper.port) for key, value in claim.items()
    }
    assert (await team.ask("@helper hi"))["answer"] == "helper: hi" and helper.heard == ["hi"]


async def test_a_card_that_wrongly_claims_streaming_works(team_with):
    helper, team = await team_with(streaming=False, card={"capabilities": {"streaming": True}})
    assert (await team.ask("@helper hi"))["answer"] == "helper: hi" and helper.heard == ["hi"]


async def test_credentials_go_to_the_configured_origin_alone(place, peer, team_with):
    place.env |= {"HELPER_TOKEN": "tok-0123456789", "HELPER_KEY": "key-0123456789"}
    other = await peer("other")
    scheme = {"apiKeySecurityScheme": {"location": "header", "name": "X-Helper"}}
    card = {"supportedInterfaces": other.card["supportedInterfaces"], "securitySchemes": {"key": scheme}}
    helper, team = await team_with(
        table={"token_env": "HELPER_TOKEN", "api_key_env": "HELPER_KEY"}, card=card, reply="tok-0123456789"
    )
    assert (await team.ask("@helper hi"))["answer"] == "[redacted]"
    seen = helper.posts[0]["seen"]
    assert (seen["authorization"], seen["x-helper"]) == ("Bearer tok-0123456789", "key-0123456789")
    assert not other.requests


async def test_a_redirect_to_another_origin_is_not_followed(peer, team_with, impatient):
    other = await peer("other")
    helper, team = await team_with()
    helper.intercept = lambda scope: Response(
        status_code=307, headers={"location": other.url + scope["path"]}
    )
    shown = await team.ask("@helper hi")
    assert shown["status"] == "failed" and f"redirects to {other.url}" in shown["answer"]
    assert not other.requests


async def test_missing_and_wrong_credentials_are_named(place, team_with, open_team, impatient):
    helper, team = await team_with(table={"token_env": "HELPER_TOKEN"})
    assert "HELPER_TOKEN is not set" in (await team.ask("@helper hi"))["answer"]
    place.env["HELPER_TOKEN"] = "wrong-0123456789"
    helper.intercept = lambda scope: JSONResponse({}, 401) if scope["method"] == "POST" else None
    shown = await (await open_team()).ask("@helper hi")
    assert "HTTP 401; check its token_env" in shown["answer"] and shown["tool_calls"][0]["status"] == "failed"
