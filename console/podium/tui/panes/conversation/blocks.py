"""How messages, results, notices and work under way are drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.content import Content

from podium.core.gist import data_gist
from podium.core.text import counted
from podium.tui import markdown, structured, styles
from podium.tui.panes.conversation.call_lines import last_lines
from podium.tui.panes.conversation.feed import Block, LocalEntry

if TYPE_CHECKING:
    from podium.core.state import Task

SPACED = ("user", "assistant", "stream", "command", "summary")
"""The kinds that follow an empty line."""
_SIGNS = {
    "route": ("→ ", styles.MUTED),
    "info": ("· ", styles.MUTED),
    "hook": ("⚑ ", styles.MUTED),
    "queued": ("○ ", styles.MUTED),
    "warning": ("! ", "$text-warning"),
    "error": ("✗ ", "$text-error"),
}
_USER_LINES = 12
_WELCOME = (
    ("@coder …", "ask one agent"),
    ("@README.md", "attach a file"),
    ("!git status", "run a command yourself"),
    ("/", "list commands and skills"),
    ("/runs", "resume or replay a run"),
    ("?", "list the keys"),
)


def draw(item: Block, task: Task | None, width: int, *, unfolded: bool) -> list[Content]:
    attached = [] if isinstance(item, LocalEntry) else [each.label for each in item.attachments]
    name = styles.line(item.agent or "", styles.AGENT)
    match item.kind:
        case "user":
            return said(item.text, attached, width)
        case "stream":
            return [name.stylize("bold"), *markdown.streamed(item.text, width)]
        case "assistant":
            route = _route(task) if task and task.end and task.result == item.text else ""
            head = Content.assemble(name.stylize("bold"), "  ", (route, styles.MUTED))
            return [head, *structured.written(item.text, width)]
        case "work":
            whole = Content.assemble(name, styles.THEN, " ", styles.line(item.text, styles.MUTED))
            return styles.hang(styles.glyph("running") + " ", styles.wrap(whole, width - 2)[:3])
        case "peek" | "glimpse":
            text = item.text
            if item.kind == "glimpse":
                # A mark that is still open has no partner yet.
                text = styles.gist(text).replace("**", "").replace("`", "")
                text = styles.tail(text, width - name.cell_length - 5)
            return [
                Content.assemble(
                    styles.glyph("running"), " ", name + styles.THEN, " ", styles.line(text, styles.MUTED)
                )
            ]
        case "command":
            command, _, output = item.text.partition("\n")
            head = Content.assemble(("$ ", styles.KEY), styles.line(command, "bold"))
            more = "enter opens it whole; " * (output.count("\n") >= _USER_LINES)
            note = styles.line(f"  ({more}goes with your next message)", styles.MUTED)
            return [head, *_under(last_lines(output, _USER_LINES, width - 4, "")), note]
        case "welcome":
            return [*welcome(width), styles.BLANK]
        case "result":
            return _result(item.text, task, width, unfolded)
        case "recall":
            who = f"{task.step} " if task and task.parent else ""
            return [styles.line(f"↺ {who}{item.text}: {', '.join(attached)}", styles.MUTED)]
    sign, style = _SIGNS[item.kind]
    text = f"{item.text}: {', '.join(dict.fromkeys(attached))}" if attached else item.text
    lines = styles.wrap(styles.plain(text[:4000], style), width - 2)
    if item.kind in ("route", "queued") and len(lines) > 2:
        lines = [lines[0], styles.fit(lines[1] + " " + lines[2], width - 2)]
    return styles.hang(Content.styled(sign, style), lines)


def welcome(width: int) -> list[Content]:
    about = "The orchestrator answers, uses tools, or plans work for the team. Nothing risky runs unasked."
    return [
        styles.BLANK,
        Content.styled("What should the team do?", "bold"),
        *styles.wrap(Content.styled(about, styles.MUTED), width),
        styles.BLANK,
        *(Content.assemble((f"{key:<13}", styles.KEY), (use, styles.MUTED)) for key, use in _WELCOME),
    ]


def said(text: str, attached: Sequence[str], width: int) -> list[Content]:
    """Draw a person's message. A long one is cut until it is opened."""
    lines = styles.wrap(styles.plain(text[: width * (_USER_LINES + 1)].strip("\n"), "bold"), width - 2)
    if len(lines) > _USER_LINES:
        rest = f"… {len(text):,} characters; enter opens them"
        lines = [*lines[: _USER_LINES - 1], Content.styled(rest, styles.MUTED)]
    lines += [styles.line(f"+ {label}", styles.MUTED) for label in attached]
    shaded = styles.hang(Content.styled("❯ ", "bold $text-primary"), lines)
    return [styles.fit(each, width).stylize_before("on $foreground 7%") for each in shaded]


def _under(lines: list[Content]) -> list[Content]:
    bar = Content.styled("  │ ", styles.FAINT)
    return styles.hang(bar, lines, bar)


def _result(text: str, task: Task | None, width: int, unfolded: bool) -> list[Content]:
    if task and task.role == "merge" and task.end == "completed" and not unfolded and "\n" not in text:
        step = styles.line(task.step.removesuffix(":merge"), styles.AGENT) + styles.THEN
        return [Content.assemble(("⎇ ", "$text-accent"), step, " ", styles.line(text, styles.MUTED))]
    if unfolded:
        body = structured.written(text, width - 4)
    else:
        data, written = structured.parse(text), task is not None and task.kind == "agent"
        gist = data_gist(data) if data else styles.gist(text) if written else text
        body = [styles.fit(styles.line(gist, styles.MUTED, width), width - 4)]
    if task is None:
        return _under(body)
    # A step that was tried again has another result by now.
    status = task.end if task.end and task.result == text else "skipped"
    doer = "" if task.step.rpartition(":")[2] == task.doer else task.doer
    name = styles.line(task.step, f"bold {styles.AGENT}")
    left = Content.assemble(styles.glyph(status), " ", name, " ", styles.line(doer, styles.MUTED))
    took = styles.duration(task.clock.total) if status != "skipped" else "earlier attempt"
    sign = " " if not text.strip() else "▾" if unfolded else "▸"
    head = styles.spread(left, Content.styled(f"{took} {sign}", styles.MUTED), width)
    return [head, *_under(body)] if text.strip() else [head]


def _route(task: Task) -> str:
    if task.graph:
        ran = task.graph.results.keys() - task.graph.implied
        return f"ran {counted(len(ran), 'step')}"
    if task.tally and task.tally.steps:
        return f"delegated {counted(task.tally.steps, 'step')}"
    return "used tools" if task.turns > 1 else "answered"
