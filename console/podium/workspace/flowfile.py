"""Reads, validates and writes one flow file, in YAML or JSON."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from podium.core import graph, schema_fields, schemas, templates
from podium.core.limits import MAX_FLOW_STEPS
from podium.core.steps import Flow, StepSpec
from podium.workspace.file_reader import read_text
from podium.workspace.problems import Problem, Unreadable
from podium.workspace.validation_errors import explain, nearest
from podium.workspace.yaml_json import Document, KeyPath, parse_json, parse_yaml

SUFFIXES = (".yaml", ".yml", ".json", ".jsonc", ".json5")
MAX_SHOWN = 10
_NAMES = ("step", "agent", "tool", "flow", "next", "on_fail", "review")
_BOOLEANS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_ELSEWHERE = {
    "id": "step", "name": "step", "depends_on": "needs", "after": "needs", "if": "when", "condition": "when",
    "prompt": "task", "description": "task", "args": "arguments", "with": "arguments", "input": "arguments",
    "on_error": "on_fail", "then": "next", "output_schema": "schema", "result_schema": "schema",
}  # fmt: skip
"""What other workflow formats call a step's keys."""


@dataclass(frozen=True)
class Source:
    path: Path
    label: str
    document: Document
    flow: Flow

    def problem(self, message: str, *place: str | int) -> Problem:
        return Problem(self.label, message, self.document.line(*place))


class Refused(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__()
        self.problems = sorted(problems, key=lambda problem: problem.line or 0)

    def __str__(self) -> str:
        more = len(self.problems) - MAX_SHOWN
        return "\n".join([*map(str, self.problems[:MAX_SHOWN]), *([f"And {more} more."] if more > 0 else [])])


def _parse(path: Path) -> Document:
    text = read_text(path)
    suffix = path.suffix.lower()
    is_json = suffix.startswith(".json") or (suffix not in SUFFIXES and text.lstrip().startswith(("{", "/")))
    return parse_json(text) if is_json else parse_yaml(text)


def declared_name(path: Path) -> str:
    try:
        value = _parse(path).value
    except Unreadable:
        return path.stem
    return str(value.get("flow") or path.stem).strip() if isinstance(value, dict) else path.stem


def load_flow(path: Path, label: str) -> Source:
    try:
        document = _parse(path)
    except Unreadable as error:
        raise Refused(error.problem(label)) from error
    if not isinstance(document.value, dict):
        raise Refused(Problem(label, "This is not a flow. Give it `flow: NAME` and a list of `steps`.", 1))
    try:
        flow = Flow.model_validate(_with_schemas(_tidy(document, path.stem), path, label, document))
    except ValidationError as error:
        found = dict.fromkeys(_mistake(label, document, each) for each in error.errors())
        raise Refused(*found) from error
    source = Source(path, label, document, flow)
    flaws = graph.flaws(flow.steps, limit=MAX_FLOW_STEPS) or templates.flaws(flow.steps)
    if flaws := flaws or schema_fields.flaws(flow):
        raise Refused(*(source.problem(flaw.message, "steps", flaw.index, flaw.key) for flaw in flaws))
    return source


def load_schema(path: Path, label: str) -> schemas.Schema:
    """The JSON Schema in a JSON or YAML file."""
    try:
        value = _parse(path).value
    except Unreadable as error:
        raise Refused(error.problem(label)) from error
    if flaw := schemas.flaw(value):
        raise Refused(Problem(label, flaw))
    assert isinstance(value, dict)
    return value


def _with_schemas(data: dict[str, Any], path: Path, label: str, document: Document) -> dict[str, Any]:
    """Check the flow's schemas, and read in those that it names by a path from its own file."""
    steps = data["steps"] if isinstance(data.get("steps"), list) else []
    places: list[tuple[Any, KeyPath]] = [(data, ("input_schema",))]
    places += [(step, ("steps", index, "schema")) for index, step in enumerate(steps)]
    for holder, place in places:
        if not isinstance(holder, dict) or (given := holder.get(place[-1])) is None:
            continue
        if isinstance(given, str):
            try:
                holder[place[-1]] = load_schema(path.parent / given.replace("\0", ""), given)
            except Refused as error:
                raise Refused(Problem(label, f"In its schema file {error}", document.line(*place))) from error
        elif flaw := schemas.flaw(given):
            raise Refused(Problem(label, flaw, document.line(*place)))
    return data


def _tidy(document: Document, stem: str) -> dict[str, Any]:
    """Undo unwanted typing by YAML or JSON, such as a step named `1.10` read as a number."""

    def text(value: Any, *place: str | int) -> Any:
        if isinstance(value, int | float):
            return document.typed_as.get(place, str(value).lower())
        return value

    def name(value: Any, *place: str | int) -> Any:
        value = text(value, *place)
        return value.strip() if isinstance(value, str) else value

    def step(raw: Any, place: KeyPath) -> Any:
        if not isinstance(raw, dict):
            return raw
        spec = {key.strip(): value for key, value in raw.items() if value is not None}
        spec |= {key: name(spec[key], *place, key) for key in _NAMES if key in spec}
        spec |= {key: text(spec[key], *place, key) for key in ("task", "check") if key in spec}
        needs = name(spec.get("needs", []), *place, "needs")
        if isinstance(needs, str):
            spec["needs"] = [needs] if needs in ids else [n.strip() for n in needs.split(",") if n.strip()]
        elif isinstance(needs, list) and needs:
            spec["needs"] = [name(need, *place, "needs", index) for index, need in enumerate(needs)]
        if isinstance(items := spec.get("for_each"), list):
            # The version 3.10 is not 3.1.
            spelt = (text(item, *place, "for_each", index) for index, item in enumerate(items))
            spec["for_each"] = [
                typed if isinstance(item, float) and typed != str(item) else item
                for item, typed in zip(items, spelt, strict=True)
            ]
        if isinstance(spec.get("when"), str):
            spec["when"] = _BOOLEANS.get(spec["when"].strip().lower(), spec["when"])
        return spec

    data = {
        key.strip(): value for key, value in document.value.items() if key != "$schema" and value is not None
    }
    data["flow"] = name(data.get("flow"), "flow") or stem
    if isinstance(steps := data.get("steps"), list):
        ids = {str(raw.get("step")) for raw in steps if isinstance(raw, dict)}
        data["steps"] = [step(raw, ("steps", index)) for index, raw in enumerate(steps)]
    return data


def _mistake(label: str, document: Document, error: Any) -> Problem:
    place = error["loc"][:3]
    in_step = len(place) == 3
    key = str(place[-1])
    if error["type"] == "extra_forbidden":
        known = [field.alias or name for name, field in (StepSpec if in_step else Flow).model_fields.items()]
        of_flow = {
            "name": "flow",
            "input": "input_schema",
            "inputs": "input_schema",
            "schema": "input_schema",
        }
        meant = (_ELSEWHERE if in_step else of_flow).get(key)
        hint = f" Did you mean '{meant}'?" if meant else nearest(key, known)
        if not in_step and key in StepSpec.model_fields:
            hint = " Indent it under its step."
        elif in_step and key in ("run", "command", "script"):
            hint = " Write `tool: shell__run` and `arguments: {command: …}`."
        message = f"'{key}' is not a key of a {'step' if in_step else 'flow'}.{hint}"
    elif len(place) == 2:
        message = "Each step is a set of keys, such as `- step: build`, with a space after each colon."
    elif key in ("next", "on_fail"):
        message = f"{key} names one step. To start several, give each of them `needs`."
    elif key == "timeout":
        message = "timeout must be a number of seconds above 0, such as 90."
    elif key in ("when", "for_each", "approve"):
        message = (
            f"{key} must be an expression in quotes, or {'a list' if key == 'for_each' else 'true or false'}."
        )
    else:
        message = explain(key, error)
    return Problem(label, message, document.line(*place))


def schema() -> dict[str, Any]:
    """The JSON Schema of a flow file, published as docs/flow.schema.json."""
    found = Flow.model_json_schema()
    step = found["$defs"].pop("StepSpec")
    for field in (*step["properties"].values(), *found["properties"].values()):
        field.pop("title", None)
    step["title"] = "Step"
    for field in (step["properties"]["schema"], found["properties"]["input_schema"]):
        field["anyOf"].insert(1, {"type": "string"})
    needs = step["properties"]["needs"]
    needs["anyOf"] = [{"type": "string"}, {"type": needs.pop("type"), "items": needs.pop("items")}]
    found["properties"]["steps"] |= {"items": step, "minItems": 1, "maxItems": MAX_FLOW_STEPS}
    found["properties"]["$schema"] = {"type": "string"}
    del found["$defs"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found, "title": "Podium flow"}


def to_yaml(flow: Flow) -> str:
    """A plan as a flow file. A plan's text is literal, so whatever would read as a template is escaped."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def represent(dumper: Dumper, text: str) -> yaml.Node:
        # Podium reads True and NULL in any case, which PyYAML does not expect.
        word = text.lower() in ("true", "false", "null") or re.fullmatch(r"[-\d.eE+]+", text)
        odd = re.search("[\x85\xa0\u2028\u2029]", text)
        style = '"' if word or odd else "|" if "\n" in text else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)

    Dumper.add_representer(str, represent)
    data = flow.model_dump(mode="json", exclude_defaults=True)
    for step in data["steps"]:
        step |= {key: _literal(step[key]) for key in ("task", "arguments") if key in step}
        if "check" in step:
            # In a command, an expression's value would be quoted for the shell.
            step["check"] = re.sub(r"\{[{%]+", r"{% raw %}\g<0>{% endraw %}", step["check"])
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)


def _literal(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub(r"\{[{%]+", lambda match: f'{{{{ "{match[0]}" }}}}', value)
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return [_literal(item) for item in value] if isinstance(value, list) else value


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
