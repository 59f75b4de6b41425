"""Finds, before a flow runs, the templates that name a field or a value which a schema rules out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from podium.core import schemas, templates
from podium.core.graph import Flaw
from podium.core.schemas import Schema
from podium.core.steps import Flow, StepSpec
from podium.core.text import suggest

Path = Sequence[str | None]


class _Known(NamedTuple):
    """What a schema says about one place in a value."""

    root: Schema
    parts: list[Schema]


class _Lacking(Exception):
    pass


def flaws(flow: Flow) -> list[Flaw]:
    steps = {spec.step: spec for spec in flow.steps}
    if flow.input_schema is None and all(spec.result_schema is None for spec in flow.steps):
        return []
    found = []
    for index, spec in enumerate(flow.steps):
        for key in templates.KEYS:
            for message in dict.fromkeys(_mistakes(flow, steps, spec, key)):
                found.append(Flaw(index, key, f"In {key} of step '{spec.step}': {message}"))
    return found


def _mistakes(flow: Flow, steps: dict[str, StepSpec], spec: StepSpec, key: str) -> Iterator[str]:
    for path, compared in templates.paths(spec, key):
        try:
            known = _at(flow, steps, spec, path)
        except _Lacking as error:
            # A mistake in for_each is reported there, and not again for each use of `item`.
            if str(error).startswith(str(path[0])):
                yield str(error)
            continue
        allowed = _values(known.parts) if known else []
        for value in compared:
            if allowed and value not in allowed:
                listed = ", ".join(map(repr, allowed))
                yield f"{_shown(path)} is never {value!r}. Its schema allows {listed}."


def _values(parts: list[Schema]) -> list[Any]:
    """The only values that are allowed. Empty if they are not listed."""
    if any("type" in part and "enum" not in part and part["type"] != "null" for part in parts):
        return []
    return [value for part in parts for value in part.get("enum", [part["const"]] if "const" in part else [])]


def _shown(path: Path) -> str:
    return ".".join(part or "…" for part in path)


def _at(flow: Flow, steps: dict[str, StepSpec], spec: StepSpec, path: Path) -> _Known | None:
    match path:
        case ["input"] if flow.input_schema is not None:
            return _Known(flow.input_schema, schemas.alternatives(flow.input_schema, [flow.input_schema]))
        case ["steps", str(name), "data"] if name in steps and (root := steps[name].result_schema):
            whole = root if steps[name].for_each is None else {"type": "array", "items": root}
            return _Known(root, schemas.alternatives(root, [whole]))
        case ["item"]:
            source = templates.plain_path(spec.for_each)
            return _at(flow, steps, spec, [*source, "0"]) if source and source[0] != "item" else None
        case [*outer, last] if outer and (known := _at(flow, steps, spec, outer)):
            return _inside(known, last, _shown(outer))
    return None


def _inside(known: _Known, name: str | None, place: str) -> _Known | None:
    root, parts = known
    kinds = schemas.types(parts) - {"null"}
    if kinds == {"array"}:
        if name is not None and not name.isdecimal():
            raise _Lacking(f"{place} is a list, so it has no '{name}'. Pick an item first, as in [0].")
        if any("prefixItems" in part for part in parts):
            return None
        return _Known(root, schemas.alternatives(root, [part.get("items") for part in parts]))
    if name is None:
        return None
    fields = [part.get("properties", {}) for part in parts]
    if inner := [each[name] for each in fields if name in each]:
        return _Known(root, schemas.alternatives(root, inner))
    names = list(dict.fromkeys(key for each in fields for key in each))
    is_open = any(
        part.get("additionalProperties", False) is not False
        or "patternProperties" in part
        or name in part.get("required", ())
        for part in parts
    )
    if names and not is_open:
        hint = suggest(name, names) or f" It has {', '.join(names)}."
        raise _Lacking(f"{place} has no field '{name}' in its schema.{hint}")
    if kinds and not kinds & {"object", "array"} and not name.isdecimal():
        raise _Lacking(f"{place} is of type {' or '.join(sorted(kinds))}, so it has no '{name}'.")
    return None
