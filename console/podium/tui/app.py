"""The live console's app: it paints the main screen, and only then loads and starts the client."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from textual import events

from podium.core.errors import PodiumError
from podium.tui.base import BaseApp
from podium.tui.screens.main import MainScreen
from podium.tui.state import ConsoleState, Launch

if TYPE_CHECKING:
    from podium.tui.startup import Startup


def _import_startup() -> type[Startup]:
    from podium.tui.startup import Startup

    return Startup


class ConsoleApp(BaseApp):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.state = ConsoleState(launch)
        self.problem: PodiumError | None = None
        self.main: MainScreen
        self._leaving = False
        self._typed_ahead: list[events.Key | events.Paste] | None = []
        """Input that came before the composer had the focus. None once it has."""

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.state, self._painted)
        return self.main

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.state.key_time = event.time
            if self._typed_ahead is not None:
                self._typed_ahead.append(event)
                return
            self.main.frames.after_key()
        await super().on_event(event)

    def _painted(self) -> None:
        self.call_next(self._take_typed_ahead)
        self.main.run_worker(self._start())

    async def _start(self) -> None:
        # The import is slow, so it runs in a thread while the user types.
        startup = await asyncio.to_thread(_import_startup)
        try:
            await startup.run(self, self.main, self.state)
        except PodiumError as error:
            self.problem = error
            self.exit(error.exit_code)

    async def _take_typed_ahead(self) -> None:
        held, self._typed_ahead = self._typed_ahead or [], None
        # Until the console took it over, the terminal turned Enter into ctrl+j. Several are a paste.
        breaks = [each for each in held if isinstance(each, events.Key) and each.key == "ctrl+j"]
        if breaks and breaks == held[-1:]:
            held[-1] = events.Key("enter", "\r")
        for event in held:
            await super().on_event(event)

    async def action_quit(self) -> None:
        """Quit, asking first if that would lose or interrupt work. Quitting again does not ask."""
        conversation = self.state.conversation
        if self._leaving or conversation is None:
            self.exit()
            return
        from podium.tui.screens import leaving

        async def leave() -> None:
            try:
                if await leaving.may_quit(self, conversation):
                    self.exit()
            finally:
                self._leaving = False

        self._leaving = True
        self.main.attempt(leave())

    def exit(self, *arguments: Any, **options: Any) -> None:
        if hasattr(self, "main"):
            self.main.attention.restore()
        super().exit(*arguments, **options)

    async def close(self) -> None:
        """Interrupt the open run, so that it can be resumed, and stop every server."""
        if self.state.conversation:
            await self.state.conversation.close()
