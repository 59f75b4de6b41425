"""What the full-size screens have in common."""

from collections.abc import Awaitable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.screen import Screen

from podium.core.errors import PodiumError


def attempt(owner: DOMNode, work: Awaitable[object]) -> None:
    """Run `work` in a worker of `owner`, and show a `PodiumError` as a toast."""
    app = owner.app

    async def guarded() -> None:
        try:
            await work
        except PodiumError as error:
            app.notify(str(error), severity="error")

    owner.run_worker(guarded())


class BaseScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", "Back")]

    def attempt(self, work: Awaitable[object]) -> None:
        """Run `work` in the background. It goes on if the screen is closed."""
        attempt(self.app, work)
