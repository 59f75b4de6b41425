"""A tool call as a short line, and what unfolds under it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.content import Content

from podium.core.gist import call_summary, data_gist
from podium.core.text import counted, visible
from podium.tui import markdown, structured, styles
from podium.tui.panes.calls import change

if TYPE_CHECKING:
    from podium.core.state import Call, Task

_VERBS = {
    "files__read": "Read",
    "files__write": "Write",
    "files__edit": "Edit",
    "files__list": "List",
    "files__search": "Search",
    "shell__run": "Run",
    "shell__output": "Read job",
    "shell__stop": "Stop job",
    "database__query": "Query",
    "database__execute": "Execute",
    "web__fetch": "Fetch",
    "web__search": "Search the web",
    "ask_user": "Ask",
    "plan": "Plan",
    "delegate": "Delegate to",
}
_GLIMPSE, _SMALL_CHANGE, _UNFOLDED = 3, 4, 24
_BAR = Content.styled("  │ ", styles.FAINT)


def draw(call: Call, task: Task | None, width: int, *, unfolded: bool, output: str = "") -> list[Content]:
    """`task` is given to name the step. `output` is what a running command has written so far."""
    room = width - _BAR.cell_length
    under = _whole(call, output, room) if unfolded else _glimpse(call, task, output, room)
    body = styles.hang(_BAR, [*_verdicts(call, room, every=unfolded), *under], _BAR)
    return [_head(call, task, width, unfolded), *body]


def _head(call: Call, task: Task | None, width: int, unfolded: bool) -> Content:
    parts = [styles.glyph(call.status)]
    if task and task.parent:
        parts.append(styles.line(task.step, styles.AGENT, width // 3) + styles.THEN)
    if call.reported:
        parts.append(Content.styled("↳", styles.MUTED))
    server, _, name = call.tool.partition("__")
    verb = f"Send to {name}" if server in ("a2a", "acp") else _VERBS.get(call.tool, call.tool)
    parts += [styles.line(verb, "bold"), Content(call_summary(call.arguments) or "." * (server == "files"))]
    facts = [each for each in (_size(call), _note(call)) if each]
    facts.append(Content.styled("▾" if unfolded else "▸", styles.MUTED))
    return styles.spread(
        Content(" ").join(parts), Content("  ").join(facts[:-1]).pad_left(1) + " " + facts[-1], width
    )


def _size(call: Call) -> Content:
    signs = Counter(line[0] for line in _changed_lines(call) if call.status in ("done", "waiting"))
    styled = (("+", "$text-success"), ("-", "$text-error"))
    return Content(" ").join(
        Content.styled(f"{sign}{signs[sign]}", style) for sign, style in styled if signs[sign]
    )


def _note(call: Call) -> Content:
    if call.phase == "asked":
        return Content.styled("waits for you", styles.STYLES["waiting"])
    if call.status not in ("running", "done", "failed"):
        return Content.styled(call.status, styles.STYLES[call.status])
    slow = styles.duration(call.seconds) if (call.seconds or 0) >= 1 else ""
    theirs = f"{call.agent} reports" * call.reported
    return styles.line(styles.dotted((theirs, slow)), styles.MUTED, 30)


def _hunks(call: Call) -> str:
    """The diff without its heading, as the line names the file."""
    return "".join(change(call).partition("@@ -")[1:])


def _changed_lines(call: Call) -> list[str]:
    return [line for line in _hunks(call).split("\n") if line.startswith(("+", "-"))]


def _verdicts(call: Call, width: int, *, every: bool) -> list[Content]:
    from podium.core.hook_log import outcome

    found = []
    for ran in call.hooks:
        # A failure has an entry of its own.
        if every or (outcome(ran) != "ok" and not ran.error):
            style = "$text-warning" if ran.decision in ("ask", "block") else styles.MUTED
            text = styles.line(f"⚑ {ran.point} hook {ran.name} {outcome(ran)}", style, 2000)
            found += styles.wrap(text, width) if every else [styles.fit(text, width)]
    return found


def _glimpse(call: Call, task: Task | None, output: str, width: int) -> list[Content]:
    """What is worth seeing without unfolding: live output, a failure, a tool step's result, a small edit."""
    if output or (call.status == "failed" and "command" in call.arguments):
        said = filter(str.strip, (output or call.result).split("\n"))
        return last_lines("\n".join(said), _GLIMPSE, width)
    if call.status == "rejected":
        reason = call.reply.text if call.reply else call.result
        return [styles.fit(styles.line(reason, styles.MUTED), width)] if reason else []
    blocked = any(ran.decision == "block" for ran in call.hooks)
    if call.status not in ("done", "cancelled") or (call.status == "done" and task and task.kind == "tool"):
        if "command" in call.arguments and call.status == "done":
            return last_lines(call.result, 1, width)
        text = data_gist(data) if (data := structured.parse(call.result)) else call.result
        return [styles.fit(styles.line(text, styles.MUTED), width)] if text and not blocked else []
    changed = _changed_lines(call) if call.status == "done" and not (task and task.parent) else []
    if len(changed) > _SMALL_CHANGE:
        return []
    return [markdown.diff(visible(line[: width * 2]), width + 1)[0].truncate(width) for line in changed]


def _whole(call: Call, output: str, width: int) -> list[Content]:
    if diff := _hunks(call):
        shown = _cut(visible(diff), width, "diff")
        return shown if call.status == "done" or not call.result else shown + _cut(call.result, width)
    command = call.arguments.get("command")
    if isinstance(command, str):
        prompt = Content.styled("$ ", styles.KEY)
        shown = styles.hang(prompt, _cut(visible(command), width - 2, "bash"))
        shown = shown if len(shown) > 1 or len(command) > width // 2 else []
        return shown + (last_lines(output, _UNFOLDED, width, "") or _cut(call.result, width, end=True))
    plain = list(call.arguments.values()) == [call_summary(call.arguments)] or not call.arguments
    given = [] if plain else _most(structured.lines(call.arguments, width), 0)
    data = structured.parse(call.result)
    result = _most(structured.lines(data, width), 0) if data else _cut(call.result, width)
    return [*given, *[styles.BLANK] * bool(given and result), *result]


def _cut(text: str, width: int, language: str = "", *, end: bool = False) -> list[Content]:
    """The first or last lines of a text. Only those are laid out."""
    lines = text.strip("\n").split("\n") if text.strip() else []
    kept = "\n".join(line[: width * 4] for line in (lines[-_UNFOLDED:] if end else lines[:_UNFOLDED]))
    drawn = markdown.diff(kept, width) if language == "diff" else markdown.code(kept, language, width)
    return _most(drawn, max(len(lines) - _UNFOLDED, 0), end=end) if lines else []


def _most(drawn: Sequence[Content], hidden: int, *, end: bool = False) -> list[Content]:
    hidden += max(len(drawn) - _UNFOLDED, 0)
    more = [Content.styled(f"… {counted(hidden, 'more line')}; enter opens all", styles.MUTED)] * bool(hidden)
    return [*more, *drawn[-_UNFOLDED:]] if end else [*drawn[:_UNFOLDED], *more]


def last_lines(text: str, count: int, width: int, style: str = styles.MUTED) -> list[Content]:
    lines = text.rstrip().split("\n")[-count:] if text.strip() else []
    return [styles.fit(styles.plain(line[: width * 2].expandtabs(), style), width) for line in lines]
