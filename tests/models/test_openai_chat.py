"""The quirks of servers that call themselves OpenAI-compatible."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.models import retry
from podium.models.adapters.openai_tool_calls import ToolCallFragments
from podium.models.deltas import Stop
from podium.models.errors import ModelError
from podium.models.outages import Outage
from podium.models.reply_builder import ReplyBuilder
from podium.models.types import ModelInfo, ModelRequest
from tests.support import endpoint_openai
from tests.support.endpoint import Reply, calls, refuse, say

HI = '{"choices": [{"delta": {"content": "Hi\u2028"}}]}'
STOP = '{"choices": [{"delta": {}, "finish_reason": "stop"}]}'


@pytest.mark.parametrize(
    "body",
    [
        f"data: {HI}\n\ndata: [DONE]\n\n",
        f"\ufeff: waiting\r\n\r\nevent: x\r\ndata:{HI}\r\n\r\ndata:\r\n\r\ndata:{STOP}",
        f"data: {HI}\ndata: {STOP}\n",
        f"data: {HI[:12]}\ndata: {HI[12:]}\n\ndata: {STOP}\n\n",
        '{\n "choices": [{"message": {"content": [{"type": "text", "text": "Hi\u2028"}]}}]\n}',
    ],
)
async def test_ways_of_framing_a_reply(rig, body):
    reply = await rig([Reply(raw=body.encode())]).ask()
    assert (reply.message.content, reply.truncated) == ("Hi\u2028", False)


@pytest.mark.parametrize(
    "body", [b"<html>Sign in</html>", b'{"ok": true}', b"data: [1]\n\n", b'data: {"choices": [3]}']
)
async def test_something_else_at_the_address(rig, body):
    with pytest.raises(ModelError, match=r"did not answer as a model endpoint does.*Check OPENAI_BASE_URL"):
        await rig([Reply(raw=body)]).ask()


async def test_a_parameter_that_the_server_names_as_unwanted_is_left_out_from_then_on(rig):
    def script(seen):
        if "max_tokens" in seen.body:
            return refuse(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return refuse(422, "Extra input: stream_options") if "stream_options" in seen.body else say("Hi")

    it = rig(script)
    await it.ask(max_tokens=9, temperature=0)
    await it.ask(max_tokens=9, temperature=0)
    assert len(it.endpoint.requests) == 4
    assert it.endpoint.requests[-1].body.items() >= {"max_completion_tokens": 9, "temperature": 0}.items()


async def test_retry_after_as_a_date(rig):
    with pytest.raises(Outage):
        await rig([refuse(503, retry_after="Wed, 21 Oct 2099 07:28:00 GMT")]).ask()


async def test_a_connection_is_used_again_and_needs_no_key(rig):
    it = rig(["One", "Two"], env={"OPENAI_API_KEY": ""})
    await it.ask()
    first = set(it.endpoint.connections)
    await it.ask()
    assert len(first) == 1
    assert it.endpoint.connections == first
    assert "authorization" not in it.endpoint.requests[0].headers


async def test_a_reply_without_end_is_cut(rig, monkeypatch):
    monkeypatch.setattr(retry, "MAX_REPLY_CHARS", 100)
    reply = await rig([say("x" * 1000, chunk=50, fault="hang", after=-3)]).ask()
    assert (len(reply.message.content), reply.truncated) == (150, True)


async def test_a_model_without_native_calls_is_given_a_schema(rig):
    it = rig(lambda seen: "Plain words.", native_tools=False)
    await it.ask()
    first = it.endpoint.requests[0]
    assert first.tools == []
    assert first.body["response_format"]["type"] == "json_schema"


async def test_openrouters_reasoning_details_are_joined(rig):
    parts = [{"text": "Let me "}, {"text": "think."}, {"signature": "s"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0} | part]} for part in parts]
    body = "".join(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in deltas)
    reply = await rig([Reply(raw=f"{body}data: {STOP}\n\n".encode())]).ask()
    [detail] = reply.message.provider["reasoning_details"]
    assert (detail["text"], detail["signature"]) == ("Let me think.", "s")


TEXTS = st.text('{}"\\ a\n', max_size=6)
VALUES = st.dictionaries(TEXTS, TEXTS | st.dictionaries(TEXTS, TEXTS, max_size=1), min_size=1, max_size=2)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(
        st.tuples(st.sampled_from(["read", "write"]), VALUES, st.sampled_from(["", "a", "b"])), max_size=4
    ),
    st.sampled_from(["normal", "zero", "none", "from_one", "interleaved", "repeat_head"]),
    st.integers(0, 7),
)
def test_calls_survive_any_fragmenting(wanted, numbering, chunk):
    fragments, builder = ToolCallFragments(), ReplyBuilder()
    for fragment in endpoint_openai.fragments(calls(*wanted, numbering=numbering, chunk=chunk)):
        if delta := fragments.add(fragment):
            builder.add(delta)
    builder.add(Stop("end"))
    reply = builder.build(ModelRequest("m", "", []), ModelInfo("m"))
    assert [(call.name, call.arguments, call.wire_id) for call in reply.message.calls] == wanted
