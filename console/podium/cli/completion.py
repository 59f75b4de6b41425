"""What the shell offers when Tab is pressed."""

import re

from podium.cli import bootstrap
from podium.core.errors import PodiumError
from podium.core.text import one_line

_NEWEST = 50
# The shell's own script evaluates a description, and a title is outside text.
_UNSAFE = re.compile(r"[^\w .,/@-]")


def runs(incomplete: str) -> list[tuple[str, str]]:
    """This workspace's newest runs, each with its status and title."""

    async def read() -> list[tuple[str, str]]:
        async with bootstrap.journal() as journal:
            found = await journal.runs(bootstrap.root(), limit=_NEWEST)
        named = [(run.id, one_line(_UNSAFE.sub(" ", f"{run.status} - {run.title}"), 60)) for run in found]
        return [("last", "the newest run"), *named] if named else []

    try:
        return [each for each in bootstrap.wait(read()) if each[0].startswith(incomplete)]
    except (PodiumError, OSError):
        # An error would be printed in the middle of the line being typed. The command reports it later.
        return []
