"""Progress as lines of text."""

import time
from collections.abc import Callable

Say = Callable[[str], None]
CELLS = 12
REPEAT_SECONDS = 30


class Bar:
    """Reports a line at each whole percent, or after `REPEAT_SECONDS` to show that slow work is alive."""

    def __init__(self, label: str, total: int, say: Say) -> None:
        self._label, self._total, self._say = label, max(total, 1), say
        self._done, self._percent, self._said_at = 0, -1, 0.0

    def advance(self, size: int) -> None:
        self._done += size
        percent = max(0, min(100, self._done * 100 // self._total))
        if percent == self._percent and time.monotonic() - self._said_at < REPEAT_SECONDS:
            return
        self._percent, self._said_at = percent, time.monotonic()
        cells = ("█" * (percent * CELLS // 100)).ljust(CELLS, "░")
        total = f"{self._total / 1e9:.1f} GB" if self._total >= 1e9 else f"{self._total / 1e6:.0f} MB"
        self._say(f"{self._label} {cells} {percent}% of {total}")
