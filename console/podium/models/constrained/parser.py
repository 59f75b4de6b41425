"""Parses a constrained reply into a tool call or an answer, whole or as it streams."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from podium.core.messages import Message, ToolCall
from podium.core.text import clean, clean_data
from podium.models.constrained.grammar import Choice
from podium.models.types import ModelReply, Watcher

_NAME_START = re.compile(r'\s*(?:```\w*\s*)?\{\s*"call"\s*:\s*"([^"]+)"')
_TEXT_START = re.compile(r'\s*(?:```\w*\s*)?\{\s*"answer"\s*:\s*"')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\ud[89ab][\da-f]{2}(?:\\ud[c-f][\da-f]{2}|(?=[^\\]|\\[^u]|\\u[\da-f]{4}))'
    r"|\\u(?!d[89ab])[\da-f]{4})*+",
    re.IGNORECASE,
)


def read_reply(reply: ModelReply, choices: Sequence[Choice]) -> Message:
    """Parse a whole reply. Prose, from a server that ignores the schema, is taken as the answer."""
    text, model = reply.message.content, reply.message.model
    if opening := _TEXT_START.match(text):
        return Message(role="assistant", model=model, content=_decode(text[opening.end() :])[0])
    if not (start := _NAME_START.match(text)):
        return reply.message
    tool = next((choice.tool for choice in choices if choice.name == start[1]), start[1])
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
        call = ToolCall(name=tool, arguments=clean_data(value.get("with") or {}))
    except (ValueError, RecursionError):
        problem = "were cut off; try again, shorter" if reply.truncated else "are not a JSON object"
        call = ToolCall(name=tool, error=f"The arguments {problem}.")
    return Message(role="assistant", model=model, calls=(call,))


def _decode(inside: str) -> tuple[str, str]:
    """The text at the start of an unfinished JSON string, and what cannot be read yet."""
    whole = _WHOLE_CHARACTERS.match(inside)
    assert whole
    try:
        return clean(json.loads(f'"{whole[0]}"', strict=False)), inside[whole.end() :]
    except ValueError:
        return whole[0], inside[whole.end() :]


class AnswerStream:
    """Passes on the text of an answer as it arrives, and nothing of a call."""

    OPENING_SIZE = 200

    def __init__(self, outer: Watcher) -> None:
        self._outer = outer
        self._held, self._inside, self._shown = "", False, 0
        self.watcher = replace(outer, text=self._feed, restart=self._restart)

    def finish(self, content: str) -> None:
        self._show(content[self._shown :])

    def _feed(self, chunk: str) -> None:
        if not self._inside and len(self._held) > self.OPENING_SIZE:
            return
        self._held += chunk
        if not self._inside:
            if not (opening := _TEXT_START.match(self._held)):
                return
            self._held, self._inside = self._held[opening.end() :], True
        text, self._held = _decode(self._held)
        self._show(text)

    def _show(self, text: str) -> None:
        self._shown += len(text)
        if text and self._outer.text:
            self._outer.text(text)

    def _restart(self) -> None:
        self._held, self._inside, self._shown = "", False, 0
        if self._outer.restart:
            self._outer.restart()
