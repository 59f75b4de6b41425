"""Builds the JSON schema that limits a reply to an answer or a call to one of the offered tools."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from podium.core.messages import ToolSpec
from podium.core.text import one_line

Schema = dict[str, Any]

SCHEMA_DEPTH = 6

READ, WRITE, EDIT = "files__read", "files__write", "files__edit"

PLAIN_NAMES = {
    READ: ("read_file", "see what a file says"),
    WRITE: ("create_file", "write a new file"),
    EDIT: ("edit_file", "replace old text with new"),
    "files__list": ("list_folder", "see the file names in a folder"),
    "files__search": ("search_files", "find which files contain a word"),
    "shell__run": ("run_command", "run a shell command"),
}
"""A small model chooses by a name's first word, so the bundled tools must differ there."""


@dataclass(frozen=True)
class Choice:
    tool: str
    name: str
    """What the model calls it."""
    about: str
    arguments: Schema
    held_back: Schema
    """Optional arguments, offered only once a result names them, since a small model would guess them."""

    def taking(self, properties: Schema) -> "Choice":
        merged = {**self.arguments["properties"], **properties}
        return replace(self, arguments={**self.arguments, "properties": merged})


def choices_of(tools: Sequence[ToolSpec]) -> list[Choice]:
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


def reply_schema(choices: Sequence[Choice], may_answer: bool) -> Schema:
    def closed(schema: Schema) -> Schema:
        return {**schema, "additionalProperties": False} if schema["properties"] else schema

    options = [{"call": {"const": choice.name}, "with": closed(choice.arguments)} for choice in choices]
    if may_answer:
        options.append({"answer": {"type": "string"}})
    return {"anyOf": [closed({"type": "object", "properties": o, "required": list(o)}) for o in options]}
