"""Turns any number of changes into a few frames, leaving most of the time for keys."""

import asyncio
import time
from collections.abc import Callable

from textual.widget import Widget

_REST = 5
"""A frame is followed by at least this many times its cost in rest."""
_BETWEEN_KEYS, _KEY_PAINT = 0.4, 0.012


class Pacer:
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
        """Just after a key is painted another is least likely, so a waiting frame is drawn then."""
        waited = time.monotonic() - self._began
        if self._timer and waited > _BETWEEN_KEYS:
            self.ask(waited + _KEY_PAINT)

    def _frame(self) -> None:
        self._timer, self._began, spent = None, time.monotonic(), time.thread_time()
        self._draw()
        self._cost = min(time.thread_time() - spent, 0.1)
