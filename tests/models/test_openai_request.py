"""Whatever was stored, the provider gets a history that it accepts. The endpoint refuses any other."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.messages import Image, Message, ToolCall
from podium.models.adapters import openai_request
from podium.models.endpoints import Endpoint, Options
from podium.models.history_repair import NO_RESULT, repair
from podium.models.types import ModelInfo, ModelRequest
from tests.support import endpoint_anthropic, endpoint_gemini, endpoint_openai, endpoint_responses
from tests.support.endpoint import MODELS, Seen, calls, say

everywhere = pytest.mark.parametrize("via", ["direct", "litellm", "responses", "anthropic", "gemini"])
PIXEL = Image(
    media_type="image/png",
    base64="iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
)


def asking(*ids, wire=None, name="read", **more):
    made = [ToolCall(id=id_, wire_id=id_ if wire is None else wire, name=name) for id_ in ids]
    return Message(role="assistant", calls=made, **more)


def result(id_, text="ok", **more):
    return Message(role="tool", call=id_, content=text, **more)


def after_restart(reply):
    """The reply as the journal gives it back, with our ids filled in, and a result for each call."""
    stored = json.loads(reply.message.model_dump_json())
    for number, call in enumerate(stored["calls"]):
        call["id"] = f"ours{number}"
    return [Message.model_validate(stored), *(result(call["id"]) for call in stored["calls"])]


def wire_ids(seen):
    return [call["id"] for message in seen.messages for call in message.get("tool_calls", ())]


@everywhere
@pytest.mark.parametrize("stream", [True, False])
async def test_reasoning_and_signatures_go_back(rig, via, stream):
    first = calls(("read", {}), ("write", {}), reasoning="Let me think.", chunk=4)
    it = rig([first, say("Done.")], via, stream=stream)
    reply = await it.ask("Go")
    assert reply.message.content == ""
    await it.ask("Go", *after_restart(reply))
    sent = json.dumps(it.endpoint.requests[1].body)
    if signer := {"gemini": endpoint_gemini, "responses": endpoint_responses}.get(via):
        assert signer.SIGNATURE in sent
    else:
        assert sent.count('"Let me think."') == 1
        assert wire_ids(it.endpoint.requests[1]) == ["call_1", "call_2"]


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(MODELS, 2)))
async def test_a_model_switch_drops_what_the_new_model_would_refuse(rig, first, second):
    it = rig([calls(("read", {}), reasoning="Private."), say("Done.")])
    reply = await it.ask("Go", model=MODELS[first])
    await it.ask("Go", *after_restart(reply), model=MODELS[second])
    sent = json.dumps(it.endpoint.requests[1].body)
    assert it.endpoint.requests[1].results == ["ok"]
    for private in ("Private.", endpoint_gemini.SIGNATURE, endpoint_anthropic.SIGNATURE):
        assert private not in sent


@everywhere
async def test_a_cancel_after_the_first_of_three_calls(rig, via):
    it = rig(["Fine."], via)
    await it.ask(
        "Go", asking("a", "b", "c"), result("a", ""), Message(role="assistant"), " ", "Something else"
    )
    [seen] = it.endpoint.requests
    assert seen.results == [openai_request.NO_OUTPUT, NO_RESULT, NO_RESULT]
    assert seen.user == "Something else"


@everywhere
@pytest.mark.parametrize("wire", ["", "same", "functions.read:0", "x" * 90])
async def test_ids_that_are_absent_repeated_or_illegal_are_replaced(rig, via, wire):
    it = rig(["Fine."], via)
    turns = [asking("a", "b", wire=wire), result("b", "B"), result("a", "A")]
    await it.ask("Go", *turns, asking("c", wire=wire, name="no such.tool"), "Wait", result("c", "C"))
    assert it.endpoint.requests[0].results == ["A", "B", "C"]


@everywhere
async def test_a_history_with_calls_can_be_sent_without_tools(rig, via):
    it = rig(["Fine."], via)
    await it.ask(
        asking("a"), result("a"), result("gone", "orphan"), Message(role="assistant", content="Hm"), tools=()
    )
    [seen] = it.endpoint.requests
    assert seen.results == ["ok"]
    assert "orphan" in seen.texts("user")[1]


@everywhere
@pytest.mark.parametrize("vision", [True, False])
async def test_images_reach_only_a_model_that_sees(rig, via, vision):
    it = rig(["A dot."], via, vision=vision)
    shown = Message(role="user", images=[PIXEL])
    await it.ask(shown, asking("a", "b"), result("a", images=[PIXEL]), result("b"))
    [seen] = it.endpoint.requests
    assert seen.images == 2 * vision
    assert ("cannot see" in seen.results[0]) != vision
    assert PIXEL.base64 not in json.dumps(seen.messages)


async def test_anthropic_gets_cache_breakpoints(rig):
    it = rig(["Fine."], "anthropic")
    await it.ask("Go", asking("a"), result("a"), asking("b"), result("b"))
    body = it.endpoint.requests[0].body
    assert body["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert ["cache_control" in json.dumps(m) for m in body["messages"]] == [False, False, True, False, True]


IDS = st.sampled_from("abcd")
TEXTS = st.sampled_from(["", " ", "text"])
CALLS = st.builds(
    ToolCall,
    id=IDS,
    wire_id=st.sampled_from(["", "w", "a.b", "x" * 50]),
    name=st.sampled_from(["read", "", "a b"]),
)
MESSAGES = st.one_of(
    st.builds(Message, role=st.just("user"), content=TEXTS),
    st.builds(Message, role=st.just("assistant"), content=TEXTS, calls=st.lists(CALLS, max_size=3)),
    st.builds(
        Message, role=st.just("tool"), content=TEXTS, call=IDS, images=st.lists(st.just(PIXEL), max_size=1)
    ),
)


def written(messages, provider="openai", **more):
    endpoint = Endpoint(ModelInfo("m", vision=True), Options(), provider, "m", api="openai_chat", **more)
    return openai_request.body(ModelRequest("m", "System", repair(messages)), endpoint)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(MESSAGES, max_size=8), st.booleans())
def test_any_history_becomes_a_valid_one(messages, self_hosted):
    seen = Seen("openai", "", {}, written(messages, self_hosted=self_hosted), 0)
    endpoint_openai.read(seen, set())
    assert len(seen.results) == sum(len(message.calls) for message in messages)
    assert seen.last_role != "assistant"


def test_a_longer_conversation_keeps_the_prefix():
    early = [Message(role="user", content="Go"), asking("a", "b", wire=""), result("a"), result("b")]
    before = written(early)["messages"]
    assert written([*early, asking("c", wire=""), result("c")])["messages"][: len(before)] == before


def test_mistral_gets_ids_of_nine_characters():
    sent = written([asking("call_12345"), result("call_12345")], "mistral")["messages"]
    assert len(sent[-1]["tool_call_id"]) == 9
