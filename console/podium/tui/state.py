"""What the live console's app, main screen and command handlers share."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from podium.client.conversation import Conversation
    from podium.core.modes import Mode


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
    reasoning: str | None = None
    resume: bool = True
    """Whether `run` is resumed if it was interrupted."""
    mode: Mode | None = None
    worktree: bool = False


@dataclass
class ConsoleState:
    launch: Launch
    conversation: Conversation | None = None
    """None until the workspace is open."""
    key_time: float = 0.0
    """When the latest key was pressed, which may be well before it is handled."""
    now: Callable[[], float] = time.time
