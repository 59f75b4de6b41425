"""The Conversation pane: messages, streaming replies and queued messages."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from textual.content import Content
from textual.message import Message

from podium.core.text import counted
from podium.tui import markdown, styles
from podium.tui.panes.calls import summary
from podium.tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from podium.core.state import Entry, State, Task
    from podium.journal.run_log import Preview

_SIGNS = {
    "route": ("→ ", styles.MUTED),
    "info": ("· ", styles.MUTED),
    "queued": ("○ ", styles.MUTED),
    "warning": ("! ", "$text-warning"),
    "error": ("✗ ", "$text-error"),
}
_USER_LINES = 12
_OUTPUT_LINES = 3
_AT_WORK = 6
_WELCOME = (
    ("@coder …", "ask one agent"),
    ("@README.md", "attach a file"),
    ("!git status", "run a command yourself"),
    ("/", "commands and skills"),
    ("/runs", "resume or replay a run"),
    ("tab", "go to the next pane"),
    ("?", "list the keys"),
)


@dataclass(frozen=True, slots=True)
class LocalEntry:
    """A block that is not in the journal: a streaming reply, work under way, or a console notice."""

    kind: str
    text: str
    key: str = ""
    agent: str | None = None
    seq: int = 0


class ConversationPane(VirtualList["Entry | LocalEntry"]):
    HELP = "What you and the team said, each step's result, and the route that a request took."

    @dataclass
    class Opened(Message):
        entry: Entry | LocalEntry

    def __init__(self) -> None:
        super().__init__(id="conversation")
        self.state: State | None = None
        self.live = True
        self.notes: list[LocalEntry] = []
        self._unsent: list[str] = []
        self._tail: list[LocalEntry] = []

    def show(self, state: State, previews: Mapping[str, Preview], *, live: bool) -> None:
        self.state, self.live = state, live
        self._tail = [*self._at_work(state, previews)]
        for index, turn in enumerate(state.queued):
            said = turn.text or ("/compact" if turn.compact else "a flow")
            said = f"@{turn.agent} {said}" if turn.agent else said
            self._tail.append(LocalEntry("queued", f"queued: {said[:200]}", f"queued {index}"))
        self.gather()

    def note(self, text: str, kind: str = "info", key: str = "") -> None:
        """Show a notice from the console, in place of any with that `key`. It is not recorded in the run."""
        seq = self.state.seq if self.state else 0
        kept = [note for note in self.notes[-200:] if note.key != key]
        self.notes = [*kept, LocalEntry(kind, text, key or f"note {seq} {text}", seq=seq)]
        self.gather()

    def hold(self, unsent: list[str]) -> None:
        """Show the messages that wait for the console to finish starting."""
        self._unsent = unsent
        self.gather()

    def clear(self) -> None:
        self.state, self._tail, self.notes = None, [], []
        self.reset()
        self.gather()

    def gather(self) -> None:
        entries = self.state.entries if self.state else []
        items: list[Entry | LocalEntry] = [*entries, *self._tail]
        for note in reversed(self.notes):
            items.insert(bisect_right(entries, note.seq, key=lambda entry: entry.seq), note)
        items += [LocalEntry("queued", text[:200], f"unsent {at}") for at, text in enumerate(self._unsent)]
        if items and self.state is None:
            items.insert(0, LocalEntry("welcome", "", "welcome"))
        self.set_items(items)

    def _at_work(self, state: State, previews: Mapping[str, Preview]) -> list[LocalEntry]:
        local = []
        for task in (state.tasks[name] for name in islice(state.working, _AT_WORK)):
            preview = previews.get(task.id)
            text, status = (preview.text, preview.status) if preview else ("", "")
            if text and not task.parent:
                local.append(LocalEntry("stream", text, task.id, task.doer))
            if status:
                local.append(LocalEntry("work", status, f"{task.id} work", task.step))
            elif not text:
                local.append(LocalEntry("peek", _doing(state, task), f"{task.id} work", task.step))
            elif task.parent:
                latest = text[-200:].rstrip().rpartition("\n")[2]
                local.append(LocalEntry("glimpse", latest, f"{task.id} work", task.step))
            if preview and preview.output:
                local.append(LocalEntry("output", preview.output, f"{task.id} output"))
        if len(state.working) > _AT_WORK:
            local.append(LocalEntry("info", f"and {len(state.working) - _AT_WORK} more at work", "more"))
        if self.live and state.root and state.root.end and state.unapplied:
            text = f"The work is on {state.branch_name}. /diff shows it, and applies it to your files."
            local.append(LocalEntry("info", text, "unapplied"))
        return local

    def identify(self, item: Entry | LocalEntry) -> Hashable:
        return item.key if isinstance(item, LocalEntry) else (item.seq, item.kind, item.task)

    def version(self, item: Entry | LocalEntry) -> Hashable:
        task = self._task_of(item)
        return item.text, task and task.end, item is self.items[0]

    def _task_of(self, item: Entry | LocalEntry) -> Task | None:
        return (
            self.state.tasks.get(item.task or "") if self.state and not isinstance(item, LocalEntry) else None
        )

    def draw(self, item: Entry | LocalEntry, width: int) -> Sequence[Content]:
        gap = [] if item is self.items[0] else [styles.BLANK]
        attached = [] if isinstance(item, LocalEntry) else [each.label for each in item.attachments]
        task = self._task_of(item)
        match item.kind:
            case "user":
                return [*gap, *said(item.text, attached, width)]
            case "assistant" | "stream":
                name = styles.line(item.agent or "", f"bold {styles.AGENT}")
                if item.kind == "stream":
                    return [*gap, name, *markdown.streamed(item.text, width)]
                final = self.state and task and task.end and task.result == item.text
                route = _route(self.state, task) if self.state and task and final else ""
                if name.cell_length + len(route) + 2 > width:
                    route = route.partition(" · ")[0]
                head = Content.assemble(name, "  ", (route, styles.MUTED))
                return [*gap, head, *markdown.markdown(item.text, width)]
            case "work":
                name = styles.line(item.agent or "", "bold")
                whole = Content.assemble(name, "  ", styles.line(item.text, styles.MUTED))
                return styles.hang(styles.glyph("running") + " ", styles.wrap(whole, width - 2)[:3])
            case "peek" | "glimpse":
                name, text = styles.line(item.agent or "", "bold"), item.text
                if item.kind == "glimpse":
                    # A mark that is still open has no partner yet.
                    text = styles.gist(text).replace("**", "").replace("`", "")
                    text = styles.tail(text, width - name.cell_length - 4)
                doing = styles.line(text, styles.MUTED)
                return [Content.assemble(styles.glyph("running"), " ", name, "  ", doing)]
            case "output":
                return _last_lines(item.text, _OUTPUT_LINES, width)
            case "command":
                command, _, output = item.text.partition("\n")
                head = Content.assemble(("$ ", styles.KEY), styles.line(command, "bold"))
                more = "enter opens it whole; " * (output.count("\n") >= _USER_LINES)
                note = styles.line(f"  ({more}goes with your next message)", styles.MUTED)
                return [*gap, head, *_last_lines(output, _USER_LINES, width, ""), note]
            case "welcome":
                return [*self.empty(width), styles.BLANK]
            case "result":
                return _result(item.text, task, width)
            case "recall":
                who = f"{task.step} " if task and task.parent else ""
                return [styles.line(f"↺ {who}{item.text}: {', '.join(attached)}", styles.MUTED)]
        sign, style = _SIGNS[item.kind]
        text = f"{item.text}: {', '.join(dict.fromkeys(attached))}" if attached else item.text
        lines = styles.wrap(styles.plain(text[:4000], style), width - 2)
        if item.kind in ("route", "queued") and len(lines) > 2:
            lines = [lines[0], styles.fit(lines[1] + " " + lines[2], width - 2)]
        return styles.hang(Content.styled(sign, style), lines)

    def empty(self, width: int) -> Sequence[Content]:
        if not self.live:
            return [Content.styled("Nothing has been said yet.", styles.MUTED)]
        about = (
            "The orchestrator answers, uses tools, or plans work for the team. Nothing risky runs unasked."
        )
        return [
            styles.BLANK,
            Content.styled("What should the team do?", "bold"),
            *styles.wrap(Content.styled(about, styles.MUTED), width),
            styles.BLANK,
            *(Content.assemble((f"{key:<12}", styles.KEY), (use, styles.MUTED)) for key, use in _WELCOME),
        ]

    def text_of(self, item: Entry | LocalEntry) -> str:
        return item.text

    def open(self, item: Entry | LocalEntry) -> None:
        self.post_message(self.Opened(item))


def said(text: str, attached: Sequence[str], width: int) -> list[Content]:
    """Draw a person's message. A long one is cut until it is opened."""
    lines = styles.wrap(styles.plain(text[: width * (_USER_LINES + 1)].strip("\n"), "bold"), width - 2)
    if len(lines) > _USER_LINES:
        rest = f"… {len(text):,} characters; enter opens them"
        lines = [*lines[: _USER_LINES - 1], Content.styled(rest, styles.MUTED)]
    lines += [styles.line(f"+ {label}", styles.MUTED) for label in attached]
    shaded = styles.hang(Content.styled("❯ ", "bold $text-primary"), lines)
    return [styles.fit(each, width).stylize_before("on $foreground 7%") for each in shaded]


def _last_lines(text: str, count: int, width: int, style: str = styles.MUTED) -> list[Content]:
    lines = (styles.plain(line[:width].expandtabs(), style) for line in text.split("\n")[-count:])
    return [styles.fit(Content.styled("  │ ", styles.MUTED) + line, width) for line in lines]


def _result(text: str, task: Task | None, width: int) -> list[Content]:
    written = task is not None and task.kind == "agent"
    body = Content.assemble("  ", styles.line(styles.gist(text) if written else text, styles.MUTED, width))
    if task is None:
        return [body]
    # A step that was tried again has another result by now.
    status = task.end if task.end and task.result == text else "skipped"
    name = Content.assemble(styles.glyph(status), " ", styles.line(task.step, "bold"), " ")
    doer = styles.line("" if task.step.rpartition(":")[2] == task.doer else task.doer, styles.AGENT)
    took = styles.duration(task.clock.total) if status != "skipped" else "earlier attempt"
    head = styles.spread(name + doer, Content.styled(took, styles.MUTED), width)
    return [head, body] if text.strip() else [head]


def _doing(state: State, task: Task) -> str:
    calls = (state.calls.get(name) for name in task.calls)
    call = next((call for call in calls if call and call.status == "running"), None)
    return f"{call.tool} {summary(call.arguments)}" if call else "thinking…" if task.exchange else "working…"


def _route(state: State, task: Task) -> str:
    tasks = list(state.subtree(task))
    # Checks, reviews and debugging are tasks too, but they belong to a step.
    steps = sum(each.kind != "graph" and each.role in ("step", "delegate") for each in tasks[1:])
    if task.kind == "graph":
        route = f"ran {counted(steps, 'step')}"
    elif steps:
        route = f"delegated {counted(steps, 'step')}"
    else:
        route = "used tools" if task.turns > 1 else "answered"
    used = sum(each.spend.tokens for each in tasks)
    return styles.dotted(
        (route, styles.duration(task.clock.total), f"{styles.tokens(used)} tok" if used else "")
    )
