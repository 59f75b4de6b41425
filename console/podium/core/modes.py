"""A run's mode, which sets what happens to a call that no rule matches."""

from typing import Literal

from podium.core.text import suggest

Mode = Literal["ask", "edit", "plan"]
MODES: dict[Mode, str] = {
    "ask": "changes and commands ask first",
    "edit": "file changes and sandboxed commands run unasked",
    "plan": "nothing is changed",
}


def mode_named(name: object) -> Mode:
    """Raises ValueError, with a message for the user, if there is no such mode."""
    for mode in MODES:
        if mode == str(name).strip().lower():
            return mode
    raise ValueError(f"There is no mode '{name}'.{suggest(str(name), MODES)} Use ask, edit or plan.")
