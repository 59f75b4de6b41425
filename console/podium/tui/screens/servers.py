"""Each MCP server's state, tools and log."""

from collections.abc import Hashable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from podium.client.servers import Servers, ServerStatus
from podium.client.session import Session
from podium.core.text import counted
from podium.tui import styles
from podium.tui.screens.base import BaseScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.key_hints import KeyHints
from podium.tui.widgets.virtual_list import VirtualList

_LIKE = {
    "idle": "idle",
    "starting": "running",
    "ready": "done",
    "failed": "failed",
    "disabled": "cancelled",
    "needs sign-in": "waiting",
}


def _state(server: ServerStatus) -> Content:
    like = _LIKE[server.state]
    return Content.styled(f"{styles.GLYPHS[like]} {server.state}", styles.STYLES[like])


class ServerList(VirtualList[ServerStatus]):
    HELP = "A server starts when it is first needed. Add one with `podium mcp add`, or in .mcp.json."
    TAIL = False

    @property
    def marks(self) -> bool:
        return True

    def identify(self, item: ServerStatus) -> Hashable:
        return item.name

    def version(self, item: ServerStatus) -> Hashable:
        return item

    def draw(self, item: ServerStatus, width: int) -> Sequence[Content]:
        where = "bundled" if item.transport == "memory" else item.transport
        about = Content.styled(styles.dotted((where, counted(len(item.tools), "tool"))), styles.MUTED)
        return [styles.spread(styles.line(item.name, "bold"), _state(item), width), about]

    def text_of(self, item: ServerStatus) -> str:
        return "\n".join((item.detail, *item.log)).strip()

    def open(self, item: ServerStatus) -> None:
        self.screen.focus_next()


class ServersScreen(BaseScreen):
    DEFAULT_CSS = """
    ServersScreen { layout: grid; grid-size: 2 2; grid-columns: 32 1fr; grid-rows: 1fr 1; }
    ServersScreen KeyHints { column-span: 2; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "restart", "Restart", id="restart-server"),
        Binding("s", "sign_in", "Sign in", id="sign-in"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._servers = Servers(session)
        self.servers, self.page = ServerList().add_class("pane"), text_viewer.Page().add_class("pane")
        self.servers.border_title = "MCP servers"
        self._shown: ServerStatus | None = None
        self._addresses: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        yield self.servers
        yield self.page
        yield KeyHints()

    def on_mount(self) -> None:
        self._update()
        # Poll, since a log grows without any notice.
        self.set_interval(0.25, self._update)

    def on_virtual_list_moved(self) -> None:
        self._update()

    def _update(self) -> None:
        self.servers.set_items(self._servers.statuses())
        if (server := self.servers.selected) is None or server == self._shown:
            return
        if self._shown is None or self._shown.name != server.name:
            self.page.reset()
        self._shown, self.page.border_title = server, styles.line(server.name)
        facts: list[tuple[str, str | Content]] = [("State", _state(server)), ("Detail", server.detail)]
        parts = [text_viewer.fields([*facts, ("Source", server.source)])]
        if address := self._addresses.get(server.name):
            parts += [
                text_viewer.title("Open this address to sign in. It is copied."),
                *text_viewer.listing(address),
            ]
        parts.append(text_viewer.title("Log"))
        parts += (
            text_viewer.listing("\n".join(server.log))
            if server.log
            else [text_viewer.paragraph("Empty.", styles.MUTED)]
        )
        parts.append(text_viewer.title(counted(len(server.tools), "tool")))
        parts += [self._tool(name) for name in server.tools]
        self.page.set_items(parts)
        self.refresh_bindings()

    def _tool(self, name: str) -> text_viewer.Part:
        about = tool.description if (tool := self._servers.tools.get(name)) else ""
        return lambda width: [
            Content.assemble(styles.line(name, "bold"), "  ", styles.line(about, styles.MUTED))
        ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "sign_in" or (self._shown is not None and self._shown.state == "needs sign-in")

    def action_restart(self) -> None:
        if server := self.servers.selected:
            self.attempt(self._servers.restart(server.name))

    def action_sign_in(self) -> None:
        if server := self.servers.selected:
            self.attempt(self._sign_in(server.name))

    async def _sign_in(self, name: str) -> None:
        def show(url: str) -> None:
            self._addresses[name], self._shown = url, None
            self.app.copy_to_clipboard(url)

        try:
            await self._servers.sign_in(name, show)
        finally:
            # An address works once.
            self._addresses.pop(name, None)
            self._shown = None
