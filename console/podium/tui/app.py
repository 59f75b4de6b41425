"""The live console."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual import events

from podium.core.errors import PodiumError
from podium.tui.base import BaseApp
from podium.tui.screens.main import LiveScreen

if TYPE_CHECKING:
    from podium.client.conversation import Desk


@dataclass(frozen=True)
class Launch:
    """What the command line asked for."""

    root: Path
    prompt: str | None = None
    run: str | None = None
    model: str | None = None
    flow: tuple[str, Any] | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    assume_yes: bool = False
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)


class ConsoleApp(BaseApp):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.launch = launch
        self.desk: Desk | None = None
        """None until the workspace is open."""
        self.problem: PodiumError | None = None
        self.key_time = 0.0
        """When the latest key or click was made, which may be well before it is handled."""
        self.now = time.time
        self.live: LiveScreen
        self._typed_ahead: list[events.Key | events.Paste] | None = []
        """Input that came before the composer had the focus. None once it has."""

    def get_default_screen(self) -> LiveScreen:
        self.live = LiveScreen()
        return self.live

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.key_time = event.time
            if self._typed_ahead is not None:
                self._typed_ahead.append(event)
                return
            self.live.pacer.after_key()
        await super().on_event(event)

    async def take_typed_ahead(self) -> None:
        held, self._typed_ahead = self._typed_ahead or [], None
        # Until the console took it over, the terminal turned Enter into ctrl+j. Several are a paste.
        breaks = [each for each in held if isinstance(each, events.Key) and each.key == "ctrl+j"]
        if breaks and breaks == held[-1:]:
            held[-1] = events.Key("enter", "\r")
        for event in held:
            await super().on_event(event)

    def fail(self, problem: PodiumError) -> None:
        self.problem = problem
        self.exit(problem.exit_code)

    async def close(self) -> None:
        """Let go of the run, resumably, and stop every server."""
        if self.desk:
            await self.desk.close()
