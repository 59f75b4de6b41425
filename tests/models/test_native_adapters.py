"""What Anthropic, OpenAI's Responses API and Gemini each need. The endpoints refuse what they refuse."""

import base64
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Pillow

from podium.core.messages import Image, Message, ToolSpec
from podium.models import retry
from podium.models.adapters import anthropic_messages, gemini, openai_responses
from podium.models.endpoints import Endpoint, EndpointResolver, Options
from podium.models.errors import ModelError
from podium.models.history_repair import repair
from podium.models.types import ModelConfig, ModelInfo, ModelRequest
from tests.models.conftest import TOOLS
from tests.models.test_openai_request import MESSAGES, PIXEL, after_restart, asking, result
from tests.support import endpoint_anthropic, endpoint_gemini, endpoint_responses
from tests.support.endpoint import FORMATS, KEY, Reply, Seen, call, calls, refuse, say

NATIVE = ["anthropic", "responses", "gemini"]
BRIDGED = [pytest.param(f"{name} by litellm", marks=pytest.mark.slow) for name in NATIVE]
native = pytest.mark.parametrize("via", NATIVE)
everywhere = pytest.mark.parametrize("via", ["direct", "litellm", *NATIVE, *BRIDGED])
WOVEN = calls(
    ("read", {"n": "a"}), ("write", {"n": "b"}), text="Now é.", reasoning="Hm.", interleaved=True, chunk=2
)
LAST_RELEASE = json.loads(Path(__file__).with_name("litellm_replies.json").read_text())
"""By model, a reply as release 0.1.0 stored it, through litellm."""


def dig(body, path):
    for key in path.split("."):
        body = body.get(key) if body else None
    return body


@pytest.mark.parametrize("stream", [True, False])
async def test_claudes_blocks_go_back_as_they_came(rig, stream):
    it = rig([WOVEN, "Done."], "anthropic", stream=stream)
    await it.ask("Go", *after_restart(await it.ask("Go")))
    first, second = it.endpoint.requests
    blocks = second.body["messages"][1]["content"]
    assert [block["type"] for block in blocks] == ["thinking", "tool_use", "thinking", "text", "tool_use"]
    ids = iter(["call_1", "call_2"])
    given = WOVEN.using(calls=[type(c)(c.name, c.arguments, next(ids)) for c in WOVEN.calls])
    assert blocks == endpoint_anthropic.whole(given, first)["content"]


@pytest.mark.parametrize("stream", [True, False])
async def test_openais_items_go_back_as_they_came_and_nothing_is_stored_there(rig, stream):
    it = rig([WOVEN, "Done."], "responses", stream=stream)
    await it.ask("Go", *after_restart(await it.ask("Go")))
    first, second = (seen.body for seen in it.endpoint.requests)
    thought, read, again, text, write = second["input"][1:6]
    assert thought["encrypted_content"] == again["encrypted_content"] == endpoint_responses.SIGNATURE
    assert (text["phase"], text["content"][0]["text"], text["id"][:4]) == ("commentary", "Now é.", "msg_")
    assert (read["arguments"], write["name"], write["id"][:3]) == ('{"n": "a"}', "write", "fc_")
    assert (second["store"], [tool["strict"] for tool in second["tools"]]) == (False, [False, False])
    assert first["prompt_cache_key"] == second["prompt_cache_key"]


async def test_geminis_parts_go_back_with_each_signature_where_it_was(rig):
    it = rig([WOVEN, say("Fine.", reasoning="So.", chunk=2), "Done."], "gemini")
    history = ["Go", *after_restart(await it.ask("Go"))]
    await it.ask(*history, *after_restart(await it.ask(*history)), "More")
    _, made, _, said, _ = (content["parts"] for content in it.endpoint.requests[2].body["contents"])
    signed = {"thoughtSignature": endpoint_gemini.SIGNATURE}
    assert made == [
        {"thought": True, "text": "Hm."},
        {"text": "Now é."},
        {"functionCall": {"name": "read", "args": {"n": "a"}, "id": "call_1"}} | signed,
        {"functionCall": {"name": "write", "args": {"n": "b"}, "id": "call_2"}},
    ]
    assert said == [{"thought": True, "text": "So."}, {"text": "Fine."}, {"text": ""} | signed]


@native
async def test_text_and_arguments_are_stored_once(rig, via):
    reply = await rig([calls(("read", '{"n":"plum"}'), text="pear", reasoning="Hm.")], via).ask()
    stored = reply.message.model_dump_json()
    assert (stored.count("plum"), stored.count("pear")) == (1, 1)


@native
async def test_a_reply_that_was_shortened_since_is_sent_as_it_is_now(rig, via):
    it = rig([WOVEN, "Done."], via)
    message, *results = after_restart(await it.ask("Go"))
    clipped = [each.model_copy(update={"arguments": {"clipped": ""}}) for each in message.calls]
    await it.ask("Go", message.model_copy(update={"content": "Cut", "calls": clipped}), *results)
    sent = json.dumps(it.endpoint.requests[1].messages)
    assert "Cut" in sent and sent.count("clipped") == 2 and "Now" not in sent


@pytest.mark.parametrize("via", ["anthropic", BRIDGED[0]])
@pytest.mark.parametrize(
    ("change", "kept"),
    [("nothing", 2), ("system", 0), ("tools", 0), ("opening", 0), ("result", 1), ("first reply", 0)],
)
async def test_thinking_bound_to_an_old_prefix_is_dropped_and_later_thinking_is_kept(rig, via, change, kept):
    it = rig(lambda seen: call("read").using(reasoning=f"Step {len(it.endpoint.requests)}."), via)
    history, options = ["Go"], {}

    async def step():
        message = (await it.ask(*history, **options)).message
        own = message.calls[0].model_copy(update={"id": f"c{len(history)}"})
        history.extend([message.model_copy(update={"calls": (own,)}), result(own.id)])
        return json.dumps(it.endpoint.requests[-1].body).count('"signature"')

    assert [await step(), await step()] == [0, 1]
    options = {"system": {"system": "Be kind."}, "tools": {"tools": TOOLS[:1]}}.get(change, {})
    if change == "opening":
        history[0] = "A summary."
    elif change == "result":
        history[2] = result(history[2].call, "[masked]")
    elif change == "first reply":
        del history[1:3]
    assert [await step(), await step()] == [kept, kept + 1]
    assert not it.endpoint.refusals


@pytest.mark.parametrize(
    ("via", "complaint", "mark"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block.", '"signature"'),
        ("responses", "The encrypted content gAAA could not be verified.", endpoint_responses.SIGNATURE),
        ("gemini", "Corrupted thought signature.", endpoint_gemini.SIGNATURE),
    ],
)
async def test_reasoning_that_is_refused_all_the_same_is_left_out_from_then_on(rig, via, complaint, mark):
    thought = call("read").using(reasoning="Hm.")
    it = rig([thought, refuse(400, complaint), thought, "Done."], via, retries=0)
    history = ["Go", *after_restart(await it.ask("Go"))]
    await it.ask(*history, *after_restart(await it.ask(*history)))
    assert [json.dumps(seen.body).count(mark) for seen in it.endpoint.requests] == [0, 1, 0, 1]
    assert not it.endpoint.refusals


@pytest.mark.parametrize(
    ("model", "mark", "sent_back"),
    [
        ("anthropic/claude-sonnet-4-6", endpoint_anthropic.SIGNATURE, True),
        ("anthropic/claude-sonnet-5-5", endpoint_anthropic.SIGNATURE, False),
        ("gemini/gemini-3.5-flash", endpoint_gemini.SIGNATURE, True),
        ("openai/responses/gpt-6.2-sol", endpoint_responses.SIGNATURE, True),
    ],
)
async def test_a_thread_stored_by_the_last_release_carries_on(rig, model, mark, sent_back):
    it = rig(["Done."], model=model)
    await it.ask("Go", Message.model_validate(LAST_RELEASE[model]), result("c1", "A"), result("c2", "B"))
    [seen] = it.endpoint.requests
    assert (seen.results, seen.texts("assistant")[0]) == (["A", "B"], "Reading.")
    assert json.dumps(seen.body).count(mark) == sent_back


@pytest.mark.slow
@native
async def test_a_native_thread_carries_on_through_litellm(rig, via):
    reply = await rig([WOVEN], via).ask("Go")
    it = rig(["Done."], f"{via} by litellm")
    assert (await it.ask("Go", *after_restart(reply))).message.content == "Done."


@everywhere
async def test_a_refused_reply_never_runs_its_call(rig, via):
    it = rig([call("write", n="a").using(finish="refusal", error="It looked like malware")], via)
    reason = {"anthropic": ": It looked like malware", "gemini": ": SAFETY"}.get(via, "")
    with pytest.raises(ModelError, match=f"withheld the reply{reason}"):
        await it.ask()


@pytest.mark.parametrize("via", ["direct", *NATIVE])
async def test_pings_count_as_life_but_not_for_ever(rig, via, monkeypatch):
    options = {"first_chunk_seconds": 0.5, "idle_seconds": 0.5, "retries": 0}
    it = rig(["Warm.", say("Hi", pings=35, pause=0.02), say("Hi", pings=10_000, pause=0.02)], via, **options)
    it.endpoint.typed = False  # Importing an SDK outlasts these deadlines.
    await it.ask()
    assert (await it.ask()).message.content == "Hi"
    monkeypatch.setattr(retry, "LONGEST_UNSEEN", 0)
    with pytest.raises(ModelError, match="timed out"):
        await it.ask()


GROQ = {"model": "groq/openai/gpt-oss-120b", "env": {"GROQ_API_BASE": "{url}", "GROQ_API_KEY": KEY}}
FAILED = {"message": "Bad.", "type": "invalid_request_error", "code": "tool_use_failed"}
FAILED["failed_generation"] = "<function=write>the context length"


@pytest.mark.parametrize(
    ("via", "failure", "where"),
    [
        ("gemini", say("I will now write the file.", finish="malformed"), {}),
        pytest.param("gemini by litellm", say("I will.", finish="malformed"), {}, marks=pytest.mark.slow),
        ("direct", Reply(status=400, raw=json.dumps({"error": FAILED}).encode()), {}),
        ("direct", Reply(status=400, raw=json.dumps({"error": FAILED}).encode()), GROQ),
        ("direct", Reply(raw=f"data: {json.dumps({'error': FAILED})}\n\n".encode()), GROQ),
    ],
)
async def test_a_malformed_call_is_asked_for_again(rig, via, failure, where):
    it = rig([failure, call("write", n="a"), *[failure] * 4], via, **where)
    reply = await it.ask()
    assert ([c.name for c in reply.message.calls], it.preview) == (["write"], [])
    with pytest.raises(ModelError, match="wrote a malformed tool call"):
        await it.ask()


@pytest.mark.parametrize(("provider", "echoed"), [("cerebras", False), ("groq", False), ("moonshot", True)])
async def test_plain_reasoning_goes_back_only_where_it_is_wanted(rig, provider, echoed):
    env = {f"{provider.upper()}_API_BASE": "{url}", f"{provider.upper()}_API_KEY": KEY}
    it = rig(["Done."], model=f"{provider}/some-model", env=env)
    await it.ask("Go", asking("a", model=it.model, provider={"reasoning_content": "Hm."}), result("a"))
    assert ("Hm." in json.dumps(it.endpoint.requests[0].body)) == echoed


def picture(size, kind="PNG", media_type="image/png"):
    Pillow.new("RGB", size, "red").save(data := io.BytesIO(), kind)
    return Image(media_type=media_type, base64=base64.b64encode(data.getvalue()).decode())


@native
async def test_images_are_scaled_converted_or_left_out(rig, via):
    damaged = Image(media_type="image/png", base64=PIXEL.base64[:40])
    odd = [picture((128, 9000)), picture((9, 9), "JPEG"), picture((9, 9), "BMP", "image/bmp"), damaged]
    it = rig(["Fine."], via)
    await it.ask("Go", asking("a"), result("a", images=[*odd, *[PIXEL] * 20]))
    [seen] = it.endpoint.requests
    assert seen.images == 23 and "1 image(s) left out: damaged" in seen.results[0]


async def test_the_oldest_of_too_many_images_are_left_out(rig):
    it = rig(["Fine."], "anthropic")
    await it.ask(*(Message(role="user", content=f"#{n}", images=[PIXEL]) for n in range(101)))
    [seen] = it.endpoint.requests
    assert seen.images == 51 and "#49\n[1 image(s) left out" in seen.user and "#50\n[" not in seen.user


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("anthropic/claude-sonnet-9-1", 1_000_000),
        ("claude-sonnet-9-20290101", 1_000_000),
        ("anthropic/claude-sonata-9", 1_000_000),
        ("anthropic/claude-haiku-4-6", 200_000),
        ("bedrock/us.anthropic.claude-opus-9-v1:0", 1_000_000),
        ("openrouter/anthropic/claude-opus-9.1", 1_000_000),
        ("openai/gpt-9-sol", 922_000),
        ("gemini/gemini-9.5-flash", 1_048_576),
    ],
)
def test_a_model_newer_than_the_price_data_has_its_familys_abilities_and_no_price(index_cache, name, window):
    info = EndpointResolver(ModelConfig({}, {}, {}, index_cache)).info(name)
    assert (info.window, info.vision, info.native_tools, info.rates) == (window, True, True, ())


@pytest.mark.parametrize(
    ("model", "level", "path", "sent"),
    [
        ("anthropic/claude-sonnet-5-5", "xhigh", "output_config.effort", "xhigh"),
        ("anthropic/claude-sonnet-5-5", "none", "output_config.effort", "low"),
        ("anthropic/claude-sonnet-4-6", "none", "thinking.type", "disabled"),
        ("anthropic/claude-sonnet-4-6", None, "temperature", 0.5),
        ("anthropic/claude-sonnet-5-5", None, "temperature", None),
        ("anthropic/claude-haiku-4-5", "low", "thinking.budget_tokens", 2048),
        ("openai/responses/gpt-6.2-sol", "minimal", "reasoning.effort", "low"),
        ("openai/responses/gpt-4.1", "high", "reasoning", None),
        ("openai/mock", "high", "reasoning_effort", "high"),
        ("gemini/gemini-3.8-flash", "none", "generationConfig.thinkingConfig.thinkingLevel", "LOW"),
        ("gemini/gemini-3.5-flash", "max", "generationConfig.thinkingConfig.thinkingLevel", "HIGH"),
        ("gemini/gemini-2.5-pro", "medium", "generationConfig.thinkingConfig.thinkingBudget", 8192),
    ],
)
async def test_reasoning_is_asked_for_at_the_nearest_level_that_the_model_takes(
    rig, model, level, path, sent
):
    it = rig(["Fine."], model=model)
    await it.ask(reasoning=level, temperature=0.5)
    assert dig(it.endpoint.requests[0].body, path) == sent


async def test_a_fixed_thinking_budget_waits_for_the_turn_that_another_model_began(rig):
    it = rig(["Fine.", "Fine."], model="anthropic/claude-haiku-4-5", reasoning="low")
    await it.ask("Go", asking("a"), result("a"))
    await it.ask("Go", asking("a"), result("a"), Message(role="assistant", content="Fine."), "More")
    assert ["thinking" in seen.body for seen in it.endpoint.requests] == [False, True]


@everywhere
async def test_headers_extra_body_and_reasoning_reach_every_provider(rig, via):
    extra = {"generationConfig": {"seed": 7}} if "gemini" in via else {"service_tier": "auto"}
    it = rig(["Fine."], via, headers={"X-Team": "blue"}, extra_body=extra, reasoning="high")
    await it.ask(max_tokens=30_000)
    [seen] = it.endpoint.requests
    assert seen.headers["x-team"] == "blue" and "30000" in json.dumps(seen.body)
    assert dig(seen.body, "generationConfig.seed") == 7 or seen.body["service_tier"] == "auto"
    # litellm drops the level for a model that it does not know.
    assert via == "litellm" or '"high"' in json.dumps(seen.body).lower()


COUNT = {
    "type": "object",
    "properties": {"n": {"$ref": "#/$defs/n"}},
    "$defs": {"n": {"type": "integer", "minimum": 1}},
}


@pytest.mark.parametrize(
    ("model", "schema", "path", "enforced"),
    [
        ("anthropic/claude-sonnet-5-5", COUNT, "output_config.format.schema.properties.n.type", True),
        ("anthropic/claude-sonnet-5-5", {"type": "object"}, "output_config", False),
        ("anthropic/claude-sonnet-5-5", COUNT | {"$defs": {"n": COUNT}}, "output_config", False),
        ("openai/responses/gpt-6.2-sol", COUNT, "text.format.schema", True),
        ("openai/responses/gpt-6.2-sol", {"type": "array"}, "text", False),
        ("gemini/gemini-3.5-flash", COUNT, "generationConfig.responseJsonSchema", True),
        ("gemini/gemini-2.5-pro", COUNT, "generationConfig.responseJsonSchema", False),
        ("openai/mock", COUNT, "response_format", False),
    ],
)
async def test_a_schema_is_sent_only_where_it_works_beside_tools(rig, model, schema, path, enforced):
    it = rig(["{}"], model=model)
    await it.ask(schema=schema)
    [seen] = it.endpoint.requests
    assert (bool(dig(seen.body, path)), seen.tools) == (enforced, ["read", "write"])


async def test_gemini_can_call_a_tool_whose_name_starts_with_a_digit(rig):
    it = rig(lambda seen: call(seen.tools[0]), "gemini")
    tool = ToolSpec(name="1password__get", parameters={"type": "object", "properties": {}})
    assert (await it.ask(tools=[tool])).message.calls[0].name == tool.name


async def test_claudes_cache_reads_and_writes_are_priced(rig):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100}
    message = {
        "type": "message",
        "content": [{"type": "text", "text": "Hi"}],
        "usage": usage | {"output_tokens": 1},
    }
    it = rig([Reply(raw=json.dumps(message).encode())], "anthropic")
    reply, rate = await it.ask(), (await it.models.info(it.model)).rate(0)
    assert (reply.usage.tokens_in, reply.usage.tokens_cached) == (1110, 1000)
    expected = 10 * rate.read + 1000 * rate.cache_read + 100 * rate.cache_write + rate.write
    assert reply.usage.cost == pytest.approx(expected)


WRITERS = {"anthropic": anthropic_messages, "responses": openai_responses, "gemini": gemini}


@native
@settings(derandomize=True, deadline=None, max_examples=60)
@given(messages=st.lists(MESSAGES, max_size=8))
def test_any_history_becomes_a_valid_one(via, messages):
    endpoint = Endpoint(ModelInfo("m", vision=True), Options(), via, "m", api=via)
    body = WRITERS[via].body(ModelRequest("m", "System", repair(messages), TOOLS), endpoint)
    seen = Seen(via, "", {"anthropic-version": "2026-10-21"}, body, 0)
    FORMATS[via].check_types(seen)
    FORMATS[via].read(seen, set())
    assert len(seen.results) == sum(len(message.calls) for message in messages)
