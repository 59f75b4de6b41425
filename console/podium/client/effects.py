"""Reads from a run's events which snapshots lie around its calls, and which effects no snapshot covers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from podium.core import events as ev
from podium.core.calls import SHELL
from podium.core.state import Call, State
from podium.core.text import one_line
from podium.undo.snapshots import Span

_MAIN_ARGUMENTS = ("path", "command", "sql", "url")


@dataclass
class Effects:
    spans: list[Span] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """Calls whose changes to the files are not known."""
    lasting: list[str] = field(default_factory=list)
    """Those, and every effect on something other than the files."""

    def miss(self, call: Call, why: str) -> None:
        self.unknown.append(f"{named(call)}: {why}, so its changes are not known")
        self.lasting.append(self.unknown[-1])


def effects(
    state: State,
    events: Sequence[ev.Event],
    present: Callable[[Sequence[str] | None], str],
    *,
    at: int = 0,
    tasks: set[str] | None = None,
) -> Effects:
    """The effects of the calls that ended after event `at`, of all tasks or of some.

    `present` gives a snapshot of some paths, or of all, as they are now. It closes a call that never ended.
    """
    found = Effects()
    begun: dict[str, ev.CallStarted] = {}
    cut: list[tuple[ev.CallStarted, int]] = []
    doubted: dict[str, int] = {}
    for event in events:
        if isinstance(event, ev.CallStarted) and has_effect(call := state.calls[event.call], event):
            if earlier := begun.get(call.id):
                cut.append((earlier, doubted.pop(call.id, event.seq - 1)))
            if tasks is None or call.task in tasks:
                begun[call.id] = event
        elif isinstance(event, ev.CallWithdrawn):
            begun.pop(event.call, None)
        elif isinstance(event, ev.RequestOpened) and event.kind == "unknown_outcome":
            doubted[event.id] = event.seq
        elif isinstance(event, ev.TaskStarted) and event.remote and event.seq > at:
            found.lasting.append(f"{event.agent} is a remote agent: whatever it did stays done")
        elif isinstance(event, ev.ChangesDropped) and event.seq > at:
            found.spans.append(Span(event.before, event.after))
        elif isinstance(event, ev.CallFinished):
            call, start = state.calls[event.call], begun.pop(event.call, None)
            if event.seq <= at:
                continue
            if call.tool == "remember" and event.status == "done":
                found.lasting.append(f"{named(call)}: it stays in memory; `podium memory forget` removes it")
            if start and start.snapshot and event.snapshot:
                found.spans.append(_span(call, start.snapshot, event.snapshot))
                found.lasting += _beyond_files(call)
            elif start and start.snapshot:
                cut.append((start, event.seq))
            elif start:
                found.miss(call, "no snapshot was taken")
    cut += [(start, doubted.get(name, state.seq)) for name, start in begun.items()]
    for start, stopped in cut:
        call, only = state.calls[start.call], [start.change.path] if start.change else None
        if start.seq <= at:
            continue
        if not start.snapshot:
            found.miss(call, "cut short with no snapshot")
        elif after := _next_snapshot(events, start, stopped) or present(only):
            found.spans.append(_span(call, start.snapshot, after)._replace(cut=True))
            found.lasting += _beyond_files(call)
        else:
            found.miss(call, "cut short")
    return found


def _next_snapshot(events: Sequence[ev.Event], cut: ev.CallStarted, stopped: int) -> str | None:
    """The first snapshot after event `stopped` that covers all that the call may have changed."""
    for event in events:
        if event.seq <= stopped or not isinstance(event, ev.CallStarted) or not event.snapshot:
            continue
        if not event.change or (cut.change and cut.change.path == event.change.path):
            return event.snapshot
    return None


def _span(call: Call, before: str, after: str) -> Span:
    return Span(before, after, named(call), str(call.arguments.get("command")) * (call.tool == SHELL))


def has_effect(call: Call, start: ev.CallStarted) -> bool:
    # An outside agent's calls lie within the snapshots of its own.
    return "__" in call.tool and not call.reported and bool(start.snapshot or start.safety != "repeatable")


def _beyond_files(call: Call) -> list[str]:
    if call.tool.startswith("shell__"):
        return ["whatever commands did outside the workspace, in .git, or to ignored files"]
    own = call.tool.startswith("files__")
    return [] if own else [f"{named(call)}: any effect other than on the workspace's files"]


def named(call: Call) -> str:
    given = next((call.arguments[name] for name in _MAIN_ARGUMENTS if name in call.arguments), "")
    return one_line(f"{call.tool} {given}", 70) + f" ({call.id})"
