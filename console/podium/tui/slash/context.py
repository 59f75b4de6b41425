"""What a slash command works with, and the table of their handlers."""

from collections.abc import Awaitable, Callable

from podium.client.conversation import Conversation, TurnInput
from podium.core.errors import UsageError
from podium.tui.base import BaseApp
from podium.tui.screens import leaving, onboarding
from podium.tui.screens.main import MainScreen


class Context:
    def __init__(self, app: BaseApp, screen: MainScreen, conversation: Conversation) -> None:
        self.app, self.screen, self.conversation = app, screen, conversation
        self.session = conversation.session

    async def parse(self, text: str) -> TurnInput:
        run = self.conversation.current
        return await self.session.parse(text, run=run.state if run else None, console=True)

    async def begin(self, turn: TurnInput, *, steer: bool = False) -> None:
        lacks_model = self.session.lacks_model(turn.turn, self.conversation.model)
        if lacks_model and not await onboarding.choose_model(self.app, self.conversation):
            raise UsageError("Not sent: it needs a model. Pick one with /model.")
        await self.conversation.send(turn, steer=steer)
        self.screen.panes.conversation.action_last()

    async def may_leave(self) -> bool:
        return await leaving.may_leave(self.app, self.conversation)

    async def open_run(self, run: str | None, *, resume: bool = False) -> None:
        if run and (
            (self.conversation.current and self.conversation.current.id == run) or await self.may_leave()
        ):
            await self.conversation.attach(run, resume=resume)


Handler = Callable[[Context, str], Awaitable[None]]


class Handlers(dict[str, Handler]):
    def handles(self, name: str) -> Callable[[Handler], Handler]:
        """Register the handler of a command in `COMMANDS`. It is given the text after the name."""
        return lambda handler: self.setdefault(name, handler)
