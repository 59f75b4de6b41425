import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.messages import Message, ToolCall, ToolSpec
from podium.models.client import Models
from podium.models.constrained.grammar import simplify
from podium.models.constrained.parser import AnswerStream
from podium.models.types import ModelConfig, ModelRequest, Watcher
from podium_servers import catalogue
from tests.support.endpoint import Endpoint, say

TOOLS = [
    ToolSpec(
        name=f"{server}__{tool['name']}", description=tool["description"], parameters=tool["input_schema"]
    )
    for server in ("files", "shell")
    for tool in catalogue.tools(server)
]
DONE = '{"answer": "Done."}'


def calling(name, **arguments):
    return json.dumps({"call": name, "with": arguments})


def user(text):
    return [Message(role="user", content=text)]


def did(name, result, **arguments):
    return answered(ToolCall(name=name, arguments=arguments), result)


def answered(call, result):
    return [
        Message(role="assistant", calls=(call.model_copy(update={"id": result}),)),
        Message(role="tool", call=result, content=f"<tool_output>\n{result}\n</tool_output>"),
    ]


def allows(seen, reply):
    schema = seen.body["response_format"]["json_schema"]["schema"]
    return jsonschema.Draft202012Validator(schema).is_valid(json.loads(reply))


@pytest.fixture
def ask(tmp_path):
    async def ask(messages, *script, tools=TOOLS):
        """The reply, the requests that the endpoint saw, and the pieces of text that were streamed."""
        shown = []
        with Endpoint(script) as endpoint:
            models = Models(
                ModelConfig(endpoint.env(), {}, {"openai/mock": {"native_tools": False}}, tmp_path)
            )
            request = ModelRequest("openai/mock", "Be brief. Files: notes.txt", messages, tools)
            try:
                return await models.complete(request, Watcher(text=shown.append)), endpoint.requests, shown
            finally:
                await models.close()

    return ask


async def test_a_plain_question_takes_one_short_request_and_streams(ask):
    reply, [seen], shown = await ask(user("What is Node.js?"), say('{"answer": "A \\"runtime\\"."}', chunk=2))
    assert reply.message.content == "".join(shown) == 'A "runtime".' and len(shown) > 3
    assert not reply.message.calls and not seen.tools and allows(seen, DONE)
    assert len(seen.system) < 500


async def test_a_named_file_needs_a_call_before_an_answer(ask):
    read = calling("read_file", path="notes.txt")
    reply, [first], shown = await ask(user("Who is in notes.txt?"), read)
    assert reply.message.calls == (ToolCall(name="files__read", arguments={"path": "notes.txt"}),)
    assert allows(first, read) and not allows(first, DONE) and not shown

    _, [second], _ = await ask(user("Who is in notes.txt?") + answered(reply.message.calls[0], "Ada"), DONE)
    assert allows(second, DONE) and "Ada" in second.user and not second.results
    assert second.system == first.system
    assert second.messages[:-1] == [*first.messages, {"role": "assistant", "content": read}]


async def test_a_hint_at_a_file_allows_only_reading_it(ask):
    _, [seen], _ = await ask(user("Check my notes"), calling("read_file", path="notes.txt"))
    assert allows(seen, calling("read_file", path="notes.txt"))
    assert not allows(seen, DONE) and not allows(seen, calling("create_file", path="x", content=""))


async def test_writing_a_file_again_is_replaced_by_an_answer(ask):
    history = user("Make a.txt") + did("files__write", "Created", path="a.txt", content="1")
    again = calling("create_file", path="a.txt", content="2")
    reply, [_, second], _ = await ask(history, again, DONE)
    assert (reply.message.content, reply.message.calls, reply.usage.tokens_in) == ("Done.", (), 200)
    assert not allows(second, again)


@pytest.mark.parametrize(
    ("since", "proposed"),
    [
        ([], calling("read_file", path="b.txt")),
        (did("files__edit", "Edited", path="a.txt", old="1", new="2"), calling("read_file", path="a.txt")),
        ([Message(role="assistant", content="1"), *user("Again")], calling("read_file", path="a.txt")),
    ],
)
async def test_a_call_that_could_tell_something_new_goes_through(ask, since, proposed):
    reply, _, _ = await ask(user("Go") + did("files__read", "1", path="a.txt") + since, proposed)
    assert reply.message.calls[0].name == "files__read"


async def test_a_file_is_read_before_it_is_changed_and_then_must_be_changed(ask):
    write = calling("create_file", path="notes.txt", content="x")
    reply, _, _ = await ask(user("Fix notes.txt"), write)
    [look] = reply.message.calls
    assert (look.name, look.arguments) == ("files__read", {"path": "notes.txt"})
    fenced = calling("create_file", path="notes.txt", content="```\nx\n```")
    edit = calling("edit_file", path="notes.txt", old="a", new="b")
    reply, [seen], _ = await ask(user("Fix notes.txt") + answered(look, "a long file\n" * 200), edit)
    assert reply.message.calls[0].name == "files__edit"
    assert allows(seen, edit) and not allows(seen, write) and not allows(seen, DONE)
    reply, [seen], _ = await ask(user("Fix notes.txt") + answered(look, "a short file"), fenced)
    assert reply.message.calls[0].arguments == {"path": "notes.txt", "content": "x\n"}
    assert allows(seen, write) and not allows(seen, DONE)
    reply, _, _ = await ask(user("Fix notes.txt") + answered(look, "```\ny\n```"), fenced)
    assert reply.message.calls[0].arguments["content"] == "```\nx\n```"


async def test_an_optional_argument_waits_until_a_result_names_it(ask):
    paged = calling("read_file", path="a.txt", offset=9)
    for result, offered in [("text", False), ("text [continue with offset=9]", True)]:
        _, [seen], _ = await ask(user("Go") + did("files__read", result, path="a.txt"), DONE)
        assert allows(seen, paged) == offered


async def test_other_tools_keep_their_names_and_shapes(ask):
    step = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    steps = {"type": "array", "items": {"$ref": "#/$defs/step"}}
    schema = {
        "properties": {"steps": steps, "dry": {"type": "boolean"}},
        "required": ["steps"],
        "$defs": {"step": step},
    }
    tools = [ToolSpec(name="plan", description="Plan it. At length.", parameters=schema)]
    reply, [seen], _ = await ask(user("Go"), calling("plan", steps=[{"id": "a"}]), tools=tools)
    assert "plan(steps: [{id}], dry?): Plan it\n" in seen.system
    assert reply.message.calls[0].arguments == {"steps": [{"id": "a"}]}
    assert allows(seen, calling("plan", steps=[{"id": "a"}])) and not allows(
        seen, calling("plan", steps=[{}])
    )


async def test_replies_that_are_cut_off_or_ignore_the_schema(ask):
    cut = say('{"call": "create_file", "with": {"path": "a", "content": "x', finish="length")
    reply, _, _ = await ask(user("Go"), cut)
    assert reply.truncated and "cut off" in reply.message.calls[0].error
    reply, _, _ = await ask(user("Go"), say('{"answer": "So far\\', finish="length"))
    assert reply.truncated and reply.message.content == "So far"
    reply, _, _ = await ask(user("Go"), '{"call": "read_file", "with": "a"}')
    assert "not a JSON object" in reply.message.calls[0].error
    reply, _, shown = await ask(user("Go"), "Just prose.")
    assert reply.message.content == "".join(shown) == "Just prose."


def test_a_recursive_schema_ends():
    tree = {
        "type": "object",
        "properties": {"child": {"$ref": "#"}, "name": {"type": "string", "pattern": "("}},
    }
    text = json.dumps(simplify(tree, tree))
    assert "child" in text and "$ref" not in text and "pattern" not in text


@settings(derandomize=True, deadline=None)
@given(st.text(), st.booleans(), st.integers(1, 7))
def test_any_answer_streams_whole_however_it_is_split(text, escaped, size):
    shown, wire = [], json.dumps({"answer": text}, ensure_ascii=escaped)
    watcher = AnswerStream(Watcher(text=shown.append)).watcher
    watcher.text('{"answer": "\\u00')
    watcher.restart()
    for start in range(0, len(wire), size):
        watcher.text(wire[start : start + size])
    assert "".join(shown) == text


async def test_a_file_is_shown_without_its_line_numbers(ask):
    _, [seen], _ = await ask(user("Go") + did("files__read", "1\tid\n2\t7\tpears", path="a.txt"), DONE)
    assert "id\\n7\\tpears" in json.dumps(seen.body) and "1\\tid" not in json.dumps(seen.body)
