"""Opens the workspace behind a console that is already painted, and shows its later changes."""

import asyncio
import time
from dataclasses import fields

from podium.client import team, worktrees
from podium.client.conversation import Conversation
from podium.client.options import RunOptions
from podium.core.errors import PodiumError
from podium.core.text import counted
from podium.tui import markdown
from podium.tui.base import BaseApp
from podium.tui.command_handlers import CommandHandlers
from podium.tui.dialogs import TYPING_SECONDS
from podium.tui.panes.agents import AgentRow
from podium.tui.screens import onboarding
from podium.tui.screens.main import MainScreen
from podium.tui.state import ConsoleState
from podium.tui.widgets.key_hints import key_for
from podium.workspace.told import untold

_PROBLEMS_SHOWN = 3
_ROW_FIELDS = {field.name for field in fields(AgentRow)}


class Startup:
    def __init__(self, app: BaseApp, screen: MainScreen, conversation: Conversation) -> None:
        self.app, self.screen, self.conversation = app, screen, conversation
        self._problems: object = None
        self._settings: object = None

    @classmethod
    async def run(cls, app: BaseApp, screen: MainScreen, state: ConsoleState) -> None:
        """Open the session, let the screen send, and watch the workspace until the console closes."""
        launch = state.launch
        options = RunOptions(
            model=launch.model,
            reasoning=launch.reasoning,
            mode=launch.mode,
            worktree=launch.worktree,
            limits=launch.limits,
            assume_yes=launch.assume_yes,
        )
        conversation = await Conversation.open(launch.root, launch.env, options, screen.changed)
        state.conversation, handlers = conversation, CommandHandlers(app, screen, conversation)
        if launch.worktree:
            await worktrees.preflight(conversation.session)
        await cls(app, screen, conversation)._begin(handlers)
        screen.outbox.open(handlers)
        conversation.start_servers()
        await asyncio.to_thread(markdown.parser)
        try:
            await conversation.warm()
        except PodiumError as error:
            screen.tell(str(error), "warning")
        await conversation.watch_files()

    async def _begin(self, handlers: CommandHandlers) -> None:
        """Ask about trust and the model if need be, and start what the command line named."""
        conversation, launch = self.conversation, self.screen.state.launch
        self.screen.panes.blobs = lambda key: conversation.run.log.blob(key)
        conversation.listen(lambda notice: self.screen.tell(notice) if notice else self._show_workspace())
        self._show_workspace()
        if conversation.workspace.withheld:
            await self._typing_pause()
            await onboarding.ask_trust(self.app, conversation)
            self._show_workspace()
        if withheld := conversation.workspace.withheld:
            self.screen.tell(f"Not trusted, so {counted(len(withheld), 'setting')} left out. See /trust.")
        if not (launch.mode or launch.run or launch.flow or conversation.workspace.settings.console.mode):
            await self._recommend_edit()
        if launch.run:
            try:
                await conversation.attach(launch.run, resume=launch.resume, mode=launch.mode)
            finally:
                self.screen.panes.conversation.opening = False
        elif launch.flow:
            await handlers.begin(await conversation.session.flow(*launch.flow))
        elif conversation.model is None and conversation.runs_here and not self.screen.outbox.unsent:
            await self._typing_pause()
            if not self.screen.outbox.unsent:
                await onboarding.choose_model(self.app, conversation)

    async def _recommend_edit(self) -> None:
        conversation = self.conversation
        if not await conversation.session.journal.runs(str(conversation.workspace.root), limit=1):
            key = key_for(self.app, "next-mode", "f3")
            self.screen.tell(f"Recommended: edit mode, which asks less. {key} tries it; /mode keeps it.")

    async def _typing_pause(self) -> None:
        """Wait for typing to stop, or a new dialog would take the next keys as its answer."""
        while (left := self.screen.state.key_time + TYPING_SECONDS - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def _show_workspace(self) -> None:
        workspace = self.conversation.workspace
        if (console := workspace.settings.console) != self._settings:
            self._settings = console
            self.app.configure(console.theme, console.keys)
        fresh = []
        if (problems := workspace.problems) != self._problems:
            self._problems, fresh = problems, untold(workspace.paths, "files", problems)
        for problem in fresh[:_PROBLEMS_SHOWN]:
            self.screen.tell(str(problem), "warning")
        if len(fresh) > _PROBLEMS_SHOWN:
            self.screen.tell(f"{len(fresh) - _PROBLEMS_SHOWN} more: /problems lists them all.", "warning")
        members = [*team.workers(self.conversation.session), *team.members(self.conversation.session)]
        rows = [
            AgentRow(**{name: getattr(m, name) for name in _ROW_FIELDS if hasattr(m, name)}) for m in members
        ]
        self.screen.panes.agents.set_members(rows, self.conversation.model)
        self.screen.changed()
