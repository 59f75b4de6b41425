"""Checks `[console.keys]`, since Textual silently accepts any name and any key."""

import re
from collections.abc import Mapping

from textual.keys import Keys, key_to_character

from podium.core.text import suggest

_NAMES = """
    add-memory approve back cancel-step compare copy copy-or-quit critical-path down earlier-turn
    edit-memory editor filter-runs fold forget graph-view help help-anywhere interrupt last-approval
    last-error last-model-call last-turn later-turn message-agent model-call newline next-approval
    next-batch
    next-error next-mode next-model-call next-request next-turn open palette queue quit reassign redo reject
    replay-back replay-end replay-faster replay-go replay-leap replay-leap-back replay-on replay-play
    replay-run replay-slower replay-start restart-server resume retry-step review runs schemas search-runs
    send sign-in step-context to-reply up waterfall zoom zoom-anywhere
    select-request stats-period changes panes unfold-all
"""
NAMES = frozenset(_NAMES.split())
"""The id of every binding. They are listed here because most screens are imported only when opened."""
_MODIFIERS = re.compile(r"^((ctrl|alt|shift|meta|super|hyper)\+)+")
_NAMED = {"plus", "minus", "slash", *(key.value.rpartition("+")[2] for key in Keys)}


def usable(keys: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The remappings that can work, and what is wrong with the others."""
    kept, problems = {}, []
    for name, value in keys.items():
        pressed = [key.strip() for key in value.split(",")]
        if name not in NAMES:
            problems.append(f"[console.keys] has no name '{name}'.{suggest(name, NAMES)}")
        elif not all(map(_is_key, pressed)):
            problems.append(
                f"[console.keys] {name}: '{value}' is not a key, so the usual one stays. "
                "Write it like ctrl+n, f5 or x."
            )
        else:
            kept[name] = ",".join(pressed)
    return kept, problems


def _is_key(key: str) -> bool:
    base = _MODIFIERS.sub("", key)
    return len(base) == 1 or base in _NAMED or bool(base and key_to_character(base))
