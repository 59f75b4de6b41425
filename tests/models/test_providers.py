"""What particular providers put in their errors and bills, over both adapters."""

import json

import pytest

from podium.models.errors import ContextOverflow, ModelError, Unexplained
from tests.support.endpoint import KEY, Reply, refuse, say

both_adapters = pytest.mark.parametrize("via", ["direct", "litellm"])
OPENROUTER = {
    "model": "openrouter/openai/gpt-4.1",
    "env": {"OPENROUTER_API_BASE": "{url}", "OPENROUTER_API_KEY": KEY},
}


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def stream(*events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    return Reply(raw=body.encode(), headers={"Content-Type": "text/event-stream"})


def failure(status, error):
    return Reply(status=status, raw=json.dumps({"error": error}).encode())


def relayed(message):
    raw = json.dumps({"error": {"message": message}})
    return failure(400, {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}})


@pytest.mark.parametrize(
    ("via", "reason"), [("direct", "abort"), ("litellm", "abort"), ("direct", "insufficient_system_resource")]
)
@pytest.mark.parametrize(
    "begun",
    [{"content": "Half an ans"}, {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "write"}}]}],
)
async def test_a_reply_that_the_server_gives_up_on_is_asked_for_again(rig, via, reason, begun):
    it = rig([stream(chunk(**begun), chunk(reason)), say("Whole.")], via)
    reply = await it.ask()
    assert (reply.message.content, "".join(it.preview), reply.message.calls) == ("Whole.", "Whole.", ())


@both_adapters
@pytest.mark.parametrize(
    ("fee", "own_key", "expected"), [(0, True, 0.5), (0.25, True, 0.75), (0.5, False, 0.5), (0, False, 0)]
)
async def test_openrouters_bill(rig, via, fee, own_key, expected):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11, "cost": fee, "is_byok": own_key}
    usage["cost_details"] = {"upstream_inference_cost": 0.5}
    it = rig([stream(chunk(content="Hi"), chunk("stop"), chunk() | {"usage": usage})], via, **OPENROUTER)
    assert (await it.ask()).usage.cost == expected


@both_adapters
@pytest.mark.parametrize(
    ("reply", "where"),
    [
        (failure(400, {"message": "the request exceeds the available context size", "n_ctx": 8192}), {}),
        (failure(400, {"message": "The prompt (length 9000) is over the maximum model length of 8192."}), {}),
        (relayed("prompt is too long: 9000 tokens > 8192 maximum"), OPENROUTER),
    ],
)
async def test_the_window_that_a_server_names(rig, via, reply, where):
    with pytest.raises(ContextOverflow) as caught:
        await rig([reply], via, **where).ask()
    assert caught.value.window == 8192


@both_adapters
@pytest.mark.parametrize(
    ("reply", "where", "words"),
    [
        (relayed("The schema is invalid."), OPENROUTER, r"refused the request \(The schema is invalid\)"),
        (refuse(404, "No endpoints found that support tool use."), OPENROUTER, "native_tools = false"),
        (refuse(400, "Your organization must be verified to stream this model."), {}, "stream = false"),
        (failure(500, "Too little memory."), {}, r"HTTP 500 \(Too little memory\)"),
        (stream(chunk(content="Ha"), {"error": "The runner died."}), {}, r"\(The runner died\)"),
        (stream({"error": {"message": "Bad template.", "code": 400}}), {}, r"refused the request \(Bad"),
    ],
)
async def test_an_error_gives_the_servers_own_cause(rig, via, reply, where, words):
    with pytest.raises(ModelError, match=words):
        await rig([reply], via, retries=0, **where).ask()


@both_adapters
async def test_moderation_is_blamed_on_neither_the_key_nor_the_length(rig, via):
    error = {"message": "Your input was flagged.", "code": 403, "metadata": {"flagged_input": "Hi"}}
    with pytest.raises(
        ModelError, match=r"refused the request for its content \(Your input was flagged\)"
    ) as caught:
        await rig([failure(403, error)], via, **OPENROUTER).ask()
    assert not isinstance(caught.value, Unexplained)


@both_adapters
async def test_credit_held_by_other_requests_is_waited_for(rig, via):
    it = rig([refuse(402, "Too much is in flight.", retry_after=0.01), say("Fine.")], via, **OPENROUTER)
    assert (await it.ask()).message.content == "Fine."
    with pytest.raises(ModelError, match="out of credit"):
        await rig([refuse(402, "Pay first.")], via, **OPENROUTER).ask()
