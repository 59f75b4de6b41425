"""Events about what a person did with a run's changes."""

from podium.core import events as ev
from podium.core.fold.base import Handlers
from podium.core.state import Entry, State
from podium.core.text import counted


def _applied(state: State, event: ev.ChangesApplied) -> None:
    state.applied.append(event)
    what = "the run's changes" if event.whole else f"changes to {counted(len(event.files), 'file')}"
    state.entries.append(Entry("info", event.seq, f"{event.by} applied {what} to the checkout."))


def _dropped(state: State, event: ev.ChangesDropped) -> None:
    text = f"{event.by} dropped changes to {counted(len(event.paths), 'file')}."
    state.entries.append(Entry("info", event.seq, text))


def _discarded(state: State, event: ev.BranchDiscarded) -> None:
    state.discarded = event
    state.entries.append(Entry("info", event.seq, f"{event.by} discarded the run's branch and worktrees."))


HANDLERS: Handlers = {
    ev.ChangesApplied: _applied,
    ev.ChangesDropped: _dropped,
    ev.BranchDiscarded: _discarded,
}
