"""Snapshots: trimmed copies of a long run's state, so that replay need not fold from the start.

They are a cache. One that is missing, damaged or from another release is ignored and made again.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

from podium import __version__
from podium.core import state as model
from podium.core.messages import Message
from podium.core.record import Record
from podium.core.state import MAIN_THREAD, State, Task, Thread

FIRST = 1_000
"""A run up to this long is folded whole, and has no snapshots."""
_LEAST_GAP = 48
_BYTES_AN_EVENT = 400
"""A larger snapshot is followed by a longer gap, so that their cost stays in proportion to the run."""
_EARLIER_TASKS, _PARTS, _ENTRIES, _CALLS, _EXCHANGES = 12, 20, 32, 20, 4
_FORMAT = 1
_CLASSES = {name: kind for name, kind in vars(model).items() if isinstance(kind, type) and is_dataclass(kind)}
_STAND_IN = Message(role="user")


def trim(state: State, lasting: Iterable[str] = ()) -> State:
    """What the four panes show and the fold still needs: the latest turn, and the tail of all else.

    It shares objects with `state`. Threads lose their messages, so transcripts need the whole fold.
    `lasting` names threads that a later turn may take up again.
    """
    turns: list[list[Task]] = []
    spare = _EARLIER_TASKS
    for name in reversed(state.turns):
        kept = list(_kept(state, state.tasks[name], whole=False))
        spare -= len(kept) if turns else 0
        if spare < 0:
            break
        turns.append(kept)
    tasks = {task.id: task for turn in reversed(turns) for task in turn}
    calls = {*islice(reversed(state.calls), _CALLS)}
    calls.update(name for task in tasks.values() for name in (*task.calls, task.call) if name)
    exchanges = {*islice(reversed(state.exchanges), _EXCHANGES)}
    exchanges.update(task.exchange for task in tasks.values() if task.exchange)
    return replace(
        state,
        turns=[turn[0].id for turn in reversed(turns)],
        tasks=tasks,
        calls={name: state.calls[name] for name in sorted(calls, key=lambda name: (len(name), name))},
        exchanges={
            name: replace(state.exchanges[name], upto=0, summary="")
            for name in sorted(exchanges, key=lambda name: (len(name), name))
        },
        threads={
            name: Thread([_STAND_IN], state.threads[name].cut)
            for name in {*(task.thread for task in tasks.values() if task.thread), *lasting}
        },
        entries=state.entries[-_ENTRIES:],
        commands=set(),
        decisions=[],
        hooks={},
        writers={
            path: task.id for task in tasks.values() for path in task.changed if _wrote(state, task, path)
        },
    )


def _wrote(state: State, task: Task, path: str) -> bool:
    return state.writers.get(path) == task.id


def _kept(state: State, task: Task, *, whole: bool) -> Iterator[Task]:
    """Yield the task and the descendants to keep. All are kept while a call still awaits them."""
    whole = whole or bool(task.call and not state.calls[task.call].finish)
    children = task.children
    if not whole and len(children) > _PARTS:
        needed = {*children[-_PARTS:]}
        if task.graph:
            needed.update(task.graph.current.values(), task.graph.results.values(), [task.graph.last or ""])
        else:
            parts = (state.tasks[name] for name in children)
            needed.update(part.id for part in parts if part.end != "completed" or part.role == "plan")
        children = [name for name in children if name in needed]
    graph = task.graph
    if graph:
        # These count the run's tasks, of which fewer are left; only their order matters.
        ranks = {count: -rank for rank, count in enumerate(sorted({*graph.opened.values()}, reverse=True))}
        graph = replace(graph, opened={step: ranks[count] for step, count in graph.opened.items()})
    yield replace(task, graph=graph, number=0, opening=0, children=children, recent=[], route=None, inbox=[])
    for name in children:
        yield from _kept(state, state.tasks[name], whole=whole)


@cache
def _form() -> str:
    """A format tag that changes with the release and with the shape of the state."""
    shape = [(name, [field.name for field in fields(kind)]) for name, kind in _CLASSES.items()]
    return f"{_FORMAT} {__version__} {zlib.crc32(repr(shape).encode()):x}"


@cache
def _defaults(kind: type) -> list[tuple[str, Any]]:
    return [
        (f.name, f.default if f.default_factory is MISSING else f.default_factory()) for f in fields(kind)
    ]


@cache
def _records() -> dict[str, type[Record]]:
    kinds = [Record]
    for kind in kinds:
        kinds += [each for each in kind.__subclasses__() if each.__module__.startswith("podium.core.")]
    return {f"{kind.__module__}.{kind.__name__}"[len("podium.core") :]: kind for kind in kinds}


def _pack(value: Any) -> Any:
    """Whatever is not a JSON scalar becomes a tag and its contents."""
    if value is None or isinstance(value, str | int | float):
        return value
    kind: type = type(value)
    if isinstance(value, dict):
        return ["dict", {key: _pack(item) for key, item in value.items()}]
    if isinstance(value, list | tuple | set):
        return [kind.__name__, [_pack(item) for item in value]]
    if isinstance(value, Record):
        tag = f"{kind.__module__}.{kind.__name__}"[len("podium.core") :]
        return [tag, value.model_dump(mode="json", exclude_defaults=True)]
    held = ((name, item) for name, usual in _defaults(kind) if (item := getattr(value, name)) != usual)
    return [kind.__name__, {name: _pack(item) for name, item in held}]


def _unpack(packed: list[Any]) -> Any:
    tag, body = packed
    if tag[0] == ".":
        return _records()[tag].model_validate(body)
    if isinstance(body, list):
        items = [_unpack(item) if type(item) is list else item for item in body]
        return {"list": list, "tuple": tuple, "set": set}[tag](items)
    named = {key: _unpack(item) if type(item) is list else item for key, item in body.items()}
    return named if tag == "dict" else _CLASSES[tag](**named)


def decode(data: bytes) -> State | None:
    try:
        form, packed = json.loads(zlib.decompress(data))
        state = _unpack(packed) if form == _form() else None
    except (zlib.error, ValueError, LookupError, TypeError):
        return None
    return state if isinstance(state, State) else None


class Snapshotter:
    """Takes snapshots of a state at intervals while it is being folded."""

    def __init__(self, after: int = 0) -> None:
        self._next = max(FIRST, after + _LEAST_GAP)
        self._threads_seen = 0
        self._lasting: set[str] = set()

    def due(self, state: State) -> dict[int, bytes]:
        if state.seq < self._next:
            return {}
        fresh = islice(reversed(state.threads), len(state.threads) - self._threads_seen)
        self._lasting.update(name for name in fresh if name == MAIN_THREAD or name.startswith("@"))
        self._threads_seen = len(state.threads)
        text = json.dumps([_form(), _pack(trim(state, self._lasting))], separators=(",", ":"))
        self._next = state.seq + max(_LEAST_GAP, len(text) // _BYTES_AN_EVENT)
        return {state.seq: zlib.compress(text.encode(), 1)}
