"""One suite of replies, sound and faulty, over every adapter and wire format."""

import asyncio
import json
import threading

import pytest

from podium.models.errors import ContextOverflow, ModelError
from podium.models.outages import Outage
from podium.models.reply_builder import CUT_OFF
from tests.support.endpoint import KEY, Reply, call, calls, refuse, say


def over(*ways):
    bridged = [f"{way} by litellm" for way in ways if way not in ("direct", "litellm")]
    slow = [pytest.param(way, marks=pytest.mark.slow) for way in bridged]
    return pytest.mark.parametrize("via", [*ways, *slow])


everywhere = over("direct", "litellm", "responses", "anthropic", "gemini")
both_adapters = over("direct", "litellm")
# Gemini sends each call whole, as an object.
streamed_arguments = over("direct", "litellm", "responses", "anthropic")


def made(reply):
    return [(each.name, each.arguments, each.error) for each in reply.message.calls]


@everywhere
@pytest.mark.parametrize("stream", [True, False])
async def test_text_calls_and_usage(rig, via, stream):
    text = "Reading 你好\u2028 now."
    both = calls(("read", {"n": "a"}), ("write", {"n": "b"}), text=text, chunk=3, usage=(50, 7, 20))
    it = rig([both], via, stream=stream)
    reply = await it.ask("Go")
    assert reply.message.content == "".join(it.preview) == text
    assert made(reply) == [("read", {"n": "a"}, None), ("write", {"n": "b"}, None)]
    assert (reply.message.model, reply.truncated) == (it.model, False)
    assert (reply.usage.tokens_in, reply.usage.tokens_out, reply.usage.tokens_cached) == (50, 7, 20)
    [seen] = it.endpoint.requests
    assert (seen.stream, seen.system, seen.user, seen.tools) == (stream, "Be brief.", "Go", ["read", "write"])
    assert KEY in json.dumps(seen.headers) + seen.path


@everywhere
@pytest.mark.parametrize("arguments", ["", None, "{}"])
async def test_absent_arguments_are_an_empty_object(rig, via, arguments):
    assert made(await rig([calls(("read", arguments))], via).ask()) == [("read", {}, None)]


@streamed_arguments
@pytest.mark.parametrize(
    "ending", [{"finish": "length"}, {"fault": "end", "after": 6}, {"fault": "drop", "after": 6}]
)
async def test_a_call_cut_inside_its_arguments_never_runs(rig, via, ending):
    it = rig([calls(("write", '{"n": "a long text that never e'), chunk=4, **ending)], via)
    reply = await it.ask()
    assert made(reply) == [("write", {}, CUT_OFF)]
    assert reply.truncated


@streamed_arguments
async def test_a_call_cut_before_its_arguments_is_not_taken_for_an_empty_one(rig, via):
    reply = await rig([calls(("read", {"n": "a"}), ("write", ""), finish="length")], via).ask()
    assert made(reply) == [("read", {"n": "a"}, None), ("write", {}, CUT_OFF)]


@both_adapters
@pytest.mark.parametrize("arguments", ["{n: 1", "[1]", '{"n": NaN}'])
async def test_unreadable_arguments_are_an_error_for_the_model(rig, via, arguments):
    [(name, given, error)] = made(await rig([calls(("read", arguments))], via).ask())
    assert (name, given) == ("read", {})
    assert "valid JSON" in error


@both_adapters
@pytest.mark.parametrize("numbering", ["normal", "zero", "none", "from_one", "interleaved", "repeat_head"])
@pytest.mark.parametrize("ids", [(None, None, None), ("same", "same", "same"), ("", "", "")])
async def test_parallel_calls_are_recovered_whole(rig, via, numbering, ids):
    wanted = [("read", {"n": "one"}), ("read", {"n": "{two}"}), ("write", {"n": "three"})]
    scripted = [(*each, id_) for each, id_ in zip(wanted, ids, strict=True)]
    reply = await rig([calls(*scripted, numbering=numbering, chunk=5, finish="stop")], via).ask()
    assert made(reply) == [(*each, None) for each in wanted]


@everywhere
async def test_text_stopped_by_the_output_limit_is_marked(rig, via):
    reply = await rig([say("Half a", finish="length")], via).ask()
    assert (reply.message.content, reply.truncated) == ("Half a", True)


@both_adapters
async def test_many_identical_chunks_are_a_reply_like_any_other(rig, via):
    assert (await rig([say("====" * 200, chunk=4)], via).ask()).message.content == "====" * 200


@both_adapters
async def test_missing_usage_is_estimated(rig, via):
    usage = (await rig([say("word " * 100, usage=None)], via).ask("word " * 200)).usage
    assert 200 <= usage.tokens_in < 500
    assert 100 <= usage.tokens_out < 200
    assert usage.cost is None


@everywhere
async def test_invalid_unicode_is_cleaned_both_ways(rig, via):
    it = rig([calls(("read", {"n": "x\udc00"}), text="a\ud83db 😀")], via)
    reply = await it.ask("in\udc80put")
    assert it.endpoint.requests[0].user == "in\ufffdput"
    assert reply.message.content == "a\ufffdb 😀"
    assert made(reply) == [("read", {"n": "x\ufffd"}, None)]


@both_adapters
async def test_a_character_split_between_chunks_is_joined(rig, via):
    assert (await rig([say("a\ud83d\ude00", chunk=2)], via).ask()).message.content == "a😀"


@everywhere
async def test_a_short_rate_limit_is_waited_out_in_view(rig, via):
    it = rig(
        [refuse(429, retry_after=1.05 if via == "direct" else 0.05), say("Fine.")], via, retry_seconds=50
    )
    assert (await it.ask()).message.content == "Fine."
    countdown = [f"{it.model} is rate limited. Retry 1 of 4 in {left} s." for left in (2, 1)]
    assert it.status == countdown[via != "direct" :]


@everywhere
async def test_a_long_rate_limit_pauses_the_run(rig, via):
    it = rig([refuse(429, retry_after=20000)], via)
    with pytest.raises(Outage, match=r"5\.6 hours.*Resume"):
        await it.ask()
    assert len(it.endpoint.requests) == 1


@everywhere
@pytest.mark.parametrize("status", [429, 500, 529])
async def test_there_is_one_layer_of_retries(rig, via, status):
    it = rig(lambda seen: refuse(status, "Busy just now."), via, retries=2)
    with pytest.raises(ModelError, match=r"\(Busy just now\)\. Try again"):
        await it.ask()
    assert len(it.endpoint.requests) == 3


@everywhere
@pytest.mark.parametrize("fault", ["error", "drop", "end"])
@pytest.mark.parametrize("after", [0, 4])
async def test_a_broken_stream_is_retried_and_its_preview_withdrawn(rig, via, fault, after):
    it = rig([say("This will be lost.", chunk=2, fault=fault, after=after), say("Whole.")], via)
    reply = await it.ask()
    assert reply.message.content == "".join(it.preview) == "Whole."
    assert len(it.endpoint.requests) == 2


@everywhere
@pytest.mark.parametrize(("after", "option"), [(0, "first_chunk_seconds"), (4, "idle_seconds")])
async def test_silence_meets_a_deadline_and_bounded_retries(rig, via, after, option):
    it = rig(lambda seen: say("Slow words", chunk=2, fault="hang", after=after), via, **{option: 0.1})
    with pytest.raises(ModelError, match=rf"timed out: nothing came for 0.1 s \({option}\)"):
        await it.ask()
    assert [line.split(". ")[1] for line in it.status] == ["Retry 1 of 2 in 1 s.", "Retry 2 of 2 in 1 s."]


@everywhere
async def test_a_wrong_key_is_named_but_not_shown(rig, via):
    it = rig([refuse(401, f"Incorrect API key provided: {KEY}.\nSee the docs.")], via)
    with pytest.raises(ModelError, match=r"refused the API key.*Check [A-Z]+_API_KEY, or run") as caught:
        await it.ask()
    assert KEY not in str(caught.value)
    assert "\n" not in str(caught.value)
    assert len(it.endpoint.requests) == 1


@everywhere
async def test_an_unknown_model(rig, via):
    with pytest.raises(
        ModelError, match=r"does not serve the model .*\(No such model\)\. Check the model's name"
    ):
        await rig([refuse(404, "No such model.")], via).ask()


@both_adapters
async def test_an_empty_account_is_not_retried(rig, via):
    body = b'{"error": {"message": "You exceeded your current quota.", "code": "insufficient_quota"}}'
    with pytest.raises(ModelError, match="out of credit"):
        await rig([Reply(status=429, raw=body)], via).ask()


@everywhere
async def test_an_endpoint_that_is_down(rig, via):
    it = rig([], via)
    it.endpoint.__exit__()
    with pytest.raises(ModelError, match=rf"Cannot connect to {it.endpoint.origin}.*Start the server"):
        await it.ask()


@everywhere
async def test_overflow_reported_as_a_plain_400(rig, via):
    it = rig([], via, window=1000)
    with pytest.raises(ContextOverflow) as caught:
        await it.ask("word " * 2000)
    assert len(it.endpoint.requests) == 1 and caught.value.window in (1000, None)


@everywhere
async def test_a_web_page_in_place_of_a_reply_is_an_error(rig, via):
    page = Reply(raw=b"<html><body>Please sign in</body></html>", headers={"Content-Type": "text/html"})
    with pytest.raises(ModelError):
        await rig(lambda seen: page, via, retries=0).ask()


@everywhere
async def test_a_model_with_another_behind_it_is_retried_once(rig, via):
    it = rig(lambda _: refuse(503), via)
    with pytest.raises(ModelError):
        await it.ask(last_resort=False)
    assert len(it.endpoint.requests) == 2


@everywhere
async def test_a_cancelled_request_leaves_the_port_usable(rig, via):
    arrived = threading.Event()

    def script(seen):
        arrived.set()
        return (
            say("Never ends", chunk=2, fault="hang", after=4) if seen.user == "first" else call("read", n="x")
        )

    it = rig(script, via)
    first = asyncio.create_task(it.ask("first"))
    await asyncio.to_thread(arrived.wait, 120)
    first.cancel()
    with pytest.raises(asyncio.CancelledError):
        await first
    assert made(await it.ask("second")) == [("read", {"n": "x"}, None)]


@pytest.mark.parametrize(("via", "width"), [("direct", 200), ("litellm", 50)])
async def test_requests_run_side_by_side(rig, via, width):
    together = threading.Barrier(width, timeout=120)

    def script(seen):
        together.wait()
        return say(seen.user)

    it = rig(script, via)
    replies = await asyncio.gather(*(it.ask(str(number)) for number in range(width)))
    assert [reply.message.content for reply in replies] == [str(number) for number in range(width)]
