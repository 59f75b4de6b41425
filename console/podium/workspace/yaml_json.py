"""Parses YAML and JSON, and records the line of every value for error messages.

PyYAML and json5 do the parsing. Values are built here because YAML loaders turn `007` and `2024-01-02`
into numbers and dates, read an unquoted `{{ x }}` as a mapping, and do not bound aliases.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from podium.core.text import clean_data
from podium.workspace.problems import Unreadable

KeyPath = tuple[str | int, ...]
MAX_DEPTH = 60
MAX_VALUES = 200_000

_JSON_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[{}\[\],]|[^\s{}\[\],:"'/]+""", re.DOTALL
)
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,30})")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,30})\.[0-9]+([eE][-+]?[0-9]{1,2})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_BARE_TEMPLATE = re.compile(r"(?:^\s*-|:)\s+\{[{%]")


@dataclass
class Document:
    value: Any
    text: str
    yaml_lines: dict[KeyPath, int] | None = None
    typed_as: dict[KeyPath, str] = field(default_factory=dict)
    """The spelling of numbers and booleans, for places where `1.10` is a name."""

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return _json_lines(self.text)[0] if self.yaml_lines is None else self.yaml_lines

    @property
    def has_comments(self) -> bool:
        return any(token[0][0] == "/" for token in _JSON_TOKEN.finditer(self.text))

    def line(self, *place: str | int) -> int:
        """The line of `place`, or of the nearest thing that holds it."""
        found = (self._lines.get(place[:size]) for size in range(len(place), 0, -1))
        return next((line for line in found if line), 1)


def typing_hint(line: str) -> str:
    """A hint about typing mistakes from word processors and Windows paths. It starts with a space."""
    if line.lstrip().startswith("```"):
        return " Remove the ``` lines that were copied with it."
    if re.search("[“”‘’]", line):
        return " Replace the curly quotes with straight ones."
    if odd := re.search("[\xa0\u3000\u200b\ufeff：，＝]", line):
        return f" Replace the character U+{ord(odd[0]):04X} with its plain form."
    if re.search(r'"[^"]*\\', line):
        return " Inside double quotes, write a backslash as \\\\ or use /."
    return ""


def line_of(text: str, number: int) -> str:
    return "".join(text.split("\n")[number - 1 : number])


def parse_json(text: str) -> Document:
    """JSON, with comments and trailing commas allowed. An empty file is None."""
    if all(token[0].startswith(("//", "/*")) for token in _JSON_TOKEN.finditer(text)):
        return Document(None, text)

    def unique(pairs: Any) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            key, line = _json_lines(text)[1] or ("", None)
            raise Unreadable(f"The key '{key}' appears twice here. Keep one.", line)
        return found

    try:
        try:
            value = json.loads(text, object_pairs_hook=unique, strict=False)
        except ValueError:
            import json5

            # JSON5 would read the \U of "C:\Users" as a plain U.
            _refuse_lone_backslash(text)
            value = json5.loads(text, object_pairs_hook=unique)
        return Document(clean_data(value), text)
    except RecursionError as error:
        raise Unreadable("The JSON is nested too deeply. Flatten it.") from error
    except ValueError as error:
        match = re.match(r"<string>:(\d+) (.*)", str(error), re.DOTALL)
        line, cause = (int(match[1]), match[2]) if match else (1, str(error))
        hint = typing_hint(line_of(text, line)) or " Look for a missing comma, quote or bracket."
        raise Unreadable(f"This is not valid JSON: {cause}.{hint}", line) from error


def _refuse_lone_backslash(text: str) -> None:
    for token in _JSON_TOKEN.finditer(text):
        if token[0][0] in "\"'" and set(re.findall(r"\\(.)", token[0])) - set("\"'\\/bfnrtu"):
            line = text.count("\n", 0, token.start()) + 1
            raise Unreadable("This text has a lone backslash. Write it as \\\\ or use /.", line)


def _json_lines(text: str) -> tuple[dict[KeyPath, int], tuple[str, int] | None]:
    """The line of each key and item, and the first repeated key."""
    lines: dict[KeyPath, int] = {}
    repeated = None
    place: list[str | int] = []
    line, position, at_start = 1, 0, False
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        line, position = line + text.count("\n", position, match.start()), match.start()
        if token[0] == "/":
            continue
        if at_start and place and token not in "]}":
            last = place[-1]
            place[-1] = last + 1 if isinstance(last, int) else token.strip("\"'")
            if tuple(place) in lines:
                repeated = repeated or (str(place[-1]), line)
            lines[tuple(place)] = line
        at_start = token in ("{", "[", ",")
        if token in ("{", "["):
            place.append("" if token == "{" else -1)
        elif token in ("}", "]") and place:
            place.pop()
    return lines, repeated


def parse_yaml(text: str, *, typed: bool = True) -> Document:
    """Parse one document. Only true, false, null and decimals are typed: `no` and `007` stay text."""
    import yaml

    text = re.sub(r"(?m)^[ \xa0]+", lambda indent: " " * len(indent[0]), text)
    text = re.sub(r"(?m)^( *(?:-[ \xa0])?[\w-]+:)\xa0", r"\1 ", text)
    text = re.sub(r"(?m)^( *-)\xa0", r"\1 ", text)
    builder = _Builder(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), text, typed)
    try:
        return Document(builder.document(), text, builder.lines, builder.typed_as)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        # An unclosed quote or a missing colon is only noticed further down.
        began = "quoted scalar" in str(error.context) or "simple key" in str(error.context)
        line = marks[-1 if began else 0] if marks else 1
        hint = _yaml_hint(line_of(text, line))
        raise Unreadable(f"This is not valid YAML: {error.problem}.{hint}", line) from error
    except (yaml.YAMLError, UnicodeError) as error:
        odd = re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)
        line = text.count("\n", 0, odd.start() if odd else 0) + 1
        raise Unreadable("The file holds a control character. Remove it.", line) from error


def _yaml_hint(line: str) -> str:
    if _BARE_TEMPLATE.search(line):
        return ' Put quotes around a value that starts with a template: "{{ ... }}".'
    if "\t" in line:
        return " Indent with spaces, not tabs."
    if line.count(": ") > 1:
        return " Put quotes around a value that contains ': '."
    return typing_hint(line) or " Check the indentation, quotes and the space after each colon."


class _Builder:
    """Builds values from parser events, which bounds depth and aliases as PyYAML's own composer does not."""

    def __init__(self, events: Iterator[Any], text: str, typed: bool) -> None:
        self.events, self.text, self.typed = events, text, typed
        self.lines: dict[KeyPath, int] = {}
        self.typed_as: dict[KeyPath, str] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = 0

    def document(self) -> Any:
        value = None
        for event in self.events:
            if _kind(event) == "DocumentStart":
                found = self._node(next(self.events), ())
                if value is not None and found not in (None, ""):
                    line = event.start_mark.line + 1
                    raise Unreadable("A second document starts here. Give it a file of its own.", line)
                value = found if value is None else value
        return value

    def _node(self, event: Any, place: KeyPath) -> Any:
        kind, line, before = _kind(event), event.start_mark.line + 1, self.count
        self.lines.setdefault(place, line)
        self.count += 1
        if len(place) > MAX_DEPTH or self.count > MAX_VALUES:
            raise Unreadable("The YAML is too large or nested too deeply. Simplify it.", line)
        if kind == "Alias":
            if event.anchor not in self.anchors:
                raise Unreadable(f"*{event.anchor} names no earlier anchor. Put quotes around text.", line)
            value, size = self.anchors[event.anchor]
            self.count += size
            return value
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            raise Unreadable("YAML reads a leading ! as a tag. Put quotes around the value.", line)
        if kind == "Scalar":
            value = self._scalar(event, place)
        elif kind == "SequenceStart":
            value = []
            while _kind(item := next(self.events)) != "SequenceEnd":
                value.append(self._node(item, (*place, len(value))))
        elif self.text.startswith("{{", event.start_mark.index):
            value = self._template(event)
        else:
            value = self._mapping(place)
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - before
        return value

    def _scalar(self, event: Any, place: KeyPath) -> Any:
        text: str = event.value
        if event.style or event.tag or not self.typed:
            return text
        if text.lower() in _WORDS:
            self.typed_as[place] = text
            return _WORDS[text.lower()]
        for pattern, convert in ((_INTEGER, int), (_DECIMAL, float)):
            if pattern.fullmatch(text):
                self.typed_as[place] = text
                return convert(text)
        return text

    def _template(self, start: Any) -> str:
        """YAML reads an unquoted `{{ x }}` as a mapping in a mapping; its author meant the text."""
        depth, event = 1, start
        while depth:
            event = next(self.events)
            depth += _kind(event).endswith("Start") - _kind(event).endswith("End")
            if depth > MAX_DEPTH:
                raise Unreadable("The YAML is nested too deeply. Simplify it.", start.start_mark.line + 1)
        return self.text[start.start_mark.index : event.end_mark.index]

    def _mapping(self, place: KeyPath) -> dict[str, Any]:
        found: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while _kind(event := next(self.events)) != "MappingEnd":
            line = event.start_mark.line + 1
            if _kind(event) != "Scalar":
                raise Unreadable("A key must be plain text. Put quotes around it.", line)
            key = event.value
            if key in found:
                first = self.lines[(*place, key)]
                raise Unreadable(
                    f"'{key}' is also set on line {first}. Keep one, or add a missing '- '.", line
                )
            self.lines[(*place, key)] = line
            value = self._node(next(self.events), (*place, key))
            parts = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(part, dict) for part in parts):
                for part in reversed(parts):
                    merged |= part
            else:
                found[key] = value
        return merged | found


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")
