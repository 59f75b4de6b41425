"""Reads what is typed once the workspace is open: a message, a slash command, or a word to complete."""

import asyncio
import time
from collections.abc import Iterator

from podium.client import settings, team, turn_input
from podium.client.conversation import Conversation
from podium.client.file_index import list_files
from podium.client.own_command import run_own_command
from podium.client.servers import Servers
from podium.core.budget import RUN_WIDE
from podium.core.errors import UsageError
from podium.core.events import RequestOpened
from podium.core.modes import MODES
from podium.core.slash_commands import ALIASES, COMMANDS
from podium.tui.base import BaseApp
from podium.tui.screens.main import MainScreen
from podium.tui.slash import runs as run_commands
from podium.tui.slash import screens as screen_commands
from podium.tui.slash import settings as setting_commands
from podium.tui.slash.context import Context
from podium.tui.widgets.completion import Candidate, word_at

HANDLERS = run_commands.HANDLERS | screen_commands.HANDLERS | setting_commands.HANDLERS


class CommandHandlers(Context):
    def __init__(self, app: BaseApp, screen: MainScreen, conversation: Conversation) -> None:
        super().__init__(app, screen, conversation)
        self._files: list[Candidate] = []
        self._listing = False

    async def send(self, text: str, *, queued: bool = False) -> None:
        if text.startswith("!"):
            self._run_own(text[1:].strip())
            return
        if (parsed := turn_input.split_slash(text)) is None:
            await self.begin(await self.parse(text), steer=not queued)
            return
        name, rest = parsed
        if command := COMMANDS.get(ALIASES.get(name, name)):
            if (command.needs_arguments and not rest) or (rest and not command.usage):
                raise UsageError(f"{command.about}. Write it as: /{command.name} {command.usage}")
            await HANDLERS[command.name](self, rest)
        else:
            turn = await self.parse(text)
            # A path, as in "/tmp is full", is a message like any other.
            await self.begin(turn, steer=not queued and turn.turn.text == text)

    def _run_own(self, command: str) -> None:
        screen, key = self.screen, f"own {time.monotonic()}"
        if screen.own_command:
            raise UsageError("Your last command is still running. Escape stops it.")

        def show(output: str) -> None:
            screen.panes.conversation.note(f"{command}\n{output}", "command", key)

        async def run() -> None:
            screen.own_command = asyncio.current_task()
            screen.refresh_bindings()
            try:
                await run_own_command(self.conversation, command, show)
            finally:
                screen.own_command = None
                screen.refresh_bindings()

        screen.attempt(run())

    def answers(self, request: RequestOpened, text: str) -> bool:
        """Whether a message is the answer to the request on show."""
        if request.kind == "limit":
            return not request.call and text.strip().replace(".", "", 1).isdecimal()
        return request.kind == "question" and request.form is None and self.is_message(text)

    def is_message(self, text: str) -> bool:
        return not (text.startswith("!") or turn_input.split_slash(text))

    def candidates(self, before: str) -> Iterator[Candidate]:
        """Completions for the last word of `before`, the draft up to the cursor."""
        word, workspace = word_at(before), self.conversation.workspace
        if word.startswith("@"):
            if word == before:
                yield from (Candidate(f"@{m.name}", m.description) for m in team.members(self.session))
            if not self._listing:
                self._listing = True
                self.screen.attempt(self._list_files())
            yield from self._files
            for uri, each in Servers(self.session).resources.items():
                yield Candidate(f"@{each.server}:{uri}", each.description or each.name)
            return
        self._listing = False
        match before.removesuffix(word):
            case "/flow ":
                yield from (Candidate(name, flow.description) for name, flow in workspace.flows.items())
            case "/limit ":
                yield from (Candidate(*pair) for pair in RUN_WIDE.items())
            case "/mode ":
                yield from (Candidate(*pair) for pair in MODES.items())
            case "/theme ":
                yield from map(Candidate, ("dark", "light", *self.app.available_themes))
            case "/model " if not word:
                yield from (Candidate(*pair) for pair in workspace.settings.models.items())
                yield from (Candidate(offer.model, offer.label) for offer in settings.offers(workspace.env))

    async def _list_files(self) -> None:
        paths = await asyncio.to_thread(list_files, self.conversation.workspace.root)
        self._files = [Candidate(f'@"{path}"' if " " in path else f"@{path}") for path in paths]
        self.screen.composer.suggest()

    def open_task(self, task: str) -> None:
        from podium.tui.screens.transcript import TranscriptScreen

        self.app.push_screen(
            TranscriptScreen(self.conversation.run.state, task, self.session.journal, self.conversation)
        )
