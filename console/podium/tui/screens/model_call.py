"""One model call: exactly what was sent, and what came back."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from podium.core.messages import Message
from podium.core.state import Exchange, State
from podium.core.text import visible
from podium.journal.base import Journal
from podium.reports.exchange import ModelRequest, as_data, request_of
from podium.tui import markdown, styles
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints


class ModelCallScreen(BaseScreen):
    HELP = (
        "The whole request, after summarising and clipping, and the reply. Erased memories read (forgotten)."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,n", "turn(1)", "Other calls", key_display="←→", id="next-model-call"),
        Binding("left,p", "turn(-1)", "The call before", show=False, id="last-model-call"),
        Binding("r", "reply", "Reply", tooltip="Scroll to the reply", id="to-reply"),
        Binding("s", "schemas", "Schemas", tooltip="Show or hide the tools' schemas", id="schemas"),
        Binding("c", "copy", "Copy JSON", id="copy"),
    ]

    def __init__(self, journal: Journal, state: State, exchange_id: str) -> None:
        super().__init__()
        self._journal, self._state, self.exchange_id = journal, state, exchange_id
        self.page = text_viewer.Page().add_class("pane")
        self.request: ModelRequest | None = None
        self._schemas = False
        self._reply_at = 0

    def compose(self) -> ComposeResult:
        yield self.page
        yield KeyHints()

    def on_mount(self) -> None:
        self.attempt(self._load())

    async def _load(self) -> None:
        name = self.exchange_id
        exchange = self._state.exchanges[name]
        request = await request_of(self._journal, self._state, exchange)
        if name != self.exchange_id:
            return
        self.request = request
        step = self._state.tasks[exchange.request.task].step
        place = f"Model call {[*self._state.exchanges].index(name) + 1} of {len(self._state.exchanges)}"
        self.page.border_title = styles.line(styles.dotted(dict.fromkeys((place, exchange.agent, step))))
        sent = [_facts(exchange), *_sent(request, schemas=self._schemas)]
        self._reply_at = len(sent)
        self.page.reset()
        self.page.set_items([*sent, *_received(exchange)])

    def action_turn(self, direction: int) -> None:
        names = [*self._state.exchanges]
        self.exchange_id = names[(names.index(self.exchange_id) + direction) % len(names)]
        self.attempt(self._load())

    def action_schemas(self) -> None:
        self._schemas = not self._schemas
        self.attempt(self._load())

    def action_reply(self) -> None:
        if self.page.items:
            self.page.action_last()
            self.page.select(self._reply_at)

    def action_copy(self) -> None:
        if self.request:
            exchange = self._state.exchanges[self.exchange_id]
            self.app.copy_to_clipboard(markdown.pretty(as_data(self.request, exchange)))


def _facts(exchange: Exchange) -> text_viewer.Part:
    asked, reply = exchange.request, exchange.reply
    rows = [
        ("Model", asked.model),
        ("Temperature", "" if asked.temperature is None else f"{asked.temperature:g}"),
    ]
    if reply:
        used = reply.usage
        cached = f" ({used.tokens_cached:,} cached)" if used.tokens_cached else ""
        rows += [
            ("Answered by", reply.message.model if reply.message.model != asked.model else ""),
            ("Tokens", f"{used.tokens_in:,} in{cached}, {used.tokens_out:,} out"),
            ("Cost", "unknown" if used.cost is None else styles.cost(used.cost)),
        ]
    rows.append(("Took", styles.duration(exchange.ended - asked.time) if exchange.ended else ""))
    return text_viewer.fields(rows)


def _rule(text: str, style: str) -> text_viewer.Part:
    return lambda width: [styles.BLANK, styles.line(f"━━ {text} ".ljust(width, "━"), style, width)]


def _sent(request: ModelRequest, *, schemas: bool) -> list[text_viewer.Part]:
    parts = [_rule("Sent", "bold $text-accent"), text_viewer.title("System"), *_text(request.system)]
    if request.tools:
        parts.append(text_viewer.title(f"Tools ({len(request.tools)})"))
    if schemas:
        parts += [p for tool in request.tools for p in _json(tool.model_dump())]
    else:
        parts.append(
            text_viewer.fields([(tool.name, tool.description or "–") for tool in request.tools], "bold")
        )
    for message in request.messages:
        heading = f"Result of {message.call}" if message.role == "tool" else message.role.capitalize()
        parts += [text_viewer.title(heading), *_message(message)]
    return parts


def _received(exchange: Exchange) -> list[text_viewer.Part]:
    rule = _rule("Received", "bold $text-success")
    if exchange.reply:
        return [rule, *_message(exchange.reply.message)]
    style = "$text-error" if exchange.error else styles.MUTED
    return [rule, text_viewer.paragraph(exchange.error or "Nothing, by this point.", style)]


def _message(message: Message) -> list[text_viewer.Part]:
    parts = _text(message.content)
    for image in message.images:
        parts.append(
            text_viewer.paragraph(f"{image.media_type}, {len(image.base64) * 3 // 4:,} bytes", styles.MUTED)
        )
    for call in message.calls:
        parts += [_call(call.name, call.id, call.error), *_json(call.arguments)]
        parts += _json(call.provider) if call.provider else []
    if message.provider:
        parts += [text_viewer.paragraph("The provider's own fields:", styles.MUTED), *_json(message.provider)]
    return parts


def _call(tool: str, name: str, error: str | None) -> text_viewer.Part:
    head = Content.assemble(
        "→ ", styles.line(tool, "bold"), " ", styles.line(styles.dotted((name, error or "")), styles.MUTED)
    )
    return lambda width: styles.wrap(head, width)


def _text(text: str) -> list[text_viewer.Part]:
    lines = visible(text).split("\n") if text else []
    return [text_viewer.paragraph("\n".join(lines[at : at + 200])) for at in range(0, len(lines), 200)]


def _json(value: object) -> list[text_viewer.Part]:
    return text_viewer.listing(visible(markdown.pretty(value)), "json")
