"""How hard a model may be asked to think, and what it thought."""

from podium.core.messages import Message
from podium.core.text import one_line, suggest

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_WHOLE = ("reasoning_content", "reasoning", "inline_reasoning")
_IN_BLOCKS = ("items", "thinking_blocks", "reasoning_details", "reasoning_items")


def reasoning_level(text: str) -> str:
    """The level that `text` names, in any letter case. Raises `ValueError` if it names none."""
    level = text.strip().lower().replace("off", "none")
    if level not in LEVELS:
        raise ValueError(
            f"'{one_line(text)}' is not a reasoning level.{suggest(level, LEVELS)} Use {', '.join(LEVELS)}."
        )
    return level


def reasoning_text(message: Message) -> str:
    """The readable reasoning among what a provider wants back with its reply. Many send none."""
    kept, found = message.provider, []
    for block in (each for key in _IN_BLOCKS for each in kept.get(key) or () if isinstance(each, dict)):
        if block.get("thought") or block.get("type") == "reasoning.text":
            found.append(block.get("text"))
        parts = summary if isinstance(summary := block.get("summary"), list) else [summary]
        found += [block.get("thinking"), *(p.get("text") if isinstance(p, dict) else p for p in parts)]
    whole = next(filter(None, map(kept.get, _WHOLE)), None)
    return "".join(each for each in ([whole] if whole else found) if isinstance(each, str))
