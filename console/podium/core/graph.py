"""The shape of a list of steps: its edges, its loops and what is wrong with it."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from podium.core.steps import DONE, MANUAL_REVIEW, StepSpec
from podium.core.text import suggest

_ID = re.compile(r"[^/#\[\]\x00-\x1f]{1,80}")


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str
    kind: Literal["needs", "next", "on_fail"]


@dataclass(frozen=True, slots=True)
class Loop:
    edge: Edge
    body: frozenset[str]
    """The steps that run again. Loops with one first step share it; other bodies are nested or apart."""
    max_visits: int | None
    counted: bool
    """The loop repeats on success, so reaching `max_visits` is its normal end."""


@dataclass(frozen=True, slots=True)
class Flaw:
    index: int
    key: str
    message: str


class Shape:
    """Edges split into forward ones, which form a DAG, and those that close a loop."""

    def __init__(self, steps: Sequence[StepSpec]) -> None:
        self.steps = {spec.step: spec for spec in steps}
        self.incoming: dict[str, list[Edge]] = {name: [] for name in self.steps}
        self.outgoing: dict[str, list[Edge]] = {name: [] for name in self.steps}
        edges = [e for e in _edges(steps) if e.source in self.steps and e.target in self.steps]
        backward = _back_edges(self.steps, edges)
        for edge in edges:
            if edge not in backward:
                self.incoming[edge.target].append(edge)
                self.outgoing[edge.source].append(edge)
        self._sources: dict[str, list[str]] = {name: [] for name in self.steps}
        for edge in edges:
            self._sources[edge.target].append(edge.source)
        self.loops = sorted((self._loop(e) for e in edges if e in backward), key=lambda loop: len(loop.body))
        """Inner loops first."""
        self.enclosing: dict[str, list[frozenset[str]]] = {name: [] for name in self.steps}
        """The bodies that each step is in."""
        for body in dict.fromkeys(loop.body for loop in self.loops):
            for name in body:
                self.enclosing[name].append(body)

    def descendants(self, name: str) -> set[str]:
        """The step, and all that comes after it in the same pass."""
        return set(_reach([name], lambda each: (edge.target for edge in self.outgoing[each])))

    def main_path(self) -> set[str]:
        """The steps that are reached when none fails."""

        def leads(edge: Edge) -> bool:
            steered = any(each.kind != "needs" for each in self.incoming[edge.target])
            return edge.kind == ("next" if steered else "needs")

        first = (name for name, edges in self.incoming.items() if not edges)
        return set(_reach(first, lambda each: (e.target for e in self.outgoing[each] if leads(e))))

    def follows(self, name: str, earlier: str) -> bool:
        """Whether `earlier` can have run, in this pass or the one before, by the time that `name` starts."""
        return earlier in _reach(self._sources[name], self._sources.__getitem__)

    def _loop(self, edge: Edge) -> Loop:
        after = self.descendants(edge.target)
        body = frozenset(_reach([edge.target], lambda each: (s for s in self._sources[each] if s in after)))
        source = self.steps[edge.source]
        smooth = _reach(
            [edge.target], lambda each: (e.target for e in self.outgoing[each] if e.kind != "on_fail")
        )
        counted = edge.kind == "next" and source.when is None and edge.source in smooth
        return Loop(edge, body, source.max_visits or self.steps[edge.target].max_visits, counted)


def with_reviews(steps: Sequence[StepSpec]) -> tuple[tuple[StepSpec, ...], set[str]]:
    """Turn each undefined `manual_review` into a checkpoint step. Returns the steps and the new names."""
    if any(spec.step == MANUAL_REVIEW for spec in steps):
        return tuple(steps), set()
    reviewed = [spec.step for spec in steps if spec.on_fail == MANUAL_REVIEW]
    names = {name: MANUAL_REVIEW if len(reviewed) == 1 else f"{MANUAL_REVIEW}:{name}" for name in reviewed}
    expanded = []
    for spec in steps:
        needs = (*spec.needs, *(names[need] for need in spec.needs if need in names))
        on_fail = names.get(spec.step, spec.on_fail)
        expanded.append(spec.model_copy(update={"needs": needs, "on_fail": on_fail}) if names else spec)
        if spec.step in names:
            expanded.append(
                StepSpec(step=names[spec.step], approve=True, next=spec.next, max_visits=spec.max_visits)
            )
    return tuple(expanded), set(names.values())


def _edges(steps: Iterable[StepSpec]) -> Iterable[Edge]:
    for spec in steps:
        yield from (Edge(need, spec.step, "needs") for need in dict.fromkeys(spec.needs))
        if spec.next:
            yield Edge(spec.step, spec.next, "next")
        if spec.on_fail:
            yield Edge(spec.step, spec.on_fail, "on_fail")


def _reach(starts: Iterable[str], onward: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """The reachable steps, nearest first, so that a search for a neighbour ends early."""
    todo = deque(starts)
    seen = set(todo)
    while todo:
        yield (name := todo.popleft())
        fresh = [each for each in onward(name) if each not in seen]
        seen.update(fresh)
        todo.extend(fresh)


def _back_edges(steps: dict[str, StepSpec], edges: list[Edge]) -> set[Edge]:
    """Depth-first search from the likeliest entry points; an edge to a step still open closes a loop."""
    outgoing: dict[str, list[Edge]] = {name: [] for name in steps}
    for edge in edges:
        outgoing[edge.source].append(edge)
    entered = {edge.target for edge in edges}
    is_open: dict[str, bool] = {}
    found = set()
    for root in sorted(steps, key=lambda name: (name in entered, bool(steps[name].needs))):
        if root in is_open:
            continue
        is_open[root] = True
        stack = [(root, iter(outgoing[root]))]
        while stack:
            name, rest = stack[-1]
            onward = next(rest, None)
            if onward is None:
                is_open[name] = False
                stack.pop()
            elif onward.target not in is_open:
                is_open[onward.target] = True
                stack.append((onward.target, iter(outgoing[onward.target])))
            elif is_open[onward.target]:
                found.add(onward)
    return found


def flaws(steps: Sequence[StepSpec], *, limit: int, finished: Collection[str] = ()) -> list[Flaw]:
    """All that makes `steps` unrunnable. `finished` names earlier steps that `needs` may refer to."""
    if not steps:
        return [Flaw(0, "steps", "There are no steps. Add at least one.")]
    if len(steps) > limit:
        return [Flaw(limit, "steps", f"There are {len(steps)} steps; the limit is {limit}. Group the work.")]
    counts = Counter(spec.step for spec in steps)
    last = {spec.step: index for index, spec in enumerate(steps)}
    found = [
        Flaw(last[name], "step", f"The step id '{name}' is used {count} times. Give each step its own.")
        for name, count in counts.items()
        if count > 1
    ]
    for index, spec in enumerate(steps):
        found += [Flaw(index, key, text) for key, text in _step_flaws(spec, counts, finished)]
    if found:
        return found
    for loop in Shape(steps).loops:
        edge, names = loop.edge, ", ".join(sorted(loop.body, key=last.__getitem__))
        if edge.kind == "needs":
            text = f"These steps need each other in a cycle: {names}. Remove one of the dependencies."
            found.append(Flaw(last[edge.target], "needs", text))
        elif loop.max_visits is None:
            text = f"Step '{edge.source}' points back to '{edge.target}'. Add max_visits to bound the loop."
            found.append(Flaw(last[edge.source], edge.kind, text))
    return found


def _step_flaws(
    spec: StepSpec, names: Collection[str], finished: Collection[str]
) -> Iterable[tuple[str, str]]:
    name = spec.step
    if not _ID.fullmatch(name) or not name.strip():
        yield "step", f"'{name}' cannot be a step id. Use 1 to 80 characters, and none of / # [ ]."
    doers = [key for key in ("agent", "tool", "flow") if getattr(spec, key)]
    if len(doers) > 1:
        yield doers[1], f"Step '{name}' has both {doers[0]} and {doers[1]}. Keep one."
    if not doers and not spec.approve:
        yield "step", f"Step '{name}' has nothing to do. Give it an agent, a tool or a flow."
    if spec.arguments is not None and not (spec.tool or spec.flow):
        yield "arguments", f"Step '{name}' has arguments but no tool or flow. Describe the work in task."
    if not doers and (idle := [key for key in ("for_each", "check", "review") if getattr(spec, key)]):
        yield idle[0], f"Step '{name}' has {idle[0]} but no agent, tool or flow. Add one, or drop {idle[0]}."
    if not doers and spec.result_schema is not None:
        yield "schema", f"Step '{name}' has a schema but no result of its own. Move it to a step that has."
    if spec.best_of > 1 and not (spec.agent or spec.tool):
        yield "best_of", f"Step '{name}' has best_of but no agent or tool. Move it to a step that has one."
    if spec.rivals and not spec.agent:
        yield "rivals", f"Step '{name}' has rivals but no agent. Name the first of them in agent."
    elif len(spec.rivals) >= spec.best_of:
        yield "best_of", f"Step '{name}' has more agents than attempts. Raise best_of, or drop it."
    for need in spec.needs:
        if need not in names and need not in finished:
            yield "needs", f"Step '{name}' needs '{need}', which is not a step.{suggest(need, names)}"
    for key, target, builtin in (("next", spec.next, DONE), ("on_fail", spec.on_fail, MANUAL_REVIEW)):
        if target and target != builtin and target not in names:
            hint = suggest(target, [*names, builtin])
            yield key, f"Step '{name}' has {key} '{target}', which is not a step or '{builtin}'.{hint}"
