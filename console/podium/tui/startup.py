"""Opening the workspace behind a console that is already painted, and keeping up with its files."""

import asyncio
import time
from dataclasses import fields
from typing import TYPE_CHECKING

from podium.client import turn_input
from podium.client.conversation import Desk
from podium.core.errors import PodiumError
from podium.core.text import counted
from podium.drivers.base import RunOptions
from podium.tui import markdown
from podium.tui.command_handlers import Errands
from podium.tui.dialogs import TYPING_SECONDS
from podium.tui.panes.agents import Card
from podium.tui.screens import onboarding

if TYPE_CHECKING:
    from podium.tui.app import ConsoleApp
    from podium.tui.screens.main import LiveScreen

_WATCH_SECONDS = 2.0
_PROBLEMS_SHOWN = 3
_CARD = {field.name for field in fields(Card)}


class Startup:
    def __init__(self, app: "ConsoleApp", screen: "LiveScreen", desk: Desk) -> None:
        self.app, self.screen, self.desk = app, screen, desk
        self.errands = Errands(app, screen, desk)
        self._told: set[str] = set()
        self._settings: object = None

    @classmethod
    async def open(cls, app: "ConsoleApp", screen: "LiveScreen") -> "Startup":
        wish = app.launch
        options = RunOptions(model=wish.model, limits=wish.limits, assume_yes=wish.assume_yes)
        app.desk = await Desk.open(wish.root, wish.env, options, screen.changed)
        return cls(app, screen, app.desk)

    async def begin(self) -> None:
        """Ask what must be asked, then start what the command line named."""
        desk, wish = self.desk, self.app.launch
        self.screen.board.blobs = desk.blob
        desk.runtime.subscribe(self._heard)
        self._take_stock()
        if desk.workspace.withheld:
            await self._typing_pause()
            await onboarding.ask_trust(self.app, desk)
            self._take_stock()
        if desk.workspace.withheld:
            self.screen.tell(
                f"Not trusted, so {counted(len(desk.workspace.withheld), 'setting')} left out. See /trust."
            )
        if wish.run:
            await desk.attach(wish.run, resume=True)
        elif wish.flow:
            await self.errands.begin(await turn_input.flow(desk.runtime, *wish.flow))
        elif desk.model is None and desk.driver.runs_here and not self.screen.outbox:
            await self._typing_pause()
            if not self.screen.outbox:
                await onboarding.choose_model(self.app, desk)

    async def watch(self) -> None:
        runtime = self.desk.runtime
        runtime.hub.start()
        await asyncio.to_thread(markdown.parser)
        try:
            await runtime.warm(self.desk.model)
        except PodiumError as error:
            self.screen.tell(str(error), "warning")
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            await runtime.refresh()

    async def _typing_pause(self) -> None:
        """A dialog that opened in mid-word would take the next keys as its answer."""
        while (left := self.app.key_time + TYPING_SECONDS - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def _heard(self, line: str | None) -> None:
        if line:
            self.screen.tell(line)
        else:
            self._take_stock()

    def _take_stock(self) -> None:
        workspace = self.desk.workspace
        if (console := workspace.settings.console) != self._settings:
            self._settings = console
            self.app.configure(console.theme, console.keys)
        fresh = [str(problem) for problem in workspace.problems if str(problem) not in self._told]
        self._told.update(fresh)
        for problem in fresh[:_PROBLEMS_SHOWN]:
            self.screen.tell(problem, "warning")
        if len(fresh) > _PROBLEMS_SHOWN:
            self.screen.tell(f"{len(fresh) - _PROBLEMS_SHOWN} more: /problems lists them all.", "warning")
        members = [*self.desk.driver.workers, *self.desk.runtime.registry.members()]
        roster = [Card(**{name: getattr(m, name) for name in _CARD if hasattr(m, name)}) for m in members]
        self.screen.board.agents.enrol(roster, self.desk.model)
        self.screen.changed()
