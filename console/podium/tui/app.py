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
from podium.tui.live import LiveScreen

if TYPE_CHECKING:
    from podium.drivers.desk import Desk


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

    def get_default_screen(self) -> LiveScreen:
        self.live = LiveScreen()
        return self.live

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.key_time = event.time
            self.live.pacer.after_key()
        await super().on_event(event)

    def fail(self, problem: PodiumError) -> None:
        self.problem = problem
        self.exit(problem.exit_code)

    async def close(self) -> None:
        """Let go of the run, resumably, and stop every server."""
        if self.desk:
            await self.desk.close()
