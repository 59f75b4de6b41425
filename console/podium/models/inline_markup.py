"""Reads the reasoning and tool calls that an open model's server leaves unparsed in a reply's text."""

import re
from collections.abc import Sequence
from typing import Any

from podium.core.messages import ToolCall, ToolSpec
from podium.core.text import read_json
from podium.models.arguments import parse_arguments

WRITTEN_AS_TEXT = (
    "This tool call was written as text that could not be read, so it was not run. "
    'Call the tool again, or write it as <tool_call>{"name": "TOOL", "arguments": {...}}</tool_call>.'
)

_THOUGHT_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}
# Some chat templates write the opening tag themselves, so the reply has only the closing one.
_UNOPENED_THOUGHT = re.compile(r"^</think>$", re.MULTILINE)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_CALL_START = re.compile(
    r"<tool_call>(?=\s*(?:[{\[<]|\w+__\w|\Z))|\[TOOL_CALLS\]|<\|python_tag\|>|<function=|<function_calls>"
    r"|<\|tool_calls?_(?:section_)?begin\|>|<｜tool▁calls▁begin｜>"
)
_WRAPPERS = re.compile(r"</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|eo[mt]_id\|>")
_FUNCTION = re.compile(r"<function=([\w.-]+)>(.*)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


def split_thought(text: str) -> tuple[str, str]:
    """The reasoning that opens `text`, if any, and the rest."""
    start = text.lstrip()
    for opening, closing in _THOUGHT_TAGS.items():
        if start.startswith(opening):
            thought, _, rest = start.removeprefix(opening).partition(closing)
            return thought.strip(), rest.lstrip()
    found = _UNOPENED_THOUGHT.search(text)
    if found and not re.search("<think>|```", text[: found.start()]):
        return text[: found.start()].strip(), text[found.end() :].lstrip()
    return "", text


class ThoughtFilter:
    """Keeps the reasoning that opens a streamed text out of its preview."""

    def __init__(self) -> None:
        self._held = self._closing = ""
        self._passing = False

    def visible(self, piece: str) -> str:
        if self._passing:
            return piece
        self._held += piece
        if not self._closing:
            start = self._held.lstrip()
            if any(tag.startswith(start) for tag in _THOUGHT_TAGS):
                return ""
            self._closing = next((end for tag, end in _THOUGHT_TAGS.items() if start.startswith(tag)), "")
        if self._closing:
            _, closed, rest = self._held.partition(self._closing)
            if not rest.strip():
                self._held = closed or self._held[-len(self._closing) :]
                return ""
            self._held = rest.lstrip()
        self._passing = True
        return self._held


def split_calls(text: str, tools: Sequence[ToolSpec]) -> tuple[str, list[ToolCall]]:
    """The text before any written calls, and those calls. One that cannot be read comes with an error.

    Markup inside a code span or block is an example, and stays text.
    """
    names = [tool.name for tool in tools]
    prose = _CODE.sub(lambda code: " " * len(code[0]), text)
    if not (start := _CALL_START.search(prose)):
        bare = _calls(text.strip()) if text.lstrip().startswith("{") else []
        return ("", bare) if bare and all(call.name in names for call in bare) else (text, [])
    written = text[start.start() :]
    parts = [part.strip() for part in _WRAPPERS.split(written)]
    found = [_calls(part) for part in parts if part]
    # Anything else among the calls, such as a result that the model made up, casts doubt on them all.
    if found and all(found):
        return text[: start.start()].rstrip(), [call for calls in found for call in calls]
    name = max((name for name in names if name in written), key=len, default="unnamed")
    return text[: start.start()].rstrip(), [ToolCall(name=name, error=WRITTEN_AS_TEXT)]


def _calls(text: str) -> list[ToolCall]:
    if function := _FUNCTION.fullmatch(text):
        given: dict[str, Any] | None = dict(_PARAMETER.findall(function[2]))
        if rest := _PARAMETER.sub("", function[2]).strip():
            given = None if given else parse_arguments(rest)
        return [] if given is None else [ToolCall(name=function[1], arguments=given)]
    try:
        value = read_json(text)
    except ValueError:
        return []
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict) or not isinstance(item.get("name"), str):
            return []
        arguments = item.get("arguments", item.get("parameters"))
        arguments = parse_arguments(arguments) if isinstance(arguments, str) else arguments
        if not isinstance(arguments, dict) or item.keys() - {"name", "arguments", "parameters", "id", "type"}:
            return []
        calls.append(ToolCall(name=item["name"], arguments=arguments))
    return calls
