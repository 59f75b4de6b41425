"""What messages, slash commands and keys do, once the workspace is open."""

import math
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING

from podium.client import turn_input
from podium.client.conversation import Desk
from podium.core import commands
from podium.core.budget import RUN_WIDE
from podium.core.errors import UsageError
from podium.core.events import Turn
from podium.core.text import suggest
from podium.drivers.base import TurnInput
from podium.tui import styles
from podium.tui.commands import COMMANDS, split
from podium.tui.completion import Candidate, word_at
from podium.tui.dialogs import Choose, Option
from podium.tui.screens import onboarding, text_viewer

if TYPE_CHECKING:
    from podium.tui.base import BaseApp
    from podium.tui.screens.main import LiveScreen


class Errands:
    """`/save-flow NAME` is `do_save_flow("NAME")`."""

    def __init__(self, app: "BaseApp", screen: "LiveScreen", desk: Desk) -> None:
        self.app, self.screen, self.desk = app, screen, desk
        self._files: list[Candidate] = []
        self._listing = False

    async def send(self, text: str, *, queued: bool = False) -> None:
        if (parsed := split(text)) is None:
            await self.begin(await turn_input.message(self.desk.runtime, text), steer=not queued)
            return
        name, rest = parsed
        if command := COMMANDS.get({"exit": "quit", "clear": "new"}.get(name, name)):
            if (command.usage[:1] not in ("", "[") and not rest) or (rest and not command.usage):
                raise UsageError(f"{command.about}. Write it as: /{command.name} {command.usage}")
            errand: Callable[[str], Awaitable[None]] = getattr(self, f"do_{command.name.replace('-', '_')}")
            await errand(rest)
        elif name in self.desk.invocable():
            await self.begin(await self.desk.invoke(name, rest))
        else:
            hint = suggest(name, [*COMMANDS, *self.desk.invocable()])
            raise UsageError(f"There is no command /{name}.{hint} Type / to see them all.")

    async def begin(self, opening: TurnInput, *, steer: bool = False) -> None:
        if self.desk.lacks_model(opening.turn) and not await onboarding.choose_model(self.app, self.desk):
            raise UsageError("Not sent: it needs a model. Pick one with /model.")
        await self.desk.begin(opening, steer=steer)
        self.screen.board.conversation.action_last()

    def candidates(self, before: str) -> Iterator[Candidate]:
        """For the word that ends `before`, the draft up to the cursor."""
        word, desk = word_at(before), self.desk
        if word.startswith("@"):
            if word == before:
                yield from (Candidate(f"@{m.name}", m.description) for m in desk.runtime.registry.members())
            if not self._listing:
                self._listing = True
                self.screen.attempt(self._list_files())
            yield from self._files
            for uri, each in desk.runtime.hub.resources.items():
                yield Candidate(f"@{each.server}:{uri}", each.description or each.name)
            return
        self._listing = False
        match before.removesuffix(word):
            case "/flow ":
                yield from (Candidate(name, flow.description) for name, flow in desk.workspace.flows.items())
            case "/limit ":
                yield from (Candidate(*pair) for pair in RUN_WIDE.items())
            case "/theme ":
                yield from map(Candidate, ("dark", "light", *self.app.available_themes))
            case "/model " if not word:
                yield from (Candidate(*pair) for pair in desk.workspace.settings.models.items())
                yield from (Candidate(offer.model, offer.label) for offer in desk.offers())

    async def _list_files(self) -> None:
        paths = await self.desk.files()
        self._files = [Candidate(f'@"{path}"' if " " in path else f"@{path}") for path in paths]
        self.screen.composer.suggest()

    async def _may_leave(self) -> bool:
        handle = self.desk.handle
        if handle is None or handle.following or handle.status != "running":
            return True
        options = [Option(False, "Stay", "", "n"), Option(True, "Interrupt it and leave", "", "y")]
        about = text_viewer.paragraph("This run is at work. You can come back to it with /runs.")
        return bool(await self.app.push_screen_wait(Choose("Leave this run?", [about], options)))

    async def _open(self, run: str | None, *, resume: bool = False) -> None:
        if run and ((self.desk.handle and self.desk.handle.id == run) or await self._may_leave()):
            await self.desk.attach(run, resume=resume)

    async def do_new(self, _: str) -> None:
        if await self._may_leave():
            await self.desk.leave()

    async def do_runs(self, _: str) -> None:
        from podium.tui.history.screens import RunBrowser

        browser = RunBrowser(self.desk.driver.journal, self.desk.workspace.root)
        await self._open(await self.app.push_screen_wait(browser))

    async def do_model(self, name: str) -> None:
        if name:
            await self.desk.use_model(name, save=self.desk.model is None)
        elif not await onboarding.choose_model(self.app, self.desk):
            return
        self.screen.attempt(self.desk.runtime.warm(self.desk.model))

    async def do_flow(self, text: str) -> None:
        await self.begin(await self.desk.flow(text))

    async def do_resume(self, run: str) -> None:
        if run or self.desk.handle is None:
            await self._open(run or "last", resume=True)
        elif self.desk.run.state.interrupted:
            await self.desk.submit(commands.Resume())
        else:
            raise UsageError(f"This run is {self.desk.run.status}, so there is nothing to resume.")

    async def do_cancel(self, step: str) -> None:
        await self.desk.submit(commands.Cancel(task=step or None))

    async def do_queue(self, text: str) -> None:
        await self.begin(await turn_input.message(self.desk.runtime, text))

    async def do_approve(self, _: str) -> None:
        await self.desk.decide(self.screen.request_seen(), "approve")

    async def do_reject(self, why: str) -> None:
        await self.desk.decide(self.screen.request_seen(), "reject", text=why)

    async def do_answer(self, text: str) -> None:
        await self.desk.decide(self.screen.request_seen(), "answer", text=text)

    async def do_limit(self, text: str) -> None:
        topic, _, number = text.partition(" ")
        try:
            value = float(number.strip().lstrip("$").replace(",", ""))
        except ValueError:
            value = math.nan
        if topic not in RUN_WIDE or not 0 <= value < math.inf:
            raise UsageError(f"Give one of {', '.join(RUN_WIDE)} and a number, as in: /limit cost 2.50")
        await self.desk.set_limit(topic, value)
        self.app.notify(f"The limit is now {value:,.10g} {RUN_WIDE[topic]}.")

    async def do_context(self, _: str) -> None:
        from podium.tui.screens.context import context_page

        self.app.push_screen(context_page(await self.desk.context()))

    async def do_compact(self, _: str) -> None:
        await self.desk.submit(commands.Say(turn=Turn(compact=True)))

    async def do_replay(self, _: str) -> None:
        from podium.tui.history.screens import ReplayScreen

        self.app.push_screen(ReplayScreen(self.desk.driver.journal, self.desk.run.id))

    async def do_waterfall(self, _: str) -> None:
        from podium.tui.history.screens import WaterfallScreen

        self.app.push_screen(WaterfallScreen(self.desk.run.state, self.desk.driver.journal))

    async def do_rewind(self, _: str) -> None:
        from podium.tui.history.screens import RewindScreen

        fork = await self.app.push_screen_wait(RewindScreen(self.desk.driver, self.desk.run))
        await self._open(fork)
        # A fork that waits for a decision goes on when that is made.
        if (state := self.desk.run.state).id == fork and state.interrupted and not state.requests:
            await self.desk.submit(commands.Resume())

    async def do_memory(self, query: str) -> None:
        from podium.tui.screens.memory import MemoryScreen

        self.app.push_screen(MemoryScreen(self.desk, query))

    async def do_servers(self, _: str) -> None:
        from podium.tui.screens.servers import ServersScreen

        self.app.push_screen(ServersScreen(self.desk))

    async def do_problems(self, _: str) -> None:
        workspace = self.desk.workspace
        parts = [text_viewer.fields([("!", str(problem))], "$text-warning") for problem in workspace.problems]
        if workspace.withheld:
            parts.append(text_viewer.title("Left out until you /trust this workspace"))
            parts += [text_viewer.fields([("•", grant)]) for grant in workspace.withheld]
        self.app.push_screen(
            text_viewer.Reader("Problems", parts or [text_viewer.paragraph("Every file loaded.")])
        )

    async def do_trust(self, _: str) -> None:
        if self.desk.workspace.withheld:
            await onboarding.ask_trust(self.app, self.desk)
        else:
            self.app.notify("Nothing in this workspace waits for trust.")

    async def do_save_skill(self, name: str) -> None:
        if self.desk.run.state.turns:
            await self.begin(turn_input.skill_draft(name))

    async def do_save_flow(self, name: str) -> None:
        path = await self.desk.save_flow(name)
        self.screen.board.conversation.note(f"Saved {path}. Run it with /flow {name}")

    async def do_copy(self, _: str) -> None:
        said = (entry.text for entry in reversed(self.desk.run.state.entries) if entry.kind == "assistant")
        if (answer := next(said, None)) is None:
            raise UsageError("There is no answer to copy yet.")
        self.app.copy_to_clipboard(answer)

    async def do_editor(self, _: str) -> None:
        self.screen.action_edit_draft()

    async def do_theme(self, name: str) -> None:
        self.app.use_theme(name or ("light" if self.app.current_theme.dark else "dark"))

    async def do_help(self, _: str) -> None:
        listed = [(f"/{each.name} {each.usage}", each.about) for each in self.screen.commands]
        self.app.show_help(text_viewer.title("Commands"), text_viewer.fields(listed, styles.KEY))

    async def do_quit(self, _: str) -> None:
        await self.app.action_quit()

    def open_task(self, task: str) -> None:
        from podium.tui.screens.transcript import TranscriptScreen

        self.app.push_screen(TranscriptScreen(self.desk.run.state, task, self.desk.driver.journal, self.desk))
