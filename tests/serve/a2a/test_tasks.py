import asyncio
import base64
import json
import threading

import pytest

from tests.serve.a2a.kit import TOKENS, Rejected, answer, message, run_of, said, served, state
from tests.support.endpoint import KEY, call, refuse, say
from tests.support.harness import eventually


async def test_a_context_is_one_conversation_and_a_resent_message_runs_once(place, model):
    endpoint = model(["Plum.", "Still plum.", "Another."])
    async with served(place) as caller:
        first, again = await asyncio.gather(*(caller.send("Name a fruit", messageId="m1") for _ in range(2)))
        assert first == again and answer(first) == "Plum."
        await eventually(lambda: not caller.server.tasks.open_runs.runs)
    async with served(place) as caller:
        assert await caller.send("Name a fruit", messageId="m1") == first
        second = await caller.send("Again?", contextId=first["contextId"])
        assert answer(second) == "Still plum." and second["id"] != first["id"]
        assert endpoint.requests[1].texts("assistant") == ["Plum."]
        assert await caller.get(first) == first
        other = await caller.send("Hello", contextId="mine")
        assert other["contextId"] == "mine" and endpoint.requests[2].texts("assistant") == []
        assert "Plum" not in json.dumps(endpoint.requests[2].body)
        with pytest.raises(Rejected, match="is completed"):
            await caller.send("More", taskId=first["id"])

        page = await caller.rpc("ListTasks", pageSize=2)
        rest = await caller.rpc("ListTasks", pageSize=2, pageToken=page["nextPageToken"])
        assert [t["id"] for t in page["tasks"] + rest["tasks"]] == [other["id"], second["id"], first["id"]]
        assert (await caller.rpc("ListTasks", contextId="mine"))["totalSize"] == 1
    assert len(endpoint.requests) == 3


async def test_a_caller_sees_only_its_own_tasks_and_contexts(place, model):
    endpoint = model([call("ask_user", question="Which?"), "Hello Bob."])
    async with served(place, tokens=TOKENS) as anyone:
        ann, bob = anyone.named("ann"), anyone.named("bob")
        task = await ann.send("Ann's secret", contextId="shared")
        for attempt in (
            bob.get(task),
            bob.rpc("CancelTask", id=task["id"]),
            bob.rpc("SubscribeToTask", id=task["id"]),
            bob.rpc("ListTaskPushNotificationConfigs", taskId=task["id"]),
            bob.send("That one", taskId=task["id"]),
        ):
            with pytest.raises(Rejected, match=r"^Task not found$"):
                await attempt
        assert (await bob.rpc("ListTasks"))["tasks"] == []
        assert answer(await bob.send("Hi", contextId="shared")) == "Hello Bob."
        assert "secret" not in endpoint.requests[1].first_user
    async with served(place, tokens=TOKENS, name="another") as anyone:
        assert anyone.server.recovered == 0
        with pytest.raises(Rejected, match="not found"):
            await anyone.named("ann").get(task)


async def test_a_stream_previews_the_answer_without_secrets_then_replaces_it(place, model):
    text = f"One two three four. The key is {KEY}. Five six seven."
    model([say(text, chunk=4, pause=0.15)])
    async with served(place) as caller:
        events = [each async for each in caller.stream("SendStreamingMessage", message=message("Count"))]
    assert state(events[0]["task"]) == "working" and state(events[-1]["statusUpdate"]) == "completed"
    *previews, last = [each["artifactUpdate"] for each in events[1:-1]]
    stored = text.replace(KEY, "[redacted]")
    assert previews and stored.startswith("".join(each["artifact"]["parts"][0]["text"] for each in previews))
    assert last["lastChunk"] and not last.get("append") and last["artifact"]["parts"] == [{"text": stored}]


async def test_parts_reach_the_model_but_at_signs_attach_nothing(place, model):
    endpoint = model(lambda seen: "Read.")
    place.write("plans.txt", "the operator's plans")
    place.agent("clerk", "You are the clerk.")
    file = {"raw": base64.b64encode("naïve,1".encode()).decode(), "filename": "a.csv"}
    link = {"url": "https://files.invalid/b.pdf", "filename": "b.pdf"}
    async with served(place, agent="clerk") as caller:
        await caller.send("@coder read @plans.txt", file, link, {"data": {"order": 7}})
        with pytest.raises(Rejected) as refused:
            await caller.send({"raw": base64.b64encode(b"\xff\x00").decode()})
        assert refused.value.code == -32005
        with pytest.raises(Rejected, match="empty"):
            await caller.send(" ")
    async with served(place) as caller:
        await caller.send("@clerk read @plans.txt")
    alone, addressed = endpoint.requests
    for piece in ("@coder read @plans.txt", "naïve,1", link["url"], '{"order": 7}'):
        assert piece in alone.user
    for seen in (alone, addressed):
        assert "You are the clerk." in seen.system and "operator's plans" not in json.dumps(seen.body)


async def test_a_saved_flow_is_a_skill_and_runs_by_name_only(place):
    step = {"step": "read", "tool": "files__read", "arguments": {"path": "{{ input.file }}"}}
    place.write(".podium/flows/show.json", {"flow": "show", "steps": [step]})
    place.write("loose.json", {"flow": "loose", "steps": [step]})
    place.write("a.txt", "alpha")
    wanted = {"data": {"podium.flow": "show", "input": {"file": "a.txt"}}}
    async with served(place) as caller:
        card = (await caller.http.get("/.well-known/agent-card.json")).json()
        assert {"flow:show", "coder"} <= {skill["id"] for skill in card["skills"]}
        assert "alpha" in answer(await caller.send(wanted))
        failed = await caller.send({"data": {"podium.flow": "show", "input": {"file": "b.txt"}}})
        assert state(failed) == "failed" and "b.txt" in said(failed)
        with pytest.raises(Rejected, match=r"^The flow 'show' uses input\.file\. Add"):
            await caller.send({"data": {"podium.flow": "show"}})
        with pytest.raises(Rejected, match="No flow"):
            await caller.send({"data": {"podium.flow": "loose.json"}})
    async with served(place, agent="coder") as caller:
        with pytest.raises(Rejected, match="No flow"):
            await caller.send(wanted)


async def test_a_provider_error_pauses_the_task_and_tells_the_caller_nothing_of_it(place, model):
    endpoint = model([refuse(401, "bad key"), "Back."])
    async with served(place) as caller:
        task = await caller.send("Go")
        assert state(task) == "input_required" and "interrupted" in said(task)
        assert str(endpoint.port) not in said(task) and "bad key" not in json.dumps(task)
        assert answer(await caller.send("again", taskId=task["id"])) == "Back."
        assert "again" in endpoint.requests[1].user


async def test_work_is_cancelled_or_steered_and_what_a_stop_cut_short_is_resumed(place, model):
    release = threading.Event()
    endpoint = model(lambda seen: release.wait(60) and f"Heard {seen.user}")
    try:
        async with served(place, max_open=2) as caller:
            doomed, kept = await caller.begin("One"), await caller.begin("Two")
            await eventually(lambda: len(endpoint.requests) == 2)
            with pytest.raises(Rejected, match="2 unfinished"):
                await caller.begin("Three")
            with pytest.raises(Rejected, match="context has an unfinished task"):
                await caller.begin("Four", contextId=kept["contextId"])
            assert state(await caller.rpc("CancelTask", id=doomed["id"])) == "canceled"
            await caller.begin("in French", taskId=kept["id"])
        async with served(place) as caller:
            assert list(caller.server.tasks.open_runs.runs) == [run_of(kept)]
            updates = caller.stream("SubscribeToTask", id=kept["id"])
            assert state((await anext(updates))["task"]) == "working"
            release.set()
            assert state([each async for each in updates][-1]["statusUpdate"]) == "completed"
            assert "in French" in answer(await caller.get(kept))
    finally:
        release.set()


async def test_both_bindings_speak_both_versions(place, model):
    model(lambda seen: "Hi.")
    async with served(place) as caller:
        http = caller.http
        rest = await http.post("/message:send", json={"message": message("Hi")}, headers=caller.headers)
        assert answer(rest.json()["task"]) == "Hi." and rest.headers["content-type"] == "application/json"
        assert (await http.get("/tasks", params={"A2A-Version": "1.0"})).json()["totalSize"] == 1
        old = {"messageId": "a", "role": "user", "parts": [{"kind": "text", "text": "Hi"}]}
        body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": old}}
        assert (await http.post("/", json=body)).json()["result"]["status"]["state"] == "completed"
        old = {"messageId": "b", "role": "ROLE_USER", "content": [{"text": "Hi"}]}
        rest = await http.post("/v1/message:send", json={"message": old, "configuration": {"blocking": True}})
        assert answer(rest.json()["task"]) == "Hi."

        both, legacy = [await http.get(f"/.well-known/{name}.json") for name in ("agent-card", "agent")]
        assert both.json() == legacy.json() and both.json()["url"] == caller.server.url
        current = (await http.get(both.url, headers=caller.headers)).json()
        assert "url" not in current
        for path in ("/1.0/.well-known/agent-card.json", "/.well-known/agent-card.json?A2A-Version=1.0"):
            assert (await http.get(path)).json() == current
        assert (await http.get(both.url, headers={"If-None-Match": both.headers["etag"]})).status_code == 304
