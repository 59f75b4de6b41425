"""What each node says, and how it is fitted into a drawing's slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textual.content import Content

from podium.core.state import State, Task
from podium.tui import styles
from podium.tui.graph.outline import Note, notes
from podium.tui.graph.strokes import Line, Slot

SELECTED = "on $primary 22%"
_WIDE = 62
_NOTES = {"info": "$text-accent", "warning": "$text-warning"}
_HEAVY = str.maketrans("─│╭╮╰╯┬┰", "━┃┏┓┗┛┯┳")
_SKIPS = {"condition": "its condition was false", "branch": "not taken", "blocked": "blocked by a failure"}


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    doer: str
    status: str = "pending"
    time: str = ""
    tokens: str = ""
    notes: Sequence[Note] = ()
    doing: str = ""
    hidden: int = 0
    selected: bool = False


def name_of(state: State, task: Task) -> str:
    graph = state.graph_of(task)
    if graph and graph.current[task.step] != task.id:
        return f"visit {task.id.rpartition('/')[2].partition('#')[2] or 1}"
    return task.role if task.role in ("check", "review", "debug", "setup", "plan", "compact") else task.step


def status_of(state: State, task: Task) -> str:
    """The status to show. Work that was interrupted is neither running nor pending."""
    cut = state.interrupted and not task.end and task.started and task.status != "waiting"
    return "interrupted" if cut else task.status


def of_task(state: State, task: Task, now: float, *, hidden: int, doing: str, selected: bool) -> Label:
    whole = state.subtree(task) if hidden or task.graph else (task,)
    used = sum(each.spend.tokens for each in whole)
    name, doer, status = name_of(state, task), task.doer, status_of(state, task)
    if task.graph:
        steps = [state.tasks[each] for each in task.graph.current.values()]
        kind = {"each": "items", "best": "attempts", "flow": "steps", "plan": "steps"}[task.graph.kind]
        doer = f"{sum(step.end is not None for step in steps)}/{len(steps)} {kind}"
    elif task.role == "check":
        doer = str((task.arguments or {}).get("command", doer))
    if task.requests:
        doing = state.requests[task.requests[0]].title.removeprefix(f"{task.doer} ")
    elif task.end in ("failed", "skipped"):
        doing = _SKIPS.get(task.skip or "", task.result)
    elif task.id in state.unstarted:
        doing = "waits for a slot"
    seconds = task.clock.at(now)
    return Label(
        name=name,
        doer="" if doer == name else doer,
        status=status,
        time=styles.duration(seconds) if seconds else "",
        tokens=styles.tokens(used) if used else "",
        notes=notes(state, task),
        doing=task.stalled or doing,
        hidden=hidden,
        selected=selected,
    )


def paint(line: Line, label: Callable[[str], Label], column: int, *, figures: bool = True) -> Content:
    """`column` is two cells past the longest name. Without `figures`, a row has no state, time or tokens."""
    return Content.assemble(
        *(
            _fill(piece, label(piece.node), column, figures) if isinstance(piece, Slot) else piece
            for piece in line
        )
    )


def _fill(slot: Slot, label: Label, column: int, figures: bool) -> Content:
    match slot.part:
        case "glyph":
            return styles.glyph(label.status)
        case "frame":
            return _frame(slot.text, label)
        case "top":
            title = Content.assemble(" ", styles.glyph(label.status), " ", _name(label, slot.width - 8), " ")
            title = title.stylize_before(SELECTED) if label.selected else title
            rest = "─" * (slot.width - 3 - title.cell_length)
            return Content.assemble(_frame("╭─", label), title, _frame(f"{rest}╮", label))
        case "facts":
            cost = Content.styled(" ".join(filter(None, (label.time, label.tokens))), styles.MUTED)
            return styles.fit(
                styles.spread(styles.line(label.doer, styles.AGENT), cost, slot.width), slot.width
            )
        case "note":
            note = label.notes[slot.offset]
            return styles.fit(styles.line(note.text, _NOTES[note.level]), slot.width)
        case "brief":
            left = Content.assemble(_name(label, slot.width), _signs(label), " ", _doer(label))
            row = styles.spread(left, Content.styled(label.time, styles.MUTED), slot.width)
        case "row":
            row = _row(slot, label, column, figures)
    row = styles.fit(row, slot.width)
    return row.stylize_before(SELECTED) if label.selected else row


def _row(slot: Slot, label: Label, column: int, figures: bool) -> Content:
    if figures and slot.width + slot.offset < _WIDE:
        return _narrow_row(label, slot.width, slot.width + slot.offset - column + 2)
    right = styles.BLANK
    if figures:
        cost = (f"{label.time:>6} {label.tokens:>5}", styles.MUTED)
        right = Content.assemble((f"{label.status:<11}", styles.STYLES[label.status]), cost)
    name = _name(label, max(slot.width - right.cell_length - 6, 6))
    said = [_doer(label), *(styles.line(note.text, _NOTES[note.level]) for note in label.notes)]
    said.append(styles.line(label.doing, styles.MUTED, slot.width))
    gap = " " * max(1, min(column, (slot.width + slot.offset) // 2) - slot.offset - name.cell_length)
    return styles.spread(
        Content.assemble(name, gap, Content("  ").join(filter(None, said))), right, slot.width
    )


def _narrow_row(label: Label, width: int, spare: int) -> Content:
    """`spare` is what the graph's longest name leaves. Tokens give way to names first, then agents."""
    name, doer = _name(label, width) + _signs(label), _doer(label) if spare >= 12 else styles.BLANK
    cost = f" {label.time:>5}" + f" {label.tokens:>4}" * (spare >= 18)
    if not cost.strip():
        cost = cost[: max(0, width - (name + doer).cell_length - 1)]
    room = width - len(cost)
    # Signs are spelled out, first to last, for as long as that costs nothing else its place.
    for spelled in range(len(label.notes), 0, -1):
        longer = _name(label, width) + _signs(label, spelled)
        if longer.cell_length + doer.cell_length + 1 < room:
            name = longer
            break
    if name.cell_length > room:
        name = _name(label, max(room - _signs(label).cell_length, 6)) + _signs(label)
    rest = room - name.cell_length
    return Content.assemble(
        name, styles.fit(" " + doer if rest > 3 else styles.BLANK, rest, right=True), (cost, styles.MUTED)
    )


def _doer(label: Label) -> Content:
    return styles.line(label.doer, styles.MUTED if label.status == "skipped" else styles.AGENT)


def _name(label: Label, most: int) -> Content:
    style = (
        "bold reverse"
        if label.selected
        else styles.MUTED
        if label.status in ("skipped", "cancelled")
        else "bold"
    )
    folded = Content.styled(f" +{label.hidden}" if label.hidden else "", styles.KEY)
    name = styles.line(label.name, style)
    return styles.fit(name, min(name.cell_length, max(most - folded.cell_length, 2))) + folded


def _signs(label: Label, spelled: int = 0) -> Content:
    """The first `spelled` notes are given in words."""
    return Content.assemble(
        *(
            (f" {styles.line(note.text).plain if index < spelled else note.short}", _NOTES[note.level])
            for index, note in enumerate(label.notes)
            if note.short
        )
    )


def _frame(text: str, label: Label) -> Content:
    if label.selected:
        return Content.styled(text.translate(_HEAVY), "$text-primary")
    quiet = label.status in ("pending", "skipped", "cancelled")
    colour = {"completed": "$success 55%"}.get(label.status, styles.STYLES[label.status])
    return Content.styled(text, styles.FAINT if quiet else colour)


def about(state: State, task: Task, label: Label) -> Content:
    """One line with the details that a node's row has no room for."""
    graph = state.graph_of(task)
    edges = graph.shape.incoming[task.step] if graph else []
    words = {"needs": "needs", "next": "after", "on_fail": "on failure of"}
    ties = [
        f"{word} {', '.join(sources)}"
        for kind, word in words.items()
        if (sources := [edge.source for edge in edges if edge.kind == kind])
    ]
    loops = graph.shape.loops if graph else []
    ties += [f"loops to {loop.edge.target}" for loop in loops if loop.edge.source == task.step]
    said = [*(note.text for note in label.notes), label.doing, *ties, task.spec.task or task.prompt]
    return Content.assemble(
        (label.status, styles.STYLES[label.status]), " ", styles.line(styles.dotted(said), styles.MUTED)
    )
