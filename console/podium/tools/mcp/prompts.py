"""The arguments of an MCP prompt, as typed after its slash command."""

import shlex

from podium.core.errors import UsageError
from podium.core.text import suggest
from podium.tools.mcp.types import PromptInfo


def typed_arguments(prompt: PromptInfo, text: str) -> dict[str, str]:
    """`name=value` pairs, or values in order. A prompt's only argument takes the whole text."""
    names = [argument.name for argument in prompt.arguments]
    if len(names) == 1 and not text.startswith(f"{names[0]}="):
        return {names[0]: text} if text else {}
    usage = " ".join([f"Write it as: /{prompt.name}", *(f"{name}=…" for name in names)])
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"A quote is not closed. {usage}") from error
    named = {
        key: value for key, sign, value in (word.partition("=") for word in words) if sign and key in names
    }
    rest = [word for word in words if "=" not in word or word.partition("=")[0] not in names]
    free = [name for name in names if name not in named]
    if len(rest) > len(free):
        extra = rest[len(free)]
        raise UsageError(
            f"'{extra}' is one argument too many.{suggest(extra.partition('=')[0], names)} {usage}"
        )
    return named | dict(zip(free, rest, strict=False))
