"""The rules that keep a small model from guessing, overwriting and repeating itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from podium.core.messages import ToolCall
from podium.models.constrained.grammar import EDIT, READ, WRITE, Choice
from podium.models.constrained.prompt import BEFORE_CHANGE, has_failed, way_to_change
from podium.models.types import ModelRequest

SCANNED_CHARACTERS = 4000
LOOKING = {READ, "files__list", "files__search"}
_FILE_NAME = re.compile(r"(?<![\w./@:-])(?:[\w.-]+/)*\w[\w.-]*\.[a-z][a-z0-9]{0,4}(?![\w(/@])", re.ASCII)
_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_PRODUCT = re.compile(r"[A-Z]\w*\.js")


@dataclass(frozen=True)
class EarlierCall:
    """A call made since the user last spoke."""

    call: ToolCall
    failed: bool
    result: str


class Turn:
    """The calls made since the last user message, which decide the tools that the model is offered next."""

    def __init__(self, request: ModelRequest) -> None:
        self._earlier: list[EarlierCall] = []
        self._system, asked = request.system, ""
        self._can_read = any(tool.name == READ for tool in request.tools)
        calls: dict[str, ToolCall] = {}
        for message in request.messages:
            calls.update((call.id, call) for call in message.calls)
            if message.role == "user":
                self._earlier, asked = [], message.content
            elif message.role == "tool" and message.call in calls:
                self._earlier.append(EarlierCall(calls[message.call], has_failed(message), message.content))
        asked = asked[:SCANNED_CHARACTERS]
        listed = _FILE_NAME.findall(request.system[:SCANNED_CHARACTERS])
        # Node.js and its like are not files, unless the workspace has a file of that name.
        named = any(not _PRODUCT.fullmatch(name) or name in listed for name in _FILE_NAME.findall(asked))
        words = set(re.findall(r"\w{4,}", asked.lower()))
        fresh = self._can_read and not self._earlier
        hinted = [name for name in listed if name.rpartition(".")[0].lower() in words]
        self._hinted = list(dict.fromkeys(hinted)) if fresh and not named else []
        last = self._earlier[-1] if self._earlier else None
        self._look = last if last and not last.failed and BEFORE_CHANGE in last.call.provider else None
        # A small model invents a file's text, or says that it wrote one, unless it cannot answer yet.
        self.must_act = bool((fresh and named) or self._hinted or self._look)

    def offer(self, choices: Sequence[Choice]) -> list[Choice]:
        if self._look:
            tool, paths = way_to_change(self._look.result, choices), [self._look.call.arguments["path"]]
        elif self._hinted:
            tool, paths = READ, self._hinted
        else:
            return [self._widen(choice) for choice in choices]
        return [choice.taking({"path": {"enum": paths}}) for choice in choices if choice.tool == tool]

    def _widen(self, choice: Choice) -> Choice:
        said = "\n".join(
            earlier.result[-400:] for earlier in self._earlier if earlier.call.name == choice.tool
        )
        named = {key: part for key, part in choice.held_back.items() if re.search(rf"\b{key}\b", said)}
        return choice.taking(named)

    def unfence(self, call: ToolCall) -> ToolCall:
        """Strip the code fence that a model copies into a file after being shown the file in one."""
        fenced = _FENCED.fullmatch(str(call.arguments.get("content", "")))
        if not (self._look and fenced) or self._look.result.startswith("<tool_output>\n```"):
            return call
        return call.model_copy(update={"arguments": {**call.arguments, "content": fenced[1]}})

    def look_first(self, call: ToolCall) -> ToolCall:
        """Replace a change to an unread file with a read, as the model would misquote or overwrite it."""
        path = call.arguments.get("path")
        if call.name not in (EDIT, WRITE) or not self._can_read or not isinstance(path, str) or not path:
            return call
        touched = (earlier.call for earlier in self._earlier if earlier.call.name in (READ, WRITE))
        if any(earlier.arguments.get("path") == path for earlier in touched):
            return call
        known = "\n".join(
            [self._system, *(earlier.result for earlier in self._earlier if not earlier.failed)]
        )
        if call.name == WRITE and not re.search(rf"(?<![\w./-]){re.escape(path)}(?![\w/-])", known):
            return call
        return ToolCall(name=READ, arguments={"path": path}, provider={BEFORE_CHANGE: True})

    def repeats(self, call: ToolCall) -> bool:
        """Whether the call was made already, with nothing since that could change its outcome."""
        if call.error:
            return False
        for earlier in reversed(self._earlier):
            if earlier.call.name == call.name:
                same_file = earlier.call.arguments.get("path") == call.arguments.get("path")
                rewrite = call.name == WRITE and same_file and not earlier.failed
                if rewrite or earlier.call.arguments == call.arguments:
                    return True
            if not earlier.failed and earlier.call.name not in {*LOOKING, call.name}:
                return False
        return False
