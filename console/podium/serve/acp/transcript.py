"""What an editor has been told of a run, and the updates that bring it up to date.

It compares the state with what was sent, so a live run, a followed one and a loaded history are one case.
"""

from collections.abc import Iterator
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

from acp import schema as acp

from podium.client.run import Run
from podium.core import events as ev
from podium.core.reasoning import reasoning_text
from podium.core.state import Call, Entry, Exchange, State
from podium.core.text import inert, one_line, redact_unfinished
from podium.journal.run_log import Preview
from podium.serve.acp import cards, plan
from podium.serve.acp.cards import Card

Chunk = acp.UserMessageChunk | acp.AgentMessageChunk | acp.AgentThoughtChunk
Update = (
    Chunk
    | acp.ToolCallStart
    | acp.ToolCallProgress
    | acp.AgentPlanUpdate
    | acp.UsageUpdate
    | acp.SessionInfoUpdate
)
_NOTHING = Preview()


class Transcript:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._seq = self._calls_seen = self._exchanges_seen = self._messages = 0
        self._calls: dict[str, None] = {}
        """The ids of the unfinished calls that are on show."""
        self._begun: set[str] = set()
        self._exchanges: list[Exchange] = []
        self._requests: dict[int, ev.RequestOpened] = {}
        self._cards: dict[str, Card] = {}
        """The cards that may still change, as they were sent."""
        self._drafts: dict[type[Chunk], str] = {}
        """The reply and the thought under way, as far as they were sent."""
        self._writing: tuple[type[Chunk], bool] | None = None
        """If the last update was text: its kind, and whether it was part of a draft."""
        self._status: str | None = None
        self._statuses = count(1)
        self._latest: dict[type, Any] = {acp.AgentPlanUpdate: acp.AgentPlanUpdate(entries=[])}

    def forget_cards(self) -> None:
        """The editor was not sent them after all, so their next updates must be whole."""
        self._cards.clear()

    def notice(self, text: str) -> Update:
        return self._chunk(acp.AgentMessageChunk, text)

    def begin_turn(self) -> None:
        """The editor has shown a prompt of its own, so the next text needs no break before it."""
        self._writing = None

    def news(self, run: Run, *, echo: bool) -> list[Update]:
        """With `echo`, the user's messages are among them."""
        state = run.state
        found = [*self._stored(state, echo)] if state.seq > self._seq else []
        self._seq = state.seq
        return [*found, *self._previews(run)]

    def _stored(self, state: State, echo: bool) -> Iterator[Update]:
        calls = list(islice(state.calls.values(), self._calls_seen, None))
        self._exchanges += islice(state.exchanges.values(), self._exchanges_seen, None)
        self._calls_seen, self._exchanges_seen = len(state.calls), len(state.exchanges)
        # An earlier call has ended before what follows from it is said.
        for call in [state.calls[name] for name in self._calls]:
            yield from self._call(state, call) if call.finish else ()
        happened: list[tuple[int, int, Exchange | Entry | Call]] = [
            *((each.reply.seq, 0, each) for each in self._exchanges if each.reply),
            *(
                (e.seq, 1, e)
                for e in [*takewhile(lambda e: e.seq > self._seq, reversed(state.entries))][::-1]
            ),
            *((call.seq, 2, call) for call in calls if not cards.routine(call)),
        ]
        self._exchanges = [each for each in self._exchanges if each.ended is None]
        for _, _, item in sorted(happened, key=lambda each: each[:2]):
            if isinstance(item, Exchange):
                yield from self._thought(state, item)
            elif isinstance(item, Entry):
                yield from self._entry(state, item, echo)
            else:
                yield from self._call(state, item)
        for name in (each.call for each in state.requests.values() if each.call):
            yield from self._call(state, state.calls[name]) if name not in self._calls else ()
        self._requests |= {each.seq: each for each in state.requests.values() if not each.call}
        for request in list(self._requests.values()):
            yield from self._show(card := cards.of_request(state, request, self._root))
            if card["status"] != "pending":
                del self._requests[request.seq]
        yield from self._if_changed(acp.AgentPlanUpdate(entries=plan.entries(state)))
        yield from self._if_changed(acp.SessionInfoUpdate(title=state.title))
        if usage := _usage(state):
            yield from self._if_changed(usage)

    def _previews(self, run: Run) -> Iterator[Update]:
        state, root = run.state, run.state.root

        def safe(text: str) -> str:
            return redact_unfinished(text, run.log.secrets)

        for call in [state.calls[name] for name in self._calls]:
            live = run.previews.get(call.task, _NOTHING)
            yield from self._call(state, call, Preview(status=safe(live.status), output=safe(live.output)))
        preview = run.previews.get(root.id, _NOTHING) if root else _NOTHING
        yield from self._waiting_for("" if self._calls else safe(preview.status))
        yield from self._draft(acp.AgentThoughtChunk, safe(preview.thought))
        if root and preview.text:
            before = "" if root.cut is None else "".join((*root.parts, root.cut))
            yield from self._draft(acp.AgentMessageChunk, safe(before + preview.text))

    def _waiting_for(self, status: str) -> Iterator[Update]:
        """A card for a retry's countdown or a model's download."""
        if status:
            self._status = self._status or f"status-{next(self._statuses)}"
            yield from self._show(
                {"tool_call_id": self._status, "title": one_line(status, 200), "status": "in_progress"}
            )
        elif self._status:
            yield from self._show({"tool_call_id": self._status, "status": "completed"})
            self._status = None

    def _thought(self, state: State, exchange: Exchange) -> Iterator[Update]:
        if exchange.reply and not state.tasks[exchange.reply.task].parent:
            # Once the answer has begun, a thought would split it.
            if acp.AgentMessageChunk not in self._drafts:
                yield from self._draft(acp.AgentThoughtChunk, reasoning_text(exchange.reply.message))
            self._drafts.pop(acp.AgentThoughtChunk, None)

    def _entry(self, state: State, entry: Entry, echo: bool) -> Iterator[Update]:
        if entry.kind == "assistant":
            yield from self._draft(acp.AgentMessageChunk, entry.text)
            self._end_drafts()
        elif entry.kind == "user":
            self._end_drafts()
            if echo:
                attached = "".join(f"\n[Attached: {each.label}]" for each in entry.attachments)
                yield self._chunk(acp.UserMessageChunk, entry.text + attached)
        elif entry.kind == "result":
            if entry.task and state.tasks[entry.task].kind == "agent":
                yield from self._show(cards.of_result(state, entry))
        elif entry.kind in ("info", "warning", "error") and entry.text:
            yield self.notice(entry.text)

    def _end_drafts(self) -> None:
        self._drafts.clear()
        self._writing = self._writing and (self._writing[0], False)

    def _call(self, state: State, call: Call, preview: Preview = _NOTHING) -> Iterator[Update]:
        if call.id not in self._calls and not state.tasks[call.task].parent:
            self._end_drafts()
        self._calls[call.id] = None
        yield from self._show(cards.of_call(state, call, self._root, preview))
        if call.finish:
            del self._calls[call.id]

    def _show(self, card: Card) -> Iterator[Update]:
        name = card["tool_call_id"]
        sent = self._cards.pop(name, {})
        if name not in self._begun:
            self._begun.add(name)
            self._writing = None
            yield acp.ToolCallStart(**card)
        elif changed := {key: value for key, value in card.items() if sent.get(key) != value}:
            yield acp.ToolCallProgress(**changed | {"tool_call_id": name})
        if card["status"] in ("pending", "in_progress"):
            self._cards[name] = card

    def _draft(self, kind: type[Chunk], text: str) -> Iterator[Update]:
        """Send what `text` adds to the draft. Sent text cannot be taken back, so any other starts afresh."""
        sent, text = self._drafts.get(kind, ""), text.lstrip()
        if sent.startswith(text):
            return
        self._drafts[kind] = text
        if text.startswith(sent) and sent and self._writing == (kind, True):
            yield kind(content=acp.TextContentBlock(text=text[len(sent) :]), message_id=f"m{self._messages}")
        else:
            yield self._chunk(kind, text.removeprefix(sent), draft=True)

    def _chunk(self, kind: type[Chunk], text: str, *, draft: bool = False) -> Chunk:
        """The start of a message. Many clients join chunks whatever their ids, so a break comes first."""
        lead = "\n\n" if self._writing and self._writing[0] is kind else ""
        self._messages += 1
        self._writing = (kind, draft)
        shown = text if draft else inert(text)
        return kind(content=acp.TextContentBlock(text=lead + shown), message_id=f"m{self._messages}")

    def _if_changed(self, update: Update) -> Iterator[Update]:
        if self._latest.get(type(update)) != update:
            self._latest[type(update)] = update
            yield update


def _usage(state: State) -> acp.UsageUpdate | None:
    """How full the window of the turn's own agent is, and the whole run's cost if all of it is known."""
    thread = state.root.thread if state.root else ""
    latest = (e for e in reversed(state.exchanges.values()) if e.reply and thread in ("", e.thread))
    if (exchange := next(latest, None)) is None or exchange.reply is None:
        return None
    usage, spend = exchange.reply.usage, state.spend
    cost = None if spend.cost is None or spend.unpriced else acp.Cost(amount=spend.cost, currency="USD")
    return acp.UsageUpdate(used=usage.tokens_in + usage.tokens_out, size=exchange.request.window, cost=cost)
