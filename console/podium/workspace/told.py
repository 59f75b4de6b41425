"""Remembers which warnings a person has seen in a workspace, so that each is given once."""

import json
from collections.abc import Sequence
from contextlib import suppress

from podium.core.errors import UsageError
from podium.core.text import digest
from podium.storage.atomic_write import write_text
from podium.storage.paths import Paths
from podium.workspace.problems import Problem


def untold(paths: Paths, topic: str, warnings: Sequence[Problem]) -> list[Problem]:
    """Those of all the current warnings that are new. One that was fixed and comes back is new again."""
    path = paths.data / "told" / f"{digest(str(paths.root))[:32]}-{topic}.json"
    # An edit above a mistake moves its line, and does not make it news.
    current = {digest(f"{each.source}\n{each.message}")[:16]: each for each in warnings}
    told: set[str] = set()
    with suppress(OSError, ValueError, TypeError):
        told = set(json.loads(path.read_bytes()))
    if told != current.keys():
        with suppress(UsageError):
            paths.folder("told")
            write_text(path, json.dumps(sorted(current)), private=True)
    return [each for key, each in current.items() if key not in told]
