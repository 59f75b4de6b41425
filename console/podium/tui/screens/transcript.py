"""One task's own transcript, and the ways to steer it while the rest go on."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from podium.core import commands
from podium.core.gist import call_summary, data_gist
from podium.core.state import Call, State, Task
from podium.tui import markdown, structured, styles
from podium.tui.dialogs import ChoiceDialog, Option, TextDialog
from podium.tui.graph.labels import status_of
from podium.tui.panes.calls import call_page, decision
from podium.tui.panes.conversation.blocks import said
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from podium.client.conversation import Conversation
    from podium.journal.base import Journal
    from podium.journal.run_log import Preview

_RESULT_LINES = 3


@dataclass(frozen=True, slots=True)
class Block:
    key: Hashable
    kind: str
    text: str
    exchange: str | None = None
    call: Call | None = None
    attached: tuple[str, ...] = ()


def blocks(state: State, task: Task, previews: Mapping[str, Preview]) -> list[Block]:
    thread = state.threads.get(task.thread)
    replies = {
        id(e.reply.message): name
        for name, e in state.exchanges.items()
        if e.reply and e.thread == task.thread
    }
    reports: dict[int, list[Block]] = {}
    for call in state.calls.values() if thread and thread.conversation else ():
        if call.reported and (owner := state.tasks.get(call.task)) and owner.thread == task.thread:
            reports.setdefault(call.position, []).append(Block(call.id, "call", "", call=call))
    found: list[Block] = []
    for at, message in enumerate(thread.messages if thread else ()):
        found += reports.pop(at, ())
        if message.role == "user":
            labels = tuple(each.label for each in message.attachments if each.kind != "memory")
            if recalled := len(message.attachments) - len(labels):
                labels += (f"{recalled} recalled from memory",)
            found.append(Block(at, "user", message.content, attached=labels))
        elif message.role == "assistant":
            found.append(Block(at, "reply", message.content, replies.get(id(message))))
            found += [
                Block(c.id, "call", "", call=state.calls[c.id]) for c in message.calls if c.id in state.calls
            ]
    found += [block for later in reports.values() for block in later]
    shown = {block.key for block in found}
    own = (state.calls[name] for name in task.calls if name in state.calls and name not in shown)
    own = (call for call in own if not (task.outside and call.status in ("running", "done")))
    found += [Block(call.id, "call", "", call=call) for call in own]
    if (preview := previews.get(task.id)) and (preview.text or preview.status):
        found.append(Block("preview", "stream" if preview.text else "note", preview.text or preview.status))
    found += [Block(("inbox", at), "note", f"not read yet: {m.content}") for at, m in enumerate(task.inbox)]
    if task.end and task.result and not any(block.text == task.result for block in found[-3:]):
        found.append(Block("result", "result", task.result))
    return found


class Transcript(VirtualList[Block]):
    HELP = "What this agent was told, said and did. Enter opens a tool call, or a reply's whole model call."

    def __init__(self, state: State, task: Task, opener: Callable[[Block], None]) -> None:
        super().__init__()
        self._state, self._subject, self._opener = state, task, opener

    def identify(self, item: Block) -> Hashable:
        return item.key

    def version(self, item: Block) -> Hashable:
        return item.text, item.call and (item.call.phase, item.call.status)

    def draw(self, item: Block, width: int) -> Sequence[Content]:
        if call := item.call:
            head = Content.assemble(styles.glyph(call.status), " ", styles.line(call.tool, "bold"), " ")
            facts = Content.styled(
                styles.dotted((decision(call), styles.duration(call.seconds))), styles.MUTED
            )
            text = data_gist(data) if (data := structured.parse(call.result)) else call.result
            result = styles.wrap(styles.plain(text[: width * 4].strip(), styles.MUTED), width - 2)
            shown = styles.hang(Content("  "), result[:_RESULT_LINES]) if call.result else []
            return [styles.spread(head + call_summary(call.arguments), facts, width), *shown]
        if item.kind == "user":
            return [*[styles.BLANK] * (item is not self.items[0]), *said(item.text, item.attached, width)]
        if item.kind == "note":
            return styles.wrap(styles.plain(f"· {item.text}", styles.MUTED), width)
        exchange = self._state.exchanges.get(item.exchange or "")
        about = ""
        if exchange and exchange.reply:
            used, request = exchange.reply.usage, exchange.request
            amounts = f"{styles.tokens(used.tokens_in)} in, {styles.tokens(used.tokens_out)} out"
            about = styles.dotted(
                (request.model, amounts, styles.duration(exchange.reply.time - request.time))
            )
        name = "result" if item.kind == "result" else exchange.agent if exchange else self._subject.doer
        head = Content.assemble(
            styles.line(name, f"bold {styles.AGENT}"), "  ", styles.line(about, styles.MUTED)
        )
        return [
            styles.BLANK,
            head,
            *(markdown.streamed if item.kind == "stream" else structured.written)(item.text, width),
        ]

    def empty(self, width: int) -> Sequence[Content]:
        task = self._subject
        text = (
            f"It has not started. {task.spec.task or ''}"
            if not task.started
            else "No agent speaks in this step."
        )
        return styles.wrap(styles.plain(text, styles.MUTED), width)

    def text_of(self, item: Block) -> str:
        return item.call.result if item.call else item.text

    def open(self, item: Block) -> None:
        self._opener(item)


class TranscriptScreen(BaseScreen):
    """One task's transcript. Without a `conversation`, as in replay, it is read-only."""

    DEFAULT_CSS = (
        "TranscriptScreen > Static { height: 1; padding: 0 1; background: $panel; text-wrap: nowrap; }"
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "message", "Message", tooltip="Send this agent a message", id="message-agent"),
        Binding("x", "cancel", "Cancel", tooltip="Cancel this step alone", id="cancel-step"),
        Binding("r", "retry", "Retry", id="retry-step"),
        Binding("a", "reassign", "Reassign", tooltip="Give it to another agent", id="reassign"),
        Binding("p", "context", "Context", tooltip="What fills its prompt", id="step-context"),
    ]

    def __init__(
        self, state: State, task: str, journal: Journal, conversation: Conversation | None = None
    ) -> None:
        super().__init__()
        self._state, self.subject, self._journal, self._conversation = (
            state,
            state.tasks[task],
            journal,
            conversation,
        )
        self.bar, self.transcript = Static(), Transcript(state, self.subject, self._open).add_class("pane")
        self._shown: object = None

    def compose(self) -> ComposeResult:
        yield self.bar
        yield self.transcript
        yield KeyHints()

    def on_mount(self) -> None:
        self._update()
        if self._conversation:
            self.set_interval(0.1, self._update)

    def _update(self) -> None:
        task, previews = self.subject, self._conversation.run.previews if self._conversation else {}
        preview = previews.get(task.id)
        took = styles.duration(task.clock.at(time.time() if self._conversation else self._state.time))
        if (shown := (self._state.seq, took, preview and (preview.text, preview.status))) == self._shown:
            return
        self._shown = shown
        facts = (
            f"attempt {task.attempt}" * (task.attempt > 1),
            "remote: only what was sent and received is known" * task.remote,
            "outside: these are its own reports" * task.outside,
            took,
            f"{styles.tokens(task.spend.tokens)} tok" * bool(task.spend.tokens),
            "usage unknown" * task.spend.unmetered,
            "a request waits in the console" * bool(task.requests and self._conversation),
        )
        who = styles.line(task.doer, styles.AGENT)
        self.bar.update(
            Content("  ").join(
                (styles.badge(status_of(self._state, task)), who, Content(styles.dotted(facts)))
            ),
            layout=False,
        )
        self.transcript.border_title = styles.line(f"Transcript · {task.step}")
        self.transcript.set_items(blocks(self._state, task, previews))
        self.refresh_bindings()

    def _open(self, block: Block) -> None:
        from podium.tui.screens.model_call import ModelCallScreen

        if block.exchange:
            self.app.push_screen(ModelCallScreen(self._journal, self._state, block.exchange))
        elif block.call:
            self.attempt(self._open_call(block.call))
        else:
            self.app.push_screen(
                text_viewer.TextViewer(self.subject.step, text_viewer.listing(block.text), block.text)
            )

    async def _open_call(self, call: Call) -> None:
        key = call.finish and call.finish.blob
        whole = await self._journal.blob(self._state.id, key) if key else None
        self.app.push_screen(call_page(self._state, call, whole.decode(errors="replace") if whole else None))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        task, agent = self.subject, self.subject.kind == "agent"
        again = task.released and task.end not in ("completed", "skipped")
        possible = {
            "message": agent and not task.end,
            "cancel": not task.end,
            "retry": again,
            "reassign": again and agent,
            "context": task.route is not None,
        }
        return action not in possible or (self._conversation is not None and possible[action])

    @property
    def conversation(self) -> Conversation:
        assert self._conversation is not None
        return self._conversation

    def action_message(self) -> None:
        task = self.subject
        about = "It reads this before its next model call. The other steps go on."
        self.app.push_screen(
            TextDialog(
                f"To {task.doer}",
                about,
                lambda text: self.conversation.run.submit(commands.Steer(task=task.id, text=text)),
            )
        )

    def action_cancel(self) -> None:
        self.attempt(self.conversation.run.submit(commands.Cancel(task=self.subject.id)))

    def action_retry(self) -> None:
        self.attempt(self.conversation.run.submit(commands.Retry(task=self.subject.id)))

    def action_reassign(self) -> None:
        self.attempt(self._reassign())

    async def _reassign(self) -> None:
        from podium.client import team

        task, members = self.subject, team.members(self.conversation.session)
        others = (member for member in members if member.name not in (task.agent, "orchestrator"))
        options = [
            Option(member.name, member.name, styles.line(member.description, width=52).plain)
            for member in others
        ]
        if agent := await self.app.push_screen_wait(ChoiceDialog(f"Give {task.step} to", [], options)):
            await self.conversation.run.submit(commands.Retry(task=task.id, agent=agent))

    def action_context(self) -> None:
        from podium.tui.screens.context import context_page

        async def show() -> None:
            self.app.push_screen(await context_page(self.conversation, self.subject.id))

        self.attempt(show())
