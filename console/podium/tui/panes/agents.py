"""The Agents pane: who is on the team, and how each is doing."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import astuple, dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

from textual.content import Content

from podium.tui import styles
from podium.tui.widgets import text_viewer
from podium.tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from podium.core.state import State

_RECENT = 200
"""Failure rate and latency are over this many of the run's latest tasks."""
_COLUMNS = (
    # Heading, cells, and the least width of pane that shows it.
    ("state", 8, 0),
    ("load", 4, 30),
    ("queue", 5, 52),
    ("fail", 4, 58),
    ("latency", 7, 58),
    ("where", 6, 42),
)


@dataclass
class AgentRow:
    name: str
    description: str = ""
    capabilities: tuple[str, ...] = ()
    model: str | None = None
    tools: tuple[str, ...] | None = None
    skills: tuple[str, ...] = ()
    source: str = ""
    remote: bool = False
    outside: bool = False
    health: str = ""
    load: int = 0
    queue: int = 0
    failure_rate: float | None = None
    latency: float | None = None
    waiting: int = 0
    seen: bool = False
    """It has had work in this run."""

    @property
    def status(self) -> tuple[str, str]:
        """The status that picks the glyph, and the word to show."""
        if self.waiting or self.load:
            return ("waiting", "waiting") if self.waiting else ("running", "working")
        if self.remote and self.health:
            sign = {"down": "failed", "draining": "interrupted", "unknown": "unknown"}
            return sign.get(self.health, "idle"), self.health
        return "idle", "idle"

    def cells(self) -> tuple[str, ...]:
        failing = "–" if self.failure_rate is None else f"{self.failure_rate:.0%}"
        where = "remote" if self.remote else "acp" if self.outside else "local"
        return (
            self.status[1],
            str(self.load),
            str(self.queue),
            failing,
            styles.duration(self.latency) or "–",
            where,
        )


class Agents(VirtualList[AgentRow]):
    HELP = (
        "The team. Load is tasks at work, queue is tasks that wait for a slot, latency is their mean time. "
        "A remote agent is opaque: Podium knows only what it sent and what came back."
    )
    TAIL = False

    def __init__(self) -> None:
        super().__init__(id="agents")
        self._roster: Sequence[AgentRow] = ()
        self._state: State | None = None
        self._model: str | None = None

    def set_members(self, roster: Sequence[AgentRow], model: str | None) -> None:
        """Set the installed agents, used in this run or not, and their default model."""
        self._roster, self._model = roster, model
        self.show(self._state)

    def show(self, state: State | None) -> None:
        self._state = state
        cards = {card.name: AgentRow(**vars(card)) for card in self._roster if not _tools_only(state)}
        if state:
            _tally(state, cards)
        for card in cards.values():
            card.model = "its own" if card.outside else card.model
            card.model = card.model or (None if card.remote else (state and state.model) or self._model)
        self.set_items(sorted(cards.values(), key=_prominence))

    def identify(self, item: AgentRow) -> Hashable:
        return item.name

    def version(self, item: AgentRow) -> Hashable:
        return astuple(item), self.box.height < 3

    def heading(self, width: int) -> Sequence[Content]:
        if self.box.height < 3:
            return ()
        names = [Content(name) for name, _, _ in _COLUMNS]
        return [_row(width, Content("  agent"), names, Content("model")).stylize(styles.MUTED)]

    def draw(self, item: AgentRow, width: int) -> Sequence[Content]:
        status = item.status[0]
        name = Content.assemble(styles.glyph(status), " ", styles.line(item.name, styles.AGENT))
        cells = [
            styles.line(cell, styles.MUTED if cell in ("0", "–", "local") else "") for cell in item.cells()
        ]
        if not item.load and not self.heading(width):
            cells[1] = styles.BLANK
        cells[0] = cells[0].stylize(styles.STYLES[status])
        model = (item.model or "opaque" if item.remote else item.model or "–").rpartition("/")[2]
        return [_row(width, name, cells, styles.line(model, styles.MUTED))]

    def empty(self, width: int) -> Sequence[Content]:
        unneeded = "Each step of this flow calls a tool, so it needs no agent and no model."
        text = unneeded if _tools_only(self._state) else "The team's agents appear here."
        return styles.wrap(Content.styled(text, styles.MUTED), width)

    def open(self, item: AgentRow) -> None:
        tools = "all" if item.tools is None else ", ".join(item.tools) or "only Podium's own"
        facts = [
            ("Model", item.model or ""),
            ("Tools", "opaque: it runs elsewhere" if item.remote else tools if item.source else ""),
            ("Skills", ", ".join(item.skills)),
            ("Capabilities", ", ".join(item.capabilities)),
            ("Source", item.source),
            ("Health", item.health),
            *zip(("State", "Load", "Queue", "Failure rate", "Latency", "Where"), item.cells(), strict=True),
        ]
        about = [text_viewer.paragraph(f"{item.description}\n")] if item.description else []
        self.app.push_screen(text_viewer.TextViewer(item.name, [*about, text_viewer.fields(facts)]))


def _tools_only(state: State | None) -> bool:
    """Whether the latest turn is a flow that names no agent."""
    bundle = state and state.root and state.root.began and state.root.began.turn.flow
    flows = bundle.flows.values() if bundle else ()
    return bool(flows) and not any(step.agent or step.review for flow in flows for step in flow.steps)


def _prominence(card: AgentRow) -> tuple[bool, ...]:
    return not (card.load or card.waiting), card.name != "orchestrator", not card.seen


def _row(width: int, name: Content, cells: Sequence[Content], model: Content) -> Content:
    parts = [styles.fit(name, 15 if width < 90 else 26)]
    for cell, (heading, size, least) in zip(cells, _COLUMNS, strict=True):
        if width >= least:
            parts.append(styles.fit(cell, size, right=heading not in ("state", "where")))
    return Content(" " if width < 74 else "  ").join([*parts, model] if width >= 62 else parts)


def _tally(state: State, cards: dict[str, AgentRow]) -> None:
    recent = dict.fromkeys(chain(islice(reversed(state.tasks), _RECENT), state.awake, state.unstarted))
    ended: dict[str, list[tuple[bool, float]]] = {}
    loads: dict[str, int] = {}
    queues: dict[str, int] = {}
    for task in (state.tasks[name] for name in reversed(recent)):
        if not task.agent or task.kind != "agent" or not (task.started or task.id in state.unstarted):
            continue
        if task.agent not in cards:
            cards[task.agent] = AgentRow(task.agent, remote=task.remote, outside=task.outside)
        card = cards[task.agent]
        card.seen = True
        card.waiting += task.status == "waiting"
        queues[card.name] = queues.get(card.name, 0) + (task.id in state.unstarted)
        loads[card.name] = loads.get(card.name, 0) + task.working
        if task.end in ("completed", "failed"):
            ended.setdefault(card.name, []).append((task.end == "failed", task.clock.total))
    for name, load in loads.items():
        cards[name].load = max(cards[name].load, load)
        cards[name].queue = max(cards[name].queue, queues[name])
    for name, outcomes in ended.items():
        cards[name].failure_rate = sum(failed for failed, _ in outcomes) / len(outcomes)
        cards[name].latency = sum(seconds for _, seconds in outcomes) / len(outcomes)
    for exchange in islice(reversed(state.exchanges.values()), _RECENT):
        if (known := cards.get(exchange.agent)) and not known.source:
            known.model = known.model or exchange.request.model
