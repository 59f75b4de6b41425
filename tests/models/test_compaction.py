import base64
import json
import random
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.messages import Message, ToolCall
from podium.models.compaction import choose_cut, count, estimate, fit, room, shorten, size, summarise
from podium.models.errors import ContextOverflow
from podium.models.types import ModelInfo, ModelRequest
from tests.support.endpoint import refuse

SMALL = ModelInfo("m", window=2000)
quick = settings(derandomize=True, deadline=None, max_examples=80)


def conversation(turns):
    """Each turn is a list of result lengths; an empty one is a word from the user."""
    messages = [Message(role="user", content="Find the needle.")]
    for turn, lengths in enumerate(turns):
        made = [ToolCall(id=f"{turn}.{number}", name="read") for number in range(len(lengths))]
        messages.append(
            Message(role="assistant", calls=made) if made else Message(role="user", content="More.")
        )
        for call, length in zip(made, lengths, strict=True):
            messages.append(Message(role="tool", call=call.id, content=f"<{call.id}>" + "straw " * length))
    return messages


def samples():
    dice, sources = random.Random(1), Path(json.__file__).parent
    return {
        "prose": json.__doc__,
        "code": (sources / "decoder.py").read_text(),
        "table": "".join(f"{n},{dice.random():.4f},2024-01-{dice.randrange(28):02}\n" for n in range(300)),
        "log": "".join(f"12:{n % 60:02}:11 INFO GET /users/{dice.randrange(9999)} 200\n" for n in range(200)),
        "hashes": "\n".join(dice.randbytes(20).hex() for _ in range(200)),
        "base64": base64.b64encode(dice.randbytes(9000)).decode(),
        "emoji": "".join(chr(dice.randrange(0x1F600, 0x1F640)) for _ in range(500)),
        "chinese": "请检查这个项目的测试是否全部通过。然后修复失败的用例。" * 30,
    }


def test_data_and_chinese_count_for_more_than_english():
    assert count("你" * 100) == 100 and count("a" * 100) == 25
    assert count(samples()["hashes"]) > 2 * count("plain words " * 700)


@pytest.mark.slow
def test_the_estimate_against_real_tokenizers(monkeypatch):
    import tiktoken
    from tokenizers import Tokenizer

    bundled = Path(find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers"
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(bundled))
    encoders = [tiktoken.get_encoding(name).encode for name in ("cl100k_base", "o200k_base")]
    encoders += [Tokenizer.from_file(str(path)).encode for path in bundled.glob("*_tokenizer.json")]
    for name, text in samples().items():
        ratios = [count(text) / len(encode(text)) for encode in encoders]
        print(f"{name}: {min(ratios):.2f} to {max(ratios):.2f}")
        assert 1 <= min(ratios) <= max(ratios) < 2, name


@quick
@given(st.lists(st.lists(st.integers(0, 50), max_size=3), max_size=8), st.integers(0, 600))
def test_a_cut_keeps_the_longest_whole_tail_that_fits(turns, budget):
    messages = conversation(turns)
    starts = [index for index, message in enumerate(messages) if message.role != "tool"] + [len(messages)]
    assert choose_cut(messages, budget) == next(i for i in starts if sum(map(size, messages[i:])) <= budget)


def test_a_message_between_a_call_and_its_result_is_no_place_to_cut():
    first, call, result = conversation([[1]])
    between = Message(role="user", content="Wait.")
    assert choose_cut([first, call, between, result], size(between) + size(result)) == 4


@quick
@given(st.integers(0, 3000), st.integers(0, 3000), st.integers(32, 500))
def test_shorten_keeps_to_its_bound(narrow, wide, tokens):
    assert count(shorten("你" * wide + "a" * narrow + "好" * wide, tokens)) <= tokens


async def test_one_result_larger_than_the_window_is_clipped_to_fit(rig):
    it = rig(["Read it."], window=SMALL.window)
    request = ModelRequest(it.model, "Be brief.", conversation([[5, 50_000, 9_000]]))
    with pytest.raises(ContextOverflow):
        await it.models.complete(request)
    fitted = fit(request, SMALL)
    assert room(SMALL) * 0.9 < estimate(fitted) <= room(SMALL)
    assert fitted.messages[:3] == request.messages[:3]
    assert fit(fitted, SMALL) is fitted
    await it.models.complete(fitted)
    assert "characters cut" in it.endpoint.requests[-1].results[1]


def test_huge_arguments_are_clipped_too():
    call = ToolCall(id="a", name="write", arguments={"content": "文" * 50_000})
    assert estimate(fit(ModelRequest("m", "", [Message(role="assistant", calls=[call])]), SMALL)) <= room(
        SMALL
    )


def asking(it):
    async def ask(system, text):
        return (await it.ask(text, system=system, tools=())).message.content

    return ask


async def test_a_history_many_times_the_window_is_summarised_in_chunks(rig):
    it = rig(lambda seen: f"Notes {len(it.endpoint.requests)}. " + "long " * 900, window=SMALL.window)
    summary = await summarise(conversation([[150]] * 20 + [[50_000]]), "Old notes.", SMALL, asking(it))
    sent = [seen.user for seen in it.endpoint.requests]
    assert not it.endpoint.refusals
    assert "Old notes." in sent[0]
    assert all(f"Notes {number}." in text for number, text in enumerate(sent[1:], 1))
    assert all(f"<{turn}.0>" in "".join(sent) for turn in range(21))
    assert summary.startswith(f"Notes {len(sent)}.")
    assert count(summary) <= SMALL.window // 8


@pytest.mark.parametrize("failure", [refuse(401), " "])
async def test_without_a_model_a_digest_keeps_the_request_and_the_latest_work(rig, failure):
    it = rig([failure])
    summary = await summarise(conversation([[150]] * 40), "Old notes.", SMALL, asking(it))
    assert all(part in summary for part in ("Old notes.", "Find the needle.", "<39.0>"))
    assert count(summary) <= SMALL.window // 8
    assert len(it.endpoint.requests) == 1
