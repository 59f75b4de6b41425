"""An adapter needs only deltas and a row in the table to get deadlines, retries and a whole reply."""

import asyncio
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from podium.models.adapters import ADAPTERS
from podium.models.deltas import KeepAlive, ProviderItems, Stop, TextDelta, TokenUsage, ToolCallDelta
from podium.models.errors import ModelError


@pytest.fixture
def streaming(rig, monkeypatch):
    """Each list of deltas is one attempt. A number in it is a pause."""

    def build(*attempts, **options):
        left = list(attempts)

        class Adapter:
            async def prepare(self, endpoint): ...

            async def close(self): ...

            async def stream(self, request, endpoint):
                for delta in left.pop(0):
                    if isinstance(delta, float):
                        await asyncio.sleep(delta)
                    else:
                        yield delta

        monkeypatch.setitem(sys.modules, "scripted", SimpleNamespace(Adapter=Adapter))
        monkeypatch.setitem(ADAPTERS, "openai_chat", "scripted:Adapter")
        return rig([], **options)

    return build


async def test_deltas_become_a_reply_and_a_cut_stream_is_retried(streaming):
    call = ToolCallDelta(3, "id", "read", '{"n":')
    rest = replace(call, id="", name="", arguments='"1"}')
    whole = [
        ProviderItems({"items": [1]}),
        TextDelta("Hi"),
        call,
        rest,
        TokenUsage(9, 4, 2, cost=1),
        Stop("end"),
    ]
    it = streaming([TextDelta("Lost")], whole)
    reply = await it.ask()
    assert (it.preview, reply.message.provider, reply.truncated) == (["Hi"], {"items": [1]}, False)
    assert [(c.wire_id, c.name, c.arguments) for c in reply.message.calls] == [("id", "read", {"n": "1"})]
    assert (reply.usage.tokens_in, reply.usage.tokens_cached, reply.usage.cost) == (9, 2, 1)


async def test_a_keep_alive_extends_the_deadline_and_empty_text_does_not(streaming):
    options = {"first_chunk_seconds": 0.05, "idle_seconds": 60, "retries": 0}
    end = [0.1, TextDelta("Hi"), Stop("end")]
    assert (await streaming([KeepAlive(), *end], **options).ask()).message.content == "Hi"
    with pytest.raises(ModelError, match="timed out"):
        await streaming([TextDelta(""), *end], **options).ask()
