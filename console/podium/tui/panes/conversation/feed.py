"""What the conversation lists: a run's entries, calls and turns' ends in order, then the work under way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter
from typing import TYPE_CHECKING, TypeAlias

from podium.core.text import counted

if TYPE_CHECKING:
    from podium.core.state import Call, Entry, State, Task
    from podium.journal.run_log import Preview

_AT_WORK, _RUNNING, _WAITING = 6, 3, 3
_LATE_HOOKS = 32
"""A hook may finish after this many later occasions have begun."""


@dataclass(frozen=True, slots=True)
class LocalEntry:
    """A block that is not one of the run's entries."""

    kind: str
    text: str
    key: str = ""
    agent: str | None = None
    seq: int = 0
    task: str | None = None
    call: Call | None = None
    """For the kind `call`, whose `text` is the output so far."""


Block: TypeAlias = "Entry | LocalEntry"


class Feed:
    """Follows one state as it grows, at a cost that depends on what is new and not on the run's length."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.blocks: list[Block] = []
        self._seq = self._entries = self._calls = self._occasions = self._turns = 0
        self._last: Entry | None = None
        self._open: dict[str, None] = {}
        self._ended: tuple[Task, int] | None = None
        """The latest turn that has a summary, and the event that ended it."""

    def follows(self, state: State) -> bool:
        """False for another state, or if something that was listed has been taken back."""
        kept = state.entries[self._entries - 1 : self._entries]
        same = self._last is None or (bool(kept) and kept[0] is self._last)
        turn, seq = self._ended or (None, 0)
        revived = turn and not (turn.end and turn.tally and turn.tally.seq == seq)
        return state is self.state and state.seq >= self._seq and same and not revived

    def update(self) -> None:
        state = self.state
        entries = (each for each in state.entries[self._entries :] if not _shown_by_its_call(state, each))
        fresh: list[Block] = [*self._finished_calls(), *self._verdicts(), *entries, *self._ended_turns()]
        self.blocks += sorted(fresh, key=attrgetter("seq"))
        self._seq, self._entries = state.seq, len(state.entries)
        self._last = state.entries[-1] if state.entries else None

    def _finished_calls(self) -> Iterator[LocalEntry]:
        calls = self.state.calls
        self._open |= dict.fromkeys(reversed([*islice(reversed(calls), len(calls) - self._calls)]))
        self._calls = len(calls)
        for call in [calls[name] for name in self._open]:
            if call.finish:
                del self._open[call.id]
                if _listed(call):
                    yield _block(call, seq=call.finish.seq)

    def _verdicts(self) -> Iterator[LocalEntry]:
        """Hooks that changed a prompt or an answer. Objections and failures are entries already."""
        from podium.core.hook_log import outcome

        hooks = self.state.hooks
        recent = islice(reversed(hooks.values()), len(hooks) - self._occasions + _LATE_HOOKS)
        self._occasions = len(hooks)
        for ran in chain.from_iterable(recent):
            if ran.seq > self._seq and not ran.call and (ran.context or ran.blob or ran.text is not None):
                text = f"{ran.point} hook {ran.name} {outcome(ran)}"
                yield LocalEntry("hook", text, f"hook {ran.seq}", seq=ran.seq)

    def _ended_turns(self) -> Iterator[LocalEntry]:
        for task in (self.state.tasks[name] for name in self.state.turns[max(self._turns - 1, 0) :]):
            if task.end and task.tally and task.tally.seq > self._seq and task.role == "turn":
                self._ended = task, task.tally.seq
                yield LocalEntry("summary", "", f"end {task.tally.seq}", seq=task.tally.seq, task=task.id)
        self._turns = len(self.state.turns)

    def under_way(self, previews: Mapping[str, Preview]) -> Iterator[LocalEntry]:
        state = self.state
        calls = [call for name in self._open if _listed(call := state.calls[name])]
        for name in islice(state.working, _AT_WORK):
            running = [call for call in calls if call.task == name and call.status == "running"]
            yield from _at_work(state.tasks[name], previews.get(name), running[:_RUNNING])
        if len(state.working) > _AT_WORK:
            yield LocalEntry("info", f"and {len(state.working) - _AT_WORK} more at work", "more")
        waiting = [call for call in calls if call.phase in ("asked", "doubted")]
        yield from map(_block, waiting[:_WAITING])
        if len(waiting) > _WAITING:
            yield LocalEntry(
                "info", f"and {counted(len(waiting) - _WAITING, 'more call')} waiting", "waiting"
            )
        for index, turn in enumerate(state.queued):
            said = turn.text or ("/compact" if turn.compact else "a flow")
            said = f"@{turn.agent} {said}" if turn.agent else said
            yield LocalEntry("queued", f"queued: {said[:200]}", f"queued {index}")


def _block(call: Call, output: str = "", seq: int = 0) -> LocalEntry:
    return LocalEntry("call", output, f"call {call.id}", call.agent, seq, call.task, call)


def _listed(call: Call) -> bool:
    """Whether a call gets a line. Handing work on, and keeping a checklist, are shown in other ways."""
    from podium.core.outside import PREFIX

    if call.tool.startswith(PREFIX) or call.tool == "checklist":
        return call.status not in ("running", "done", "cancelled")
    return not call.child


def _shown_by_its_call(state: State, entry: Entry) -> bool:
    """Whether this is the result of a tool step, and says no more than the line of that step's call."""
    task = state.tasks.get(entry.task or "") if entry.kind == "result" else None
    call = state.calls.get(task.calls[-1]) if task and task.kind == "tool" and task.calls else None
    return bool(task and call and (task.end, call.status) in (("completed", "done"), ("failed", "failed")))


def _at_work(task: Task, preview: Preview | None, running: list[Call]) -> Iterator[LocalEntry]:
    text, status, output = (preview.text, preview.status, preview.output) if preview else ("", "", "")
    key = f"{task.id} work"
    if text and not task.parent:
        yield LocalEntry("stream", text, task.id, task.doer)
    writer = max(reversed(running), key=lambda call: "command" in call.arguments, default=None)
    yield from (_block(call, output * (call is writer)) for call in running)
    if status:
        yield LocalEntry("work", status, key, task.step)
    elif text and task.parent:
        yield LocalEntry("glimpse", text[-200:].rstrip().rpartition("\n")[2], key, task.step)
    elif not (text or running):
        yield LocalEntry("peek", "thinking…" if task.exchange else "working…", key, task.step)
