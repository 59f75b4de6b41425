"""Reasoning and tool calls that a server leaves in a reply's text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.models.inline_markup import WRITTEN_AS_TEXT, ThoughtFilter, split_thought
from tests.support.endpoint import say

READ = '{"name": "read", "arguments": {"n": "a"}}'


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"<tool_call>{READ}</tool_call>", 1),
        (f"<think>Hm.</think>\n<tool_call>\n{READ}\n</tool_call>\n<tool_call>\n{READ}", 2),
        (f"[TOOL_CALLS][{READ}, {READ}]", 2),
        ('<|python_tag|>{"name": "read", "parameters": {"n": "a"}}', 1),
        ("<tool_call>\n<function=read>\n<parameter=n>\na\n</parameter>\n</function>\n</tool_call>", 1),
        ('<function=read>{"n": "a"}</function>', 1),
        (READ, 1),
    ],
)
async def test_a_call_written_as_text_is_a_call(rig, text, count):
    message = (await rig([say(text, chunk=7)]).ask()).message
    assert [(c.name, c.arguments, c.error) for c in message.calls] == [("read", {"n": "a"}, None)] * count
    assert message.content == ""


@pytest.mark.parametrize(
    "written",
    [
        '<tool_call>{"name": "read", "arguments": {"n": </tool_call>',
        f"<tool_call>{READ}</tool_call> The file says hello.",
        '[TOOL_CALLS]read[ARGS]{"n": "a"}',
        '<function_calls><invoke name="read"></invoke></function_calls>',
    ],
)
async def test_one_that_cannot_be_read_is_asked_for_again(rig, written):
    message = (await rig([f"I will look.\n{written}"]).ask()).message
    assert (message.content, [(c.name, c.error) for c in message.calls]) == (
        "I will look.",
        [("read", WRITTEN_AS_TEXT)],
    )


@pytest.mark.parametrize(
    "text",
    [
        f"Qwen writes:\n```\n<tool_call>{READ}</tool_call>\n```",
        f"It looks like `<tool_call>{READ}</tool_call>`.",
        "The <tool_call> tag opens a call, and </think> ends a thought.",
        '{"name": "Ada", "arguments": {}}',
        '{"name": "read"}',
        "```\n</think>\n```",
    ],
)
async def test_talk_about_markup_stays_text(rig, text):
    message = (await rig([text]).ask()).message
    assert (message.content, message.calls) == (text, ())


async def test_nothing_is_a_call_when_no_tool_was_offered_or_the_api_parses_its_own(rig):
    text = f"<tool_call>{READ}</tool_call>"
    assert (await rig([text]).ask(tools=())).message.content == text
    assert (await rig([text], "anthropic").ask()).message.content == text


@pytest.mark.parametrize(
    "thought", ["<think>Count.</think>", "\n[THINK]Count.[/THINK]\n\n", "Count.\n</think>\n"]
)
async def test_the_answer_comes_without_the_reasoning(rig, thought):
    message = (await rig([say(thought + '{"crates": 14}', chunk=3)]).ask()).message
    assert (message.content, message.provider) == ('{"crates": 14}', {"inline_reasoning": "Count."})


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from(["<think>", "</think>.", "<", " ", "a", "\n"]), max_size=8), st.integers(1, 9)
)
def test_the_preview_is_the_answer_however_it_is_split(parts, size):
    text, preview = "".join(parts) + "!", ThoughtFilter()
    shown = "".join(preview.visible(text[start : start + size]) for start in range(0, len(text), size))
    assert shown == split_thought(text)[1]


async def test_a_run_carries_out_a_written_call_and_prints_only_the_answer(place, model, open_team):
    write = '{"name": "files__write", "arguments": {"path": "a.txt", "content": "plum"}}'
    endpoint = model([f"<tool_call>{write}</tool_call>", '<think>Count.</think>{"crates": 14}'])
    shown = await (await open_team()).ask("Write a.txt", yes=True)
    assert (shown["answer"], place.read("a.txt"), endpoint.refusals) == ('{"crates": 14}', "plum", [])
