"""Shows the run's state in the terminal's title, and sends a desktop notification when it is out of focus."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from podium.core.text import inert, one_line

if TYPE_CHECKING:
    from textual.app import App

    from podium.core.state import State

SAVE_TITLE, RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"
_ENDS = ("completed", "failed", "interrupted")


def _plain(text: str) -> str:
    """Text that cannot end an escape sequence, or add a field to it."""
    return "".join(c for c in one_line(inert(text), 120) if c.isprintable()).replace(";", ",")


def desktop_notification(text: str, env: Mapping[str, str]) -> str:
    """The escape sequence that has this terminal show a notification."""
    term, body = env.get("TERM", ""), _plain(text)
    if "KITTY_WINDOW_ID" in env or term == "xterm-kitty":
        sequence = f"\x1b]99;;Podium: {body}\x1b\\"
    elif "VTE_VERSION" in env or term.startswith(("rxvt", "foot")):
        sequence = f"\x1b]777;notify;Podium;{body}\x07"
    else:
        sequence = f"\x1b]9;Podium: {body}\x07"
    # tmux passes it on to the outer terminal if `allow-passthrough` is set.
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\" if "TMUX" in env else sequence


def stalled(state: State) -> list[str]:
    """The steps that have stopped making progress."""
    return [task.step for name in state.awake if (task := state.tasks[name]).idle]


class Attention:
    def __init__(self, app: App[int]) -> None:
        self._app = app
        self._title, self._over = "", False
        self._seen: tuple[str, object] = ("", None)

    def show(self, state: State | None, status: str, folder: str) -> None:
        if self._over:
            return
        word, news = self._describe(state, status) if state else ("", None)
        about = state.title if state else folder
        if (title := _plain(" · ".join(filter(None, (word, about, "Podium"))))) != self._title:
            self._write(f"{'' if self._title else SAVE_TITLE}\x1b]2;{title}\x07")
            self._title = title
        run = state.id if state else ""
        if news and self._seen[0] == run and self._seen[1] != news and not self._app.app_focus:
            self._write(desktop_notification(f"{word}: {about}", os.environ))
        self._seen = (run, news)

    def restore(self) -> None:
        if self._title and not self._over:
            self._write(RESTORE_TITLE)
        self._over = True

    def _describe(self, state: State, status: str) -> tuple[str, object]:
        """A word for the run's state, and what tells one piece of news from the next, if it is news."""
        if status in _ENDS:
            return status, (status, len(state.turns))
        if state.requests:
            return "waiting", next(reversed(state.requests.values())).seq
        return ("stalled", steps) if (steps := stalled(state)) else (status, None)

    def _write(self, sequence: str) -> None:
        if driver := self._app._driver:
            driver.write(sequence)
