"""Replay's timeline: the current position, the run's requests and errors, and the latest event."""

from collections.abc import Mapping
from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from podium.core import events as ev
from podium.core.gist import call_summary
from podium.core.state import State
from podium.core.text import counted
from podium.journal.seek_index import Kind
from podium.tui import styles

_SIGNS: dict[Kind, tuple[str, str]] = {
    "error": ("✗", "$text-error"),
    "request": ("◆", "$text-warning"),
    "turn": ("❯", styles.MUTED),
}


class Timeline(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Timeline { height: 2; padding: 0 1; }"

    @dataclass
    class Picked(Message):
        seq: int

    class Resized(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.at = self.total = 1
        self.marks: Mapping[Kind, set[int]] = {}
        """The cells that hold each kind of marker."""
        self.caption = ""
        """If set, it stands in place of the event's number and description."""
        self._said, self._elapsed, self._playing = "", "", False

    @property
    def bounds(self) -> list[int]:
        """Cell `i` stands for the events past `bounds[i]`, up to `bounds[i + 1]`."""
        cells = max(self.size.width, 1)
        return [index * self.total // cells for index in range(cells + 1)]

    def show(self, state: State, event: ev.Event | None, total: int, *, playing: bool) -> None:
        self.at, self.total, self._playing = state.seq, max(total, 1), playing
        self._said = describe(state, event) if event else ""
        self._elapsed = f"+{styles.duration(state.time - state.began.time)}" if state.began else ""
        self.refresh()

    def render(self) -> Content:
        bounds = self.bounds
        here = next((cell for cell, bound in enumerate(bounds[1:]) if bound >= self.at), len(bounds) - 2)
        cells = [("━", "$primary") if cell < here else ("─", styles.FAINT) for cell in range(len(bounds) - 1)]
        for kind, sign in reversed(_SIGNS.items()):
            # Markers that fill the bar would only hide it.
            marked = self.marks.get(kind, set())
            for cell in marked if len(marked) * 2 < len(cells) else ():
                cells[min(cell, len(cells) - 1)] = sign
        cells[here] = ("█", "$text-primary")
        place = f"{'▶' if self._playing else '‖'} event {self.at:,} of {self.total:,}"
        left = Content.assemble((place, "bold"), "  ", styles.line(self._said))
        if self.caption:
            left = styles.line(f"{place[0]} {self.caption}", "bold $text-accent")
        return Content.assemble(
            *cells, "\n", styles.spread(left, Content.styled(self._elapsed, styles.MUTED), self.size.width)
        )

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is not None:
            self.post_message(self.Picked(max(1, self.bounds[at.x + 1])))


def describe(state: State, event: ev.Event) -> str:
    """An event in a few words."""
    call = state.calls.get(getattr(event, "call", None) or "")
    task = state.tasks.get(getattr(event, "task", None) or (call.task if call else ""))
    what = f"{call.tool} {call_summary(call.arguments)}".rstrip() if call else ""
    match event:
        case ev.TurnStarted():
            return f"you: {event.turn.text or 'start a flow'}"
        case ev.RunInterrupted():
            return f"interrupted: {event.reason}"
        case ev.RequestAnswered():
            return f"{event.by} answers {event.id}: {event.choice} {event.text}"
        case ev.Notice():
            return event.text
        case ev.RequestOpened():
            said = f"asks: {event.title}"
        case ev.ModelRequested():
            said = f"calls {event.model}"
        case ev.ModelReplied():
            names = ", ".join(each.name for each in event.message.calls)
            said = f"replies: {styles.gist(event.message.content) or names}"
        case ev.ModelFailed():
            said = f"gets no reply: {event.error}"
        case ev.CallFinished():
            said = f"{what}: {event.status}"
        case ev.CallStarted():
            said = f"runs {what}"
        case ev.CallCleared():
            said = f"may run {what} ({event.by})"
        case ev.TaskAnswered():
            said = f"{'answers' if event.ok else 'fails'}: {styles.gist(event.result)}"
        case ev.TaskFinished():
            said = f"is {event.status} {styles.gist(event.result)}"
        case ev.TaskReopened():
            said = f"goes again ({event.why})"
        case ev.TaskRouted():
            said = f"is offered {counted(len(event.tools), 'tool')}"
        case ev.OutsidePrompted():
            said = "is sent a message"
        case ev.OutsideReported():
            said = f"reports {styles.gist(event.text) or ('its usage' if event.usage else 'that it is done')}"
        case ev.CallReported():
            said = f"reports {what}"
        case ev.RemoteUpdated() if task and task.outside:
            said = "has a message to read"
        case ev.RemoteUpdated():
            said = "has news of its A2A task"
        case ev.TaskReleased():
            said = "is ready"
        case _:
            said = event.type.removeprefix("task.").replace(".", " ")
    return f"{task.step} {said}" if task else said
