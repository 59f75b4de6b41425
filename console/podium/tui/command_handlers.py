"""What messages, slash commands and keys do, once the workspace is open."""

import asyncio
import json
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from podium.client import settings, team, turn_input, worktrees
from podium.client.conversation import Conversation, TurnInput
from podium.client.file_index import list_files
from podium.client.own_command import run_own_command
from podium.client.servers import Servers
from podium.core import commands
from podium.core.apply import apply
from podium.core.budget import RUN_WIDE
from podium.core.errors import UsageError
from podium.core.events import RequestOpened, Turn
from podium.core.modes import MODES, mode_named
from podium.core.slash_commands import ALIASES, COMMANDS, Command
from podium.tui import styles
from podium.tui.base import BaseApp
from podium.tui.screens import leaving, onboarding
from podium.tui.screens.main import MainScreen
from podium.tui.widgets import text_viewer
from podium.tui.widgets.completion import Candidate, word_at

Handler = Callable[["CommandHandlers", str], Awaitable[None]]
HANDLERS: dict[Command, Handler] = {}


def handles(name: str) -> Callable[[Handler], Handler]:
    """Register a method as the handler of a command in `COMMANDS`. It is given the text after the name."""
    return lambda handler: HANDLERS.setdefault(COMMANDS[name], handler)


class CommandHandlers:
    def __init__(self, app: BaseApp, screen: MainScreen, conversation: Conversation) -> None:
        self.app, self.screen, self.conversation = app, screen, conversation
        self.session = conversation.session
        self._files: list[Candidate] = []
        self._listing = False

    async def send(self, text: str, *, queued: bool = False) -> None:
        if text.startswith("!"):
            self._run_own(text[1:].strip())
            return
        if (parsed := turn_input.split_slash(text)) is None:
            await self.begin(await self._parse(text), steer=not queued)
            return
        name, rest = parsed
        if command := COMMANDS.get(ALIASES.get(name, name)):
            if (command.needs_arguments and not rest) or (rest and not command.usage):
                raise UsageError(f"{command.about}. Write it as: /{command.name} {command.usage}")
            await HANDLERS[command](self, rest)
        else:
            turn = await self._parse(text)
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

    async def _parse(self, text: str) -> TurnInput:
        run = self.conversation.current
        return await self.session.parse(text, run=run.state if run else None, console=True)

    def answers(self, request: RequestOpened, text: str) -> bool:
        """Whether a message is the answer to the request on show."""
        if request.kind == "limit":
            return not request.call and text.strip().replace(".", "", 1).isdecimal()
        return request.kind == "question" and request.form is None and self.is_message(text)

    def is_message(self, text: str) -> bool:
        return not (text.startswith("!") or turn_input.split_slash(text))

    async def begin(self, turn: TurnInput, *, steer: bool = False) -> None:
        lacks_model = self.session.lacks_model(turn.turn, self.conversation.model)
        if lacks_model and not await onboarding.choose_model(self.app, self.conversation):
            raise UsageError("Not sent: it needs a model. Pick one with /model.")
        await self.conversation.send(turn, steer=steer)
        self.screen.panes.conversation.action_last()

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

    async def _may_leave(self) -> bool:
        return await leaving.may_leave(self.app, self.conversation)

    async def _open(self, run: str | None, *, resume: bool = False) -> None:
        if run and (
            (self.conversation.current and self.conversation.current.id == run) or await self._may_leave()
        ):
            await self.conversation.attach(run, resume=resume)

    @handles("new")
    async def _new(self, _: str) -> None:
        if await self._may_leave():
            await self.conversation.leave()

    @handles("worktree")
    async def _worktree(self, _: str) -> None:
        wanted = not self.conversation.options.worktree
        notes = await worktrees.preflight(self.session) if wanted else []
        self.conversation.options = replace(self.conversation.options, worktree=wanted)
        where = "on a branch of their own" if wanted else "in your checkout"
        later = ["The open run stays as it is: /new starts another."] * bool(self.conversation.current)
        self.session.tell(" ".join([f"New runs work {where}.", *notes, *later]))
        self.screen.changed()

    @handles("runs")
    async def _runs(self, _: str) -> None:
        from podium.tui.history.browser import RunBrowser

        browser = RunBrowser(self.session.journal, self.conversation.workspace.root)
        await self._open(await self.app.push_screen_wait(browser))

    @handles("model")
    async def _model(self, name: str) -> None:
        if name:
            await onboarding.use_model(self.conversation, name)
        elif not await onboarding.choose_model(self.app, self.conversation):
            return
        self.screen.attempt(self.conversation.warm())

    @handles("mode")
    async def _mode(self, name: str) -> None:
        from podium.tui.screens.shell_dialogs import choose_mode

        if not name:
            await choose_mode(self.app, self.conversation)
            return
        try:
            mode = mode_named(name)
        except ValueError as error:
            raise UsageError(str(error)) from error
        await self.conversation.set_mode(mode)

    @handles("jobs")
    async def _jobs(self, _: str) -> None:
        from podium.tui.screens.shell_dialogs import show_jobs

        await show_jobs(self.app, self.conversation)

    @handles("flow")
    async def _flow(self, text: str) -> None:
        name, _, given = text.partition(" ")
        try:
            value = json.loads(given) if given.strip() else None
        except ValueError as error:
            raise UsageError(
                f'The input is not JSON ({error}). Write it as: /flow {name} {{"key": 1}}'
            ) from error
        await self.begin(await self.session.flow(name, value))

    @handles("resume")
    async def _resume(self, run: str) -> None:
        if run or self.conversation.current is None:
            await self._open(run or "last", resume=True)
        elif apply(self.conversation.run.state, commands.Resume()):
            await self.conversation.run.submit(commands.Resume())
        else:
            raise UsageError(f"This run is {self.conversation.run.status}, so there is nothing to resume.")

    @handles("cancel")
    async def _cancel(self, step: str) -> None:
        await self.conversation.run.submit(commands.Cancel(task=step or None))

    @handles("queue")
    async def _queue(self, text: str) -> None:
        await self.begin(await self._parse(text))

    @handles("approve")
    async def _approve(self, _: str) -> None:
        await self.conversation.decide(self.screen.request_seen(), "approve")

    @handles("reject")
    async def _reject(self, why: str) -> None:
        await self.conversation.decide(self.screen.request_seen(), "reject", text=why)

    @handles("answer")
    async def _answer(self, text: str) -> None:
        await self.conversation.decide(self.screen.request_seen(), "answer", text=text)

    @handles("limit")
    async def _limit(self, text: str) -> None:
        topic, _, number = text.partition(" ")
        try:
            value = float(number.strip().lstrip("$").replace(",", ""))
        except ValueError:
            value = math.nan
        if topic not in RUN_WIDE or not 0 <= value < math.inf:
            raise UsageError(f"Give one of {', '.join(RUN_WIDE)} and a number, as in: /limit cost 2.50")
        await self.conversation.set_limit(topic, value)
        self.app.notify(f"The limit is now {value:,.10g} {RUN_WIDE[topic]}.")

    @handles("context")
    async def _context(self, _: str) -> None:
        from podium.tui.screens.context import context_page

        self.app.push_screen(await context_page(self.conversation))

    @handles("compact")
    async def _compact(self, _: str) -> None:
        await self.conversation.run.submit(commands.Say(turn=Turn(compact=True)))

    @handles("replay")
    async def _replay(self, _: str) -> None:
        from podium.tui.history.replay import ReplayScreen

        self.app.push_screen(ReplayScreen(self.session.journal, self.conversation.run.id))

    @handles("waterfall")
    async def _waterfall(self, _: str) -> None:
        from podium.tui.history.waterfall import WaterfallScreen

        self.app.push_screen(WaterfallScreen(self.conversation.run.state, self.session.journal))

    @handles("diff")
    async def _diff(self, step: str) -> None:
        from podium.tui.review.screen import DiffScreen

        self.app.push_screen(DiffScreen(self.conversation, self.begin, step or None))

    @handles("rewind")
    async def _rewind(self, _: str) -> None:
        from podium.tui.history.undo import UndoScreen

        fork = await self.app.push_screen_wait(UndoScreen(self.conversation))
        await self._open(fork)
        # A fork that waits for a decision goes on when that is made.
        if (state := self.conversation.run.state).id == fork and state.interrupted and not state.requests:
            await self.conversation.run.submit(commands.Resume())

    @handles("memory")
    async def _memory(self, query: str) -> None:
        from podium.tui.screens.memory import MemoryScreen

        self.app.push_screen(MemoryScreen(self.session, query))

    @handles("servers")
    async def _servers(self, _: str) -> None:
        from podium.tui.screens.servers import ServersScreen

        self.app.push_screen(ServersScreen(self.session))

    @handles("inbox")
    async def _inbox(self, _: str) -> None:
        from podium.tui.screens.overview import OverviewScreen

        self.app.push_screen(OverviewScreen(self.session))

    @handles("batch")
    async def _batch(self, _: str) -> None:
        from podium.journal.batch_ledger import batches
        from podium.tui.history.batches import BatchScreen

        if not (found := batches(self.session.workspace.paths)):
            raise UsageError("This workspace has no batches yet. Start one with: podium batch FILE")
        await self._open(await self.app.push_screen_wait(BatchScreen(self.session, found)))

    @handles("stats")
    async def _stats(self, _: str) -> None:
        from podium.tui.screens.stats import StatsScreen

        self.app.push_screen(StatsScreen(self.session))

    @handles("problems")
    async def _problems(self, _: str) -> None:
        workspace = self.conversation.workspace
        parts = [text_viewer.fields([("!", str(problem))], "$text-warning") for problem in workspace.problems]
        if workspace.withheld:
            parts.append(text_viewer.title("Left out until you /trust this workspace"))
            parts += [text_viewer.fields([("•", grant)]) for grant in workspace.withheld]
        self.app.push_screen(
            text_viewer.TextViewer("Problems", parts or [text_viewer.paragraph("Every file loaded.")])
        )

    @handles("trust")
    async def _trust(self, _: str) -> None:
        if self.conversation.workspace.withheld:
            await onboarding.ask_trust(self.app, self.conversation)
        else:
            self.app.notify("Nothing in this workspace waits for trust.")

    @handles("save-skill")
    async def _save_skill(self, name: str) -> None:
        if self.conversation.run.state.turns:
            await self.begin(turn_input.skill_draft(name))

    @handles("save-flow")
    async def _save_flow(self, name: str) -> None:
        path = await settings.save_flow(self.session, self.conversation.run.state, name)
        self.screen.tell(f"Saved {path}. Run it with /flow {name}")

    @handles("copy")
    async def _copy(self, _: str) -> None:
        said = (
            entry.text for entry in reversed(self.conversation.run.state.entries) if entry.kind == "assistant"
        )
        if (answer := next(said, None)) is None:
            raise UsageError("There is no answer to copy yet.")
        self.app.copy_to_clipboard(answer)

    @handles("editor")
    async def _editor(self, _: str) -> None:
        self.screen.action_edit_draft()

    @handles("theme")
    async def _theme(self, name: str) -> None:
        self.app.use_theme(name or ("light" if self.app.current_theme.dark else "dark"))

    @handles("help")
    async def _help(self, _: str) -> None:
        listed = [(f"/{each.name} {each.usage}", each.about) for each in self.screen.commands]
        self.app.show_help(text_viewer.title("Commands"), text_viewer.fields(listed, styles.KEY))

    @handles("detach")
    async def _detach(self, _: str) -> None:
        await leaving.detach(self.app, self.conversation)
        self.app.exit()

    @handles("quit")
    async def _quit(self, _: str) -> None:
        await self.app.action_quit()

    def open_task(self, task: str) -> None:
        from podium.tui.screens.transcript import TranscriptScreen

        self.app.push_screen(
            TranscriptScreen(self.conversation.run.state, task, self.session.journal, self.conversation)
        )
