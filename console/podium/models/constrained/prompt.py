"""The system prompt and the conversation, in the words that a small model follows."""

import json
import re
from collections.abc import Sequence
from typing import Any

from podium.core.messages import Message, ToolCall
from podium.core.text import one_line
from podium.models.constrained.grammar import EDIT, READ, WRITE, Choice, Schema

REWRITE_CHARACTERS = 1200
BEFORE_CHANGE = "podium_before_change"
"""Marks a read that was put in place of a blind change, which is then still to be made."""
INSTRUCTION = 'Reply with {"call": function, "with": arguments} or with {"answer": text}.'
AFTER_SUCCESS = "Now answer, unless more must be done for: {}"
AFTER_ERROR = "That failed. Correct the call, or answer with why this was not done: {}"
AFTER_LOOK = {
    WRITE: "The old text:\n```\n{text}\n```\n{asked}\nSave the whole updated text, keeping the other lines.",
    EDIT: "The old text:\n```\n{text}\n```\nNow edit the file: {asked}",
}
"""Shown a file inside a result's tags, a small model copies it out unchanged, tags and all."""
EXAMPLES = (
    Message(role="user", content="Who leads the team in team.md?"),
    Message(role="assistant", calls=(ToolCall(name=READ, arguments={"path": "team.md"}),)),
    Message(role="tool", content="<tool_output>\nLead: Ana\n</tool_output>"),
    Message(role="assistant", content="Ana leads the team."),
    Message(role="user", content="Hello! How many legs has a cat?"),
    Message(role="assistant", content="Hello! A cat has four legs."),
)

_OUTPUT = re.compile(r"\s*<tool_output>\n?(.*)</tool_output>", re.DOTALL)
_LINE_NUMBER = re.compile(r"^\d+\t", re.MULTILINE)
"""A small model would copy a file's line numbers into the file."""


def _signature(schema: Schema) -> str:
    return ", ".join(
        f"{key}{'' if key in schema.get('required', ()) else '?'}{shape and f': {shape}'}"
        for key, part in schema["properties"].items()
        for shape in [_shape(part)]
    )


def _shape(schema: Schema) -> str:
    """Describe an argument briefly. Plain types are left out, as the grammar enforces them."""
    if "enum" in schema:
        return one_line("|".join(map(str, schema["enum"])), 60)
    if schema.get("properties"):
        return f"{{{_signature(schema)}}}"
    return f"[{_shape(schema['items'])}]" if "items" in schema else ""


def system_prompt(text: str, choices: Sequence[Choice]) -> str:
    """Build the system prompt. Tools come first: a server caches a prompt only up to its first change."""
    lines = [f"{each.name}({_signature(each.arguments)}): {each.about}" for each in choices]
    return "\n".join(["Functions:", *lines, INSTRUCTION, "", text]).strip()


def _spoken(reply: dict[str, Any]) -> str:
    return json.dumps(reply, ensure_ascii=False)


def _unwrapped(result: Message) -> str:
    wrapped = _OUTPUT.match(result.content)
    return wrapped[1].rstrip("\n") if wrapped else result.content


def has_failed(result: Message) -> bool:
    return _unwrapped(result).startswith("Error:")


def way_to_change(text: str, choices: Sequence[Choice]) -> str:
    """Choose the tool to change a file with. A small model rewrites a short file better than it edits."""
    tools = {choice.tool for choice in choices}
    return WRITE if EDIT not in tools or (WRITE in tools and len(text) <= REWRITE_CHARACTERS) else EDIT


def plain_turns(messages: Sequence[Message], choices: Sequence[Choice]) -> list[Message]:
    """Alternating plain turns, each call followed by its result, as the model would have written them."""
    names = {choice.tool: choice.name for choice in choices}
    turns: list[Message] = []
    pending: dict[str, ToolCall] = {}
    asked = ""

    def add(turn: Message) -> None:
        if turns and turns[-1].role == turn.role:
            last = turns.pop()
            content = f"{last.content}\n\n{turn.content}"
            turn = Message(role=turn.role, content=content, images=last.images + turn.images)
        turns.append(turn)

    for message in messages:
        if message.calls:
            pending = {call.id: call for call in message.calls}
        elif message.role == "assistant":
            text = _spoken({"answer": message.content}) if choices else message.content
            add(Message(role="assistant", content=text))
        elif message.role == "tool":
            if call := pending.pop(message.call, None):
                text = _spoken({"call": names.get(call.name, call.name), "with": call.arguments})
                add(Message(role="assistant", content=text))
            if call and call.name == READ:
                message = message.model_copy(update={"content": _LINE_NUMBER.sub("", message.content)})
            failed = has_failed(message)
            if call and BEFORE_CHANGE in call.provider and not failed:
                form = AFTER_LOOK[way_to_change(message.content, choices)]
                text = form.format(text=_unwrapped(message), asked=asked)
            else:
                text = f"{message.content}\n{(AFTER_ERROR if failed else AFTER_SUCCESS).format(asked)}"
            add(Message(role="user", content=text, images=message.images))
        else:
            asked = one_line(message.content, 200)
            add(Message(role="user", content=message.content, images=message.images))
    return turns
