"""Merges many changes into a few frames, so that drawing does not delay typing."""

import asyncio
import time
from collections.abc import Callable

from textual.widget import Widget

_REST = 5
"""The pause after a frame is at least this many times the frame's cost."""
_BETWEEN_KEYS, _KEY_PAINT = 0.4, 0.012


class FrameLimiter:
    def __init__(self, widget: Widget, draw: Callable[[], None]) -> None:
        self._widget, self._draw = widget, draw
        self._timer: asyncio.TimerHandle | None = None
        self._began = self._cost = self._due = 0.0

    def ask(self, seconds: float) -> None:
        """Draw this long after the last frame, unless a frame is due sooner."""
        due = self._began + max(seconds, _REST * self._cost)
        if self._timer and due >= self._due:
            return
        if self._timer:
            self._timer.cancel()
        # Not Widget.set_timer, which drops a timer whose time has passed before it starts.
        wait, self._due = max(due - time.monotonic(), 0), due
        self._timer = asyncio.get_running_loop().call_later(wait, self._widget.call_later, self._frame)

    def after_key(self) -> None:
        """Draw a waiting frame just after a key is painted, when the next key is least likely."""
        waited = time.monotonic() - self._began
        if self._timer and waited > _BETWEEN_KEYS:
            self.ask(waited + _KEY_PAINT)

    def _frame(self) -> None:
        self._timer, self._began, spent = None, time.monotonic(), time.thread_time()
        self._draw()
        self._cost = min(time.thread_time() - spent, 0.1)
