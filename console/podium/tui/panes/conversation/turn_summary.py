"""The block that ends a turn: what changed, what was checked, what it cost, and how to review it."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from textual.content import Content

from podium.core.text import counted
from podium.tui import styles

if TYPE_CHECKING:
    from podium.core.state import Checked, Tally, Task

_FILES, _CHECKS, _LABEL = 50, 4, 9


def changed(task: Task) -> bool:
    return bool(task.tally and (task.tally.files or task.tally.merged))


def draw(task: Task, width: int, review: Content) -> list[Content]:
    """`review` says how to see the changes. A turn with none, and no checks, takes one line."""
    tally = task.tally
    assert tally is not None
    cost = _cost(task, tally)
    if not (changed(task) or tally.checks):
        return [styles.line(styles.dotted(("no file changes seen" * (task.turns != 1), cost)), styles.MUTED)]
    room = width - _LABEL - 2
    rows = (
        ("Changed", [_files(tally, room)]),
        ("Checked", _checks(tally)),
        ("Cost", styles.wrap(Content(cost), room)),
        ("Review", styles.wrap(review, room) if review and changed(task) else []),
    )
    lines = [
        line
        for label, values in rows
        for line in styles.hang(Content.styled(label.ljust(_LABEL), styles.MUTED), values)
    ]
    edge = Content.styled("┃ ", styles.STYLES[task.status])
    return [styles.fit(edge + line, width).stylize_before("on $foreground 4%") for line in lines]


def _files(tally: Tally, width: int) -> Content:
    if not tally.files:
        return Content("the run's branch" if tally.merged else "no file changes seen")
    names = [styles.line(name).plain for name in islice(tally.files, _FILES)]
    for count in range(len(names), 0, -1):
        rest = len(tally.files) - count
        line = Content(", ".join(names[:count]) + f" and {rest:,} more" * bool(rest))
        if line.cell_length <= width:
            return line
    return Content(f"{counted(len(tally.files), 'file')}: {names[0]}")


def _checks(tally: Tally) -> list[Content]:
    """One line for each check, however many steps it ran for. Failures that still stand come first."""
    alike: dict[tuple[object, ...], list[Checked]] = {}
    for check in sorted(tally.checks.values(), key=lambda check: (check.stale, check.passed is not False)):
        alike.setdefault((check.what, check.passed, check.reported, check.stale), []).append(check)
    lines = [_check(group) for group in islice(alike.values(), _CHECKS)]
    if len(alike) > _CHECKS:
        lines.append(Content.styled(f"and {len(alike) - _CHECKS} more", styles.MUTED))
    # What a model wrote needs a check more than what a flow of tools did.
    style = "$text-warning" if tally.spend.model_calls else styles.MUTED
    return lines or [Content.styled("no test or check was seen", style)]


def _check(group: list[Checked]) -> Content:
    first, steps = group[0], [check.step for check in group if check.step]
    where = counted(len(steps), "step") if len(steps) > 3 else ", ".join(steps)
    notes = styles.dotted(
        (where, "exit code hidden" * (first.passed is None), "by its own report" * first.reported)
    )
    return Content.assemble(
        styles.glyph({True: "done", False: "failed", None: "unknown"}[first.passed]),
        " ",
        styles.line(first.what, width=36 if first.stale or notes else 200),
        ("  before the last change" * first.stale, "$text-warning"),
        styles.line(notes, styles.MUTED).pad_left(2),
    )


def _cost(task: Task, tally: Tally) -> str:
    spend = tally.spend
    used = (
        styles.cost(spend.cost, spend.unpriced),
        f"{styles.tokens(spend.tokens)} tok" * bool(spend.tokens),
        "some usage unknown" * bool(spend.unmetered),
        counted(spend.model_calls, "model call"),
    )
    return styles.dotted(
        (*(used if spend.model_calls else ["no model calls"]), styles.duration(task.clock.total))
    )
