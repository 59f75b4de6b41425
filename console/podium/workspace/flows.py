"""Flow files, YAML or JSON. A bad one is refused before anything runs, with its file, line and cause."""

import os
import re
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from podium.core import graph
from podium.core.errors import UsageError
from podium.core.limits import MAX_FLOW_STEPS
from podium.core.steps import Flow, FlowBundle, StepSpec
from podium.core.text import suggest
from podium.workspace.documents import Document, Place, parse_json, parse_yaml
from podium.workspace.mistakes import explain, nearest
from podium.workspace.reading import Reader, Unreadable, read_text
from podium.workspace.specs import Problem

SUFFIXES = (".yaml", ".yml", ".json", ".jsonc", ".json5")
MAX_NESTING = 20
MAX_SHOWN = 10
_NAMES = ("step", "agent", "tool", "flow", "next", "on_fail", "review")
_BOOLEANS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_ELSEWHERE = {
    "id": "step", "name": "step", "depends_on": "needs", "after": "needs", "if": "when", "condition": "when",
    "prompt": "task", "description": "task", "args": "arguments", "with": "arguments", "input": "arguments",
    "on_error": "on_fail", "then": "next",
}  # fmt: skip
"""What other workflow formats call a step's keys."""


@dataclass(frozen=True)
class _Source:
    path: Path
    label: str
    document: Document
    flow: Flow

    def problem(self, message: str, *place: str | int) -> Problem:
        return Problem(self.label, message, self.document.line(*place))


class _Refused(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__()
        self.problems = sorted(problems, key=lambda problem: problem.line or 0)

    def __str__(self) -> str:
        more = len(self.problems) - MAX_SHOWN
        return "\n".join([*map(str, self.problems[:MAX_SHOWN]), *([f"And {more} more."] if more > 0 else [])])


# Kept beside a bundle, not in it: a bundle is stored and compared, and positions are no part of that.
_SOURCES: dict[int, dict[str, _Source]] = {}


class FlowLibrary:
    """A workspace's saved flows, and any other file that a person or a flow names."""

    def __init__(self, root: Path, files: Iterable[Path] = ()) -> None:
        self._root = root
        self._files = [path for path in files if path.suffix.lower() in SUFFIXES and not _is_schema(path)]
        self._read: dict[str, _Source | _Refused] = {}

    @property
    def flows(self) -> dict[str, Flow]:
        return self._survey[0]

    @property
    def problems(self) -> list[Problem]:
        return self._survey[1]

    def bundle(self, name_or_path: str | Path) -> FlowBundle:
        try:
            path = self._find(str(name_or_path), self._root)
            if not path:
                raise UsageError(self._missing(str(name_or_path)))
            return self._bundle(self._source(path))
        except _Refused as error:
            raise UsageError(str(error)) from error

    def saved_as(self, name: str) -> list[Path]:
        """The saved files that declare this name."""
        return self._by_name.get(name, [])

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in {os.path.realpath(path): path for path in self._files}.values():
            try:
                name = self._source(path).flow.flow
            except _Refused:
                # Asking for a broken flow should say what is wrong with it, not that it is missing.
                name = _declared_name(path)
            found.setdefault(name, []).append(path)
        return found

    @cached_property
    def _survey(self) -> tuple[dict[str, Flow], list[Problem]]:
        flows: dict[str, Flow] = {}
        problems: list[Problem] = []
        for name, paths in self._by_name.items():
            try:
                self._refuse_twins(name)
                flows[name] = self._bundle(self._source(paths[0])).flows[name]
            except _Refused as error:
                first = error.problems[0]
                problems.append(
                    Problem(first.source, f"Skipped the flow '{name}'. {first.message}", first.line)
                )
        return flows, problems

    def _label(self, path: Path) -> str:
        return Reader(self._root).label(Path(os.path.normpath(path)))

    def _refuse_twins(self, name: str) -> None:
        if len(paths := self.saved_as(name)) > 1:
            message = f"The name '{name}' is also used by {self._label(paths[0])}. Rename one."
            raise _Refused(Problem(self._label(paths[1]), message))

    def _find(self, name: str, folder: Path) -> Path | None:
        """A file if `name` looks like one; otherwise a saved flow, then a file beside the caller."""
        name = name.strip().replace("\0", "")
        path = folder / os.path.expanduser(name.replace("\\", "/"))
        if (path.suffix.lower() in SUFFIXES or "/" in name) and os.path.lexists(path):
            return path
        self._refuse_twins(name)
        saved = [*self.saved_as(name), *(file for file in self._files if name in (file.stem, file.name))]
        beside = [Path(f"{path}{suffix}") for suffix in (*SUFFIXES, "")]
        return next(iter(saved), None) or next(filter(os.path.isfile, beside), None)

    def _missing(self, name: str) -> str:
        hint = suggest(name, self._by_name) or " Name a flow in .podium/flows, or a YAML or JSON file."
        return f"There is no flow or file '{name}'.{hint}"

    def _source(self, path: Path) -> _Source:
        key = os.path.realpath(path)
        if key not in self._read:
            try:
                self._read[key] = _load(path, self._label(path))
            except _Refused as error:
                self._read[key] = error
        found = self._read[key]
        if isinstance(found, _Refused):
            raise found
        return found

    def _bundle(self, main: _Source) -> FlowBundle:
        sources = {main.flow.flow: main}
        flows: dict[str, Flow] = {}

        def visit(source: _Source, callers: list[str]) -> None:
            steps = list(source.flow.steps)
            for index, spec in enumerate(steps):
                if not spec.flow:
                    continue
                place = ("steps", index, "flow")
                path = self._find(spec.flow, source.path.parent)
                if not path:
                    raise _Refused(source.problem(self._missing(spec.flow), *place))
                called = self._source(path)
                name = called.flow.flow
                if (other := sources.setdefault(name, called)) is not called:
                    message = f"{called.label} and {other.label} both name their flow '{name}'. Rename one."
                    raise _Refused(source.problem(message, *place))
                if name in callers or len(callers) >= MAX_NESTING:
                    cause = "A flow cannot call itself" if name in callers else "Flows are nested too deeply"
                    message = (
                        f"{cause}: {' > '.join([*callers, name])}. To repeat work, use next and max_visits."
                    )
                    raise _Refused(source.problem(message, *place))
                if name not in flows:
                    visit(called, [*callers, name])
                steps[index] = spec.model_copy(update={"flow": name})
            flows[source.flow.flow] = source.flow.model_copy(update={"steps": tuple(steps)})

        visit(main, [main.flow.flow])
        bundle = FlowBundle(main=main.flow.flow, flows=flows)
        _SOURCES[id(bundle)] = sources
        weakref.finalize(bundle, _SOURCES.pop, id(bundle), None)
        return bundle


def _is_schema(path: Path) -> bool:
    return path.name.lower().endswith(".schema.json")


def _parse(path: Path) -> Document:
    text = read_text(path)
    suffix = path.suffix.lower()
    is_json = suffix.startswith(".json") or (suffix not in SUFFIXES and text.lstrip().startswith(("{", "/")))
    return parse_json(text) if is_json else parse_yaml(text)


def _declared_name(path: Path) -> str:
    try:
        value = _parse(path).value
    except Unreadable:
        return path.stem
    return str(value.get("flow") or path.stem).strip() if isinstance(value, dict) else path.stem


def _load(path: Path, label: str) -> _Source:
    from podium.core import templates

    try:
        document = _parse(path)
    except Unreadable as error:
        raise _Refused(error.problem(label)) from error
    if not isinstance(document.value, dict):
        raise _Refused(Problem(label, "This is not a flow. Give it `flow: NAME` and a list of `steps`.", 1))
    try:
        flow = Flow.model_validate(_tidy(document, path.stem))
    except ValidationError as error:
        found = dict.fromkeys(_mistake(label, document, each) for each in error.errors())
        raise _Refused(*found) from error
    source = _Source(path, label, document, flow)
    if flaws := graph.flaws(flow.steps, limit=MAX_FLOW_STEPS) or templates.flaws(flow.steps):
        raise _Refused(*(source.problem(flaw.message, "steps", flaw.index, flaw.key) for flaw in flaws))
    return source


def _tidy(document: Document, stem: str) -> dict[str, Any]:
    """What the author meant, where YAML or JSON has typed it as something else."""

    def text(value: Any, *place: str | int) -> Any:
        if isinstance(value, int | float):
            return document.typed_as.get(place, str(value).lower())
        return value

    def name(value: Any, *place: str | int) -> Any:
        value = text(value, *place)
        return value.strip() if isinstance(value, str) else value

    def step(raw: Any, place: Place) -> Any:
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
        known = StepSpec.model_fields if in_step else Flow.model_fields
        meant = _ELSEWHERE.get(key) if in_step else {"name": "flow"}.get(key)
        hint = f" Did you mean '{meant}'?" if meant else nearest(key, known)
        if not in_step and key in StepSpec.model_fields:
            hint = " Indent it under its step."
        message = f"'{key}' is not a key of a {'step' if in_step else 'flow'}.{hint}"
    elif len(place) == 2:
        message = "Each step is a set of keys, such as `- step: build`, with a space after each colon."
    elif key in ("when", "for_each"):
        message = (
            f"{key} must be an expression in quotes, or {'true or false' if key == 'when' else 'a list'}."
        )
    else:
        message = explain(key, error)
    return Problem(label, message, document.line(*place))


def locate(bundle_or_path: FlowBundle | Path | str, flow_name: str, index: int, key: str) -> str:
    """`file:line` of a step's key. For a bundle that no file gave, the flow's name and the step."""
    if isinstance(bundle_or_path, FlowBundle):
        source = _SOURCES.get(id(bundle_or_path), {}).get(flow_name)
    else:
        path = Path(bundle_or_path).absolute()
        root = Path.cwd()
        bundle = FlowLibrary(root, Reader(root).walk(root / ".podium/flows")).bundle(path)
        source = _SOURCES[id(bundle)].get(flow_name)
    if not source:
        return f"flow '{flow_name}', step {index + 1}"
    return f"{source.label}:{source.document.line('steps', index, key)}"


def schema() -> dict[str, Any]:
    """The JSON Schema of a flow file, published as docs/flow.schema.json."""
    found = Flow.model_json_schema()
    step = found["$defs"].pop("StepSpec")
    for field in (*step["properties"].values(), *found["properties"].values()):
        field.pop("title", None)
    step["title"] = "Step"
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
        step |= {key: _literal(step[key]) for key in ("task", "check", "arguments") if key in step}
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)


def _literal(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub(r"\{[{%#]+", lambda match: f'{{{{ "{match[0]}" }}}}', value)
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return [_literal(item) for item in value] if isinstance(value, list) else value
