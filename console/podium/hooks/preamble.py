"""The shell lines that SessionStart hooks write to CLAUDE_ENV_FILE, which run before each command."""

import re

from podium.core.state import State
from podium.workspace.environment import key_like

_ASSIGNMENT = re.compile(
    r"""\b(\w++)=(?:\$'(?:\\.|[^'\\])*+'|'[^']*+'|"(?:\\.|[^"\\])*+"|\\.|[^\s;&|()`'"\\])++(?=[\s;&|]|\Z)""",
    re.DOTALL,
)
"""A name with one word of shell as its value. A value that a command computes is not in the text."""


def without_keys(script: str) -> tuple[str, list[str]]:
    """The script with its keys left empty, and their names. Neither a command nor the journal gets a key."""
    names = [found[1] for found in _ASSIGNMENT.finditer(script) if key_like(found[1])]
    kept = _ASSIGNMENT.sub(lambda found: f"{found[1]}=" if found[1] in names else found[0], script)
    return kept, list(dict.fromkeys(names))


def preamble(state: State) -> str:
    """What each hook wrote when it last ran."""
    starts = (each for key, group in state.hooks.items() if key.startswith("SessionStart") for each in group)
    return "\n".join({each.hook: each.preamble for each in starts if each.preamble}.values())
