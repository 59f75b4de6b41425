"""`next_steps(state)`: everything that should happen now. A driver only carries it out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from heapq import nsmallest
from itertools import chain, islice
from operator import attrgetter
from typing import Literal

from podium.core import budget
from podium.core import events as ev
from podium.core.calls import movable
from podium.core.placement import in_merge_queue
from podium.core.remote import is_open
from podium.core.schedule.attempts import judge
from podium.core.state import State, Task

RunStatus = Literal["running", "waiting", "interrupted", "completed", "failed", "cancelled"]
ENDED = ("completed", "failed", "cancelled")


@dataclass(frozen=True, slots=True)
class Decided:
    """Events that follow from the state alone."""

    id: str
    events: tuple[ev.Event, ...]


@dataclass(frozen=True, slots=True)
class Work:
    """A task that should have a segment running. A driver stops any segment that is no longer listed."""

    task: str
    segment: int

    @property
    def id(self) -> str:
        return f"{self.task}@{self.segment}"


Step = Decided | Work


def next_steps(state: State) -> list[Step]:
    root = state.root
    if root is None or root.end:
        if not state.queued:
            return []
        name = f"t{len(state.turns) + 1}"
        return [Decided(name, (ev.TurnStarted(task=name, turn=state.queued[0], from_queue=True),))]
    if not root.stop and (arrival := budget.arrival_limit(state, root)):
        return [] if root.requests else [Decided("hops", (arrival,))]
    decided: list[Step] = []
    candidates, delayed = list[Task](), list[Task]()
    for task in (state.tasks[name] for name in state.awake):
        halting = _halting(state, task)
        if halting and withdrawing(state, task):
            decided.append(Work(task.id, task.segment + 1))
        if halting and halting is not task:
            continue
        if events := judge(state, task, halted=halting is task):
            decided.append(Decided(f"{task.id}!{events[0].type}", tuple(events)))
        elif not halting and (task.working or _ready(state, task)):
            (delayed if resting(state, task) else candidates).append(task)
    if state.interrupted:
        return decided
    left = budget.run_left(state, state.time)
    if left is not None and left <= 0:
        if not decided and not state.working and not budget.open_limit(state, "seconds"):
            decided.append(Decided("seconds", (budget.run_limit(state, root, "seconds"),)))
        return decided
    # One timer serves every delay.
    listed = _admit(state, candidates) + nsmallest(1, delayed, key=attrgetter("due"))
    work = [Work(task.id, task.segment + (not task.working)) for task in listed]
    if not decided and not work and not state.working:
        stalls = (state.tasks[name].stalled for name in state.awake)
        if reason := next(filter(None, stalls), None):
            return [Decided("stalled", (ev.RunInterrupted(reason=reason),))]
    return decided + work


def withdrawing(state: State, task: Task) -> bool:
    """Whether the task must cancel its remote task. That takes no slot, and stopping waits for it."""
    return is_open(task) and not task.working and _halting(state, task) is not None


def resting(state: State, task: Task) -> bool:
    """Whether the task is waiting out its retry delay. That takes no slot."""
    return task.due > state.time and not task.working


def bookkeeping(state: State) -> list[ev.Event]:
    return [event for step in next_steps(state) if isinstance(step, Decided) for event in step.events]


def run_status(state: State) -> RunStatus:
    root = state.root
    if root and root.end and root.end != "skipped" and not state.queued:
        return root.end
    if state.interrupted:
        cancelling = root and root.stop and any(withdrawing(state, state.tasks[name]) for name in state.awake)
        return "running" if cancelling else "interrupted"
    if not state.requests or state.clock.running:
        return "running"
    moving = any(
        not isinstance(step, Work) or not state.tasks[step.task].working for step in next_steps(state)
    )
    return "running" if moving else "waiting"


def _halting(state: State, task: Task) -> Task | None:
    """The outermost task, of this one and its ancestors, that was told to stop or is out of time."""
    found = None
    for each in state.lineage(task):
        left = budget.attempt_left(each, state.time) if each.spec.timeout else None
        if each.stop or (left is not None and left <= 0):
            found = each
    return found


def _ready(state: State, task: Task) -> bool:
    if (
        not task.released
        or task.outcome
        or task.stalled
        or task.waits_on
        or task.kind not in ("agent", "tool")
    ):
        return False
    if any(not state.calls[name].finish for name in task.calls) and not (task.remote or task.outside):
        return movable(state, task) is not None
    return not task.requests and not task.open_children


def _admit(state: State, candidates: list[Task]) -> list[Task]:
    """Assign slots. Running tasks keep theirs; free ones go to begun tasks first, in an exclusive step."""
    working = [task for task in candidates if task.working]
    waiting = chain(
        sorted((task for task in candidates if not task.working), key=partial(_items_around, state)),
        (task for name in state.unstarted if not _halting(state, task := state.tasks[name])),
    )
    holder = None
    for task in (state.tasks[name] for name in state.exclusive):
        if holder is None or _within(state, task, holder):
            holder = task
    if holder:
        if holder.busy < len(state.working):
            return working
        waiting = chain(task for task in waiting if _within(state, task, holder))
    if state.branch:
        waiting = chain(_one_merge(state, waiting))
    # A segment that is being stopped keeps its slot until it has.
    held = sum(request.held for request in state.requests.values())
    return working + list(islice(waiting, max(0, state.limits.parallel - len(state.working) + held)))


def _items_around(state: State, task: Task) -> list[int]:
    """The positions of the fan-out items that it is part of, outermost first. Earlier items go first."""
    return [each.item[0] for each in state.lineage(task) if each.item][::-1]


def _one_merge(state: State, waiting: Iterable[Task]) -> Iterator[Task]:
    """The merge queue: of the merges that may move the branch, only the oldest starts, once none works."""
    taken = any(in_merge_queue(state, state.tasks[name]) for name in state.working)
    for task in waiting:
        queued = in_merge_queue(state, task)
        if not (queued and taken):
            yield task
        taken |= queued


def _within(state: State, task: Task, outer: Task) -> bool:
    return any(each is outer for each in state.lineage(task))
