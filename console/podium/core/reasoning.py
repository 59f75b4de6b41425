"""How hard a model may be asked to think."""

from podium.core.text import one_line, suggest

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def reasoning_level(text: str) -> str:
    """The level that `text` names, in any letter case. Raises `ValueError` if it names none."""
    level = text.strip().lower().replace("off", "none")
    if level not in LEVELS:
        raise ValueError(
            f"'{one_line(text)}' is not a reasoning level.{suggest(level, LEVELS)} Use {', '.join(LEVELS)}."
        )
    return level
