"""Finds missing flow input before any step runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from podium.core import schemas, templates
from podium.core.graph import Shape
from podium.core.steps import Flow, FlowBundle, StepSpec
from podium.core.text import suggest

_LATER: Any = object()
"""A value that is known only once the flow runs."""


@dataclass(frozen=True, slots=True)
class Gap:
    flow: str
    index: int
    key: str
    name: str
    """As a template writes it: `input.order.id`."""
    hint: str


def typed(flow: Flow, given: Any) -> tuple[Any, list[str]]:
    """The input with the types and defaults of the flow's schema, and the ways in which it does not fit."""
    if flow.input_schema is None:
        return given, []
    value = schemas.conform(flow.input_schema, {} if given is None else given)
    return value, schemas.errors(flow.input_schema, value)


def gaps(bundle: FlowBundle, given: Any) -> list[Gap]:
    """Missing input of the steps that are sure to run. Other steps fail only if they are reached."""
    found: dict[tuple[str, str], Gap] = {}
    shapes = {name: Shape(flow.steps) for name, flow in bundle.flows.items()}
    todo, seen = [(bundle.main, {} if given is None else given)], set()
    for name, value in todo:
        if value is _LATER or (name, repr(value)) in seen:
            continue
        seen.add((name, repr(value)))
        if (schema := bundle.flows[name].input_schema) is not None:
            value = schemas.conform(schema, value)
        reached = shapes[name].main_path()
        for index, spec in enumerate(bundle.flows[name].steps):
            if spec.step not in reached:
                continue
            keys = _evaluated(spec, value)
            for key in keys:
                for path in templates.required_input(spec, key):
                    if missing := _missing(value, path):
                        found.setdefault((name, missing[0]), Gap(name, index, key, *missing))
            if spec.flow and "arguments" in keys:
                todo += [(spec.flow, each) for each in _handed(spec, value)]
    return list(found.values())


def _evaluated(spec: StepSpec, given: Any) -> tuple[str, ...]:
    """The keys whose templates this step is sure to fill in."""
    if isinstance(spec.when, str):
        verdict = _now(templates.holds, spec.when, given)
        if verdict is not True:
            return ("when", "for_each") if templates.uses_item(spec.when) else ("when",)
    if spec.when is False:
        return ()
    return (
        ("for_each",) if _items(spec, given) == [] else ("for_each", "task", "check", "arguments", "approve")
    )


def _items(spec: StepSpec, given: Any) -> Any:
    return _now(
        templates.evaluate if isinstance(spec.for_each, str) else templates.fill, spec.for_each, given
    )


def _handed(spec: StepSpec, given: Any) -> Iterator[Any]:
    """Each input that a sub-flow will get."""
    if spec.arguments is not None:
        yield {key: _now(templates.fill, value, given) for key, value in spec.arguments.items()}
    elif spec.for_each is None:
        yield given
    elif isinstance(items := _items(spec, given), list):
        yield from (item for item in items if item is not None)


def _now(compute: Any, source: Any, given: Any) -> Any:
    """The value of a template that depends on nothing but input which is known already."""
    partial = isinstance(given, dict) and any(value is _LATER for value in given.values())
    names = templates.names_in(source, expression=compute is not templates.fill)
    if names - {"input"} or (names and partial):
        return _LATER
    try:
        return compute(source, {"input": given})
    except templates.TemplateError:
        return _LATER


def _missing(value: Any, path: tuple[str, ...]) -> tuple[str, str] | None:
    for depth, key in enumerate(path, 1):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif value is _LATER or hasattr(value, key) or (isinstance(value, list | str) and key.isdecimal()):
            break
        else:
            return ".".join(("input", *path[:depth])), suggest(key, value) if isinstance(value, dict) else ""
    return None
