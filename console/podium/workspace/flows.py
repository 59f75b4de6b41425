"""Finding flows by name or path, and bundling each with the flows that it calls."""

import os
import weakref
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from podium.core.errors import UsageError
from podium.core.steps import Flow, FlowBundle
from podium.core.text import suggest
from podium.workspace.file_reader import Reader
from podium.workspace.flowfile import SUFFIXES, Refused, Source, declared_name, load_flow, schema
from podium.workspace.problems import Problem

__all__ = ["FlowLibrary", "locate", "schema"]

MAX_NESTING = 20

# Kept beside a bundle, not in it: a bundle is stored and compared, and positions are no part of that.
_SOURCES: dict[int, dict[str, Source]] = {}


class FlowLibrary:
    """A workspace's saved flows, and any other file that a person or a flow names."""

    def __init__(self, root: Path, files: Iterable[Path] = ()) -> None:
        self._root = root
        self._files = [path for path in files if path.suffix.lower() in SUFFIXES and not _is_schema(path)]
        self._read: dict[str, Source | Refused] = {}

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
        except Refused as error:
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
            except Refused:
                # Asking for a broken flow should say what is wrong with it, not that it is missing.
                name = declared_name(path)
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
            except Refused as error:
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
            raise Refused(Problem(self._label(paths[1]), message))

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

    def _source(self, path: Path) -> Source:
        key = os.path.realpath(path)
        if key not in self._read:
            try:
                self._read[key] = load_flow(path, self._label(path))
            except Refused as error:
                self._read[key] = error
        found = self._read[key]
        if isinstance(found, Refused):
            raise found
        return found

    def _bundle(self, main: Source) -> FlowBundle:
        sources = {main.flow.flow: main}
        flows: dict[str, Flow] = {}

        def visit(source: Source, callers: list[str]) -> None:
            steps = list(source.flow.steps)
            for index, spec in enumerate(steps):
                if not spec.flow:
                    continue
                place = ("steps", index, "flow")
                path = self._find(spec.flow, source.path.parent)
                if not path:
                    raise Refused(source.problem(self._missing(spec.flow), *place))
                called = self._source(path)
                name = called.flow.flow
                if (other := sources.setdefault(name, called)) is not called:
                    message = f"{called.label} and {other.label} both name their flow '{name}'. Rename one."
                    raise Refused(source.problem(message, *place))
                if name in callers or len(callers) >= MAX_NESTING:
                    cause = "A flow cannot call itself" if name in callers else "Flows are nested too deeply"
                    message = (
                        f"{cause}: {' > '.join([*callers, name])}. To repeat work, use next and max_visits."
                    )
                    raise Refused(source.problem(message, *place))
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


def locate(bundle: FlowBundle, flow_name: str, index: int, key: str) -> str:
    """`file:line` of a step's key, or the flow's name and step number if the bundle has no file."""
    source = _SOURCES.get(id(bundle), {}).get(flow_name)
    if not source:
        return f"flow '{flow_name}', step {index + 1}"
    return f"{source.label}:{source.document.line('steps', index, key)}"
