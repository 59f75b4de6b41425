"""What the full-size screens have in common."""

from collections.abc import Awaitable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.screen import Screen

from podium.core.errors import PodiumError


class Sheet(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", "Back")]

    def attempt(self, work: Awaitable[object]) -> None:
        """The work goes on if the screen is closed, and a failure is still told."""
        app = self.app

        async def guarded() -> None:
            try:
                await work
            except PodiumError as error:
                app.notify(str(error), severity="error")

        app.run_worker(guarded())
