"""Tool calls for a model that has none: a short list in the prompt, and a JSON schema on the reply.

The wording and the rules are those that a 1.7B model needs; benchmarks/small_tasks.py measures a change.
"""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from podium.core.messages import Message, ToolCall, ToolSpec, Usage
from podium.core.text import clean, clean_data, one_line
from podium.models.port import ModelReply, ModelRequest, Watcher

Send = Callable[[ModelRequest, Watcher], Awaitable[ModelReply]]
Schema = dict[str, Any]

SCHEMA_DEPTH = 6
REWRITE_CHARACTERS = 1200
SCANNED_CHARACTERS = 4000
BEFORE_CHANGE = "podium_before_change"
"""Marks a read that was put in place of a blind change, which is then still to be made."""
READ, WRITE, EDIT = "files__read", "files__write", "files__edit"
LOOKING = {READ, "files__list", "files__search"}
PLAIN_NAMES = {
    READ: ("read_file", "see what a file says"),
    WRITE: ("create_file", "write a new file"),
    EDIT: ("edit_file", "replace old text with new"),
    "files__list": ("list_folder", "see the file names in a folder"),
    "files__search": ("search_files", "find which files contain a word"),
    "shell__run": ("run_command", "run a shell command"),
}
"""A small model chooses by a name's first word, so the bundled tools must differ there."""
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
_FILE_NAME = re.compile(r"(?<![\w./@:-])(?:[\w.-]+/)*\w[\w.-]*\.[a-z][a-z0-9]{0,4}(?![\w(/@])", re.ASCII)
_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)
_PRODUCT = re.compile(r"[A-Z]\w*\.js")
_NAME_START = re.compile(r'\s*(?:```\w*\s*)?\{\s*"call"\s*:\s*"([^"]+)"')
_TEXT_START = re.compile(r'\s*(?:```\w*\s*)?\{\s*"answer"\s*:\s*"')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\ud[89ab][\da-f]{2}(?:\\ud[c-f][\da-f]{2}|(?=[^\\]|\\[^u]|\\u[\da-f]{4}))'
    r"|\\u(?!d[89ab])[\da-f]{4})*+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Choice:
    tool: str
    name: str
    """What the model calls it."""
    about: str
    arguments: Schema
    held_back: Schema
    """Optional arguments. A small model fills them with guesses, so each waits until a result names it."""

    def taking(self, properties: Schema) -> "Choice":
        merged = {**self.arguments["properties"], **properties}
        return replace(self, arguments={**self.arguments, "properties": merged})


@dataclass(frozen=True)
class Made:
    """A call made since the user last spoke."""

    call: ToolCall
    failed: bool
    result: str


async def complete(request: ModelRequest, send: Send, watcher: Watcher) -> ModelReply:
    choices = _choices(request.tools)
    if not choices:
        return await send(replace(request, messages=_turns(request.messages, ())), watcher)
    examples = EXAMPLES if any(choice.tool == READ for choice in choices) else ()
    plain = replace(
        request,
        system=_system(request.system, choices),
        messages=_turns([*examples, *request.messages], choices),
        tools=(),
        temperature=request.temperature or 0.0,
    )
    turn = Turn(request)
    offered, usage = turn.offer(choices), Usage(cost=0)
    while True:
        stream = AnswerStream(watcher)
        schema = _schema(offered, may_answer=not (offered and turn.must_act))
        left = plain.max_tokens and max(1, plain.max_tokens - usage.tokens_out)
        reply = await send(replace(plain, response_schema=schema, max_tokens=left), stream.watcher)
        usage = _sum(usage, reply.usage)
        message = _read(reply, choices)
        if not (offered and any(turn.repeats(call) for call in message.calls)):
            stream.finish(message.content)
            calls = tuple(turn.look_first(turn.unfence(call)) for call in message.calls)
            return ModelReply(message.model_copy(update={"calls": calls}), usage, reply.truncated)
        # A model that repeats itself has run out of ideas, and given other tools it does harm with them.
        offered = []


def _sum(first: Usage, second: Usage) -> Usage:
    return Usage(
        tokens_in=first.tokens_in + second.tokens_in,
        tokens_out=first.tokens_out + second.tokens_out,
        tokens_cached=first.tokens_cached + second.tokens_cached,
        cost=None if first.cost is None or second.cost is None else first.cost + second.cost,
    )


def _choices(tools: Sequence[ToolSpec]) -> list[Choice]:
    taken = {tool.name for tool in tools}
    choices = []
    for tool in tools:
        arguments = {"properties": {}, **simplify(tool.parameters, tool.parameters), "type": "object"}
        held_back = {}
        name, about = PLAIN_NAMES.get(tool.name, ("", ""))
        if not about or name in taken:
            name, about = tool.name, one_line(tool.description.partition(". ")[0], 100)
        else:
            wanted = arguments.get("required") or list(arguments["properties"])[:1]
            shown = {key: arguments["properties"][key] for key in wanted}
            held_back = {key: part for key, part in arguments["properties"].items() if key not in shown}
            arguments = {"type": "object", "properties": shown, "required": wanted}
        choices.append(Choice(tool.name, name, about, arguments, held_back))
    return choices


def simplify(schema: Any, root: Schema, depth: int = 0) -> Schema:
    """The part of a schema that every grammar engine takes. The gate still checks the whole of it."""
    if not isinstance(schema, dict) or depth > SCHEMA_DEPTH:
        return {}
    if isinstance(schema.get("$ref"), str):
        target: Any = root
        for key in schema["$ref"].split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return simplify(target, root, depth + 1)
    simple = {key: schema[key] for key in ("type", "enum", "const") if key in schema}
    if isinstance(properties := schema.get("properties"), dict):
        simple["properties"] = {key: simplify(part, root, depth + 1) for key, part in properties.items()}
        required = schema.get("required")
        simple["required"] = [key for key in properties if isinstance(required, list) and key in required]
    elif isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        simple["anyOf"] = [simplify(option, root, depth + 1) for option in options]
    if "items" in schema:
        simple["items"] = simplify(schema["items"], root, depth + 1)
    return simple


def _schema(choices: Sequence[Choice], may_answer: bool) -> Schema:
    def closed(schema: Schema) -> Schema:
        return {**schema, "additionalProperties": False} if schema["properties"] else schema

    options = [{"call": {"const": choice.name}, "with": closed(choice.arguments)} for choice in choices]
    if may_answer:
        options.append({"answer": {"type": "string"}})
    return {"anyOf": [closed({"type": "object", "properties": o, "required": list(o)}) for o in options]}


def _signature(schema: Schema) -> str:
    return ", ".join(
        f"{key}{'' if key in schema.get('required', ()) else '?'}{shape and f': {shape}'}"
        for key, part in schema["properties"].items()
        for shape in [_shape(part)]
    )


def _shape(schema: Schema) -> str:
    """Only what a name cannot tell: the grammar enforces plain types."""
    if "enum" in schema:
        return one_line("|".join(map(str, schema["enum"])), 60)
    if schema.get("properties"):
        return f"{{{_signature(schema)}}}"
    return f"[{_shape(schema['items'])}]" if "items" in schema else ""


def _system(text: str, choices: Sequence[Choice]) -> str:
    """The tools come first: they change least, and a server reuses a prompt only up to its first change."""
    lines = [f"{each.name}({_signature(each.arguments)}): {each.about}" for each in choices]
    return "\n".join(["Functions:", *lines, INSTRUCTION, "", text]).strip()


def _spoken(reply: dict[str, Any]) -> str:
    return json.dumps(reply, ensure_ascii=False)


def _unwrapped(result: Message) -> str:
    wrapped = _OUTPUT.match(result.content)
    return wrapped[1].rstrip("\n") if wrapped else result.content


def _failed(result: Message) -> bool:
    return _unwrapped(result).startswith("Error:")


def _way_to_change(text: str, choices: Sequence[Choice]) -> str:
    """A small model can write a short file out again, but seldom quotes the right part for an edit."""
    tools = {choice.tool for choice in choices}
    return WRITE if EDIT not in tools or (WRITE in tools and len(text) <= REWRITE_CHARACTERS) else EDIT


def _turns(messages: Sequence[Message], choices: Sequence[Choice]) -> list[Message]:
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
            failed = _failed(message)
            if call and BEFORE_CHANGE in call.provider and not failed:
                form = AFTER_LOOK[_way_to_change(message.content, choices)]
                text = form.format(text=_unwrapped(message), asked=asked)
            else:
                text = f"{message.content}\n{(AFTER_ERROR if failed else AFTER_SUCCESS).format(asked)}"
            add(Message(role="user", content=text, images=message.images))
        else:
            asked = one_line(message.content, 200)
            add(Message(role="user", content=message.content, images=message.images))
    return turns


class Turn:
    """What has happened since the user last spoke, and what that leaves a model free to do."""

    def __init__(self, request: ModelRequest) -> None:
        self._made: list[Made] = []
        self._system, asked = request.system, ""
        self._can_read = any(tool.name == READ for tool in request.tools)
        calls: dict[str, ToolCall] = {}
        for message in request.messages:
            calls.update((call.id, call) for call in message.calls)
            if message.role == "user":
                self._made, asked = [], message.content
            elif message.role == "tool" and message.call in calls:
                self._made.append(Made(calls[message.call], _failed(message), message.content))
        asked = asked[:SCANNED_CHARACTERS]
        listed = _FILE_NAME.findall(request.system[:SCANNED_CHARACTERS])
        # Node.js and its like are not files, unless the workspace has a file of that name.
        named = any(not _PRODUCT.fullmatch(name) or name in listed for name in _FILE_NAME.findall(asked))
        words = set(re.findall(r"\w{4,}", asked.lower()))
        fresh = self._can_read and not self._made
        hinted = [name for name in listed if name.rpartition(".")[0].lower() in words]
        self._hinted = list(dict.fromkeys(hinted)) if fresh and not named else []
        last = self._made[-1] if self._made else None
        self._look = last if last and not last.failed and BEFORE_CHANGE in last.call.provider else None
        # A small model invents a file's text, or says that it wrote one, unless it cannot answer yet.
        self.must_act = bool((fresh and named) or self._hinted or self._look)

    def offer(self, choices: Sequence[Choice]) -> list[Choice]:
        if self._look:
            tool, paths = _way_to_change(self._look.result, choices), [self._look.call.arguments["path"]]
        elif self._hinted:
            tool, paths = READ, self._hinted
        else:
            return [self._widen(choice) for choice in choices]
        return [choice.taking({"path": {"enum": paths}}) for choice in choices if choice.tool == tool]

    def _widen(self, choice: Choice) -> Choice:
        said = "\n".join(earlier.result[-400:] for earlier in self._made if earlier.call.name == choice.tool)
        named = {key: part for key, part in choice.held_back.items() if re.search(rf"\b{key}\b", said)}
        return choice.taking(named)

    def unfence(self, call: ToolCall) -> ToolCall:
        """A model that is shown a file in a fence writes the fence back with it."""
        fenced = _FENCED.fullmatch(str(call.arguments.get("content", "")))
        if not (self._look and fenced) or self._look.result.startswith("<tool_output>\n```"):
            return call
        return call.model_copy(update={"arguments": {**call.arguments, "content": fenced[1]}})

    def look_first(self, call: ToolCall) -> ToolCall:
        """A model that has not seen a file can only misquote it in an edit, or wipe it out with a write."""
        path = call.arguments.get("path")
        if call.name not in (EDIT, WRITE) or not self._can_read or not isinstance(path, str) or not path:
            return call
        touched = (earlier.call for earlier in self._made if earlier.call.name in (READ, WRITE))
        if any(earlier.arguments.get("path") == path for earlier in touched):
            return call
        known = "\n".join([self._system, *(earlier.result for earlier in self._made if not earlier.failed)])
        if call.name == WRITE and not re.search(rf"(?<![\w./-]){re.escape(path)}(?![\w/-])", known):
            return call
        return ToolCall(name=READ, arguments={"path": path}, provider={BEFORE_CHANGE: True})

    def repeats(self, call: ToolCall) -> bool:
        """Whether the call was made already, with nothing since that could change its outcome."""
        if call.error:
            return False
        for earlier in reversed(self._made):
            if earlier.call.name == call.name:
                same_file = earlier.call.arguments.get("path") == call.arguments.get("path")
                rewrite = call.name == WRITE and same_file and not earlier.failed
                if rewrite or earlier.call.arguments == call.arguments:
                    return True
            if not earlier.failed and earlier.call.name not in {*LOOKING, call.name}:
                return False
        return False


def _read(reply: ModelReply, choices: Sequence[Choice]) -> Message:
    """A server that ignores the schema may send prose, which is then the answer."""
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
