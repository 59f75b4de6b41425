"""Commands that must feel instant. They do without the argument parser, whose import doubles their time."""

import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from podium.cli import bootstrap, output
from podium.core.errors import UsageError
from podium.core.text import clean

NEWEST = 100


def console(root: Path | None = None, **options: Any) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("The console needs a terminal. In a script or a pipe, use: podium run PROMPT")
    from podium.tui.launch import run_console

    return run_console(root=root or Path.cwd(), **options)


async def list_runs(search: str = "", limit: int = NEWEST, *, as_json: bool) -> None:
    async with bootstrap.journal() as journal:
        found = await journal.runs(bootstrap.root(), search=clean(search), limit=limit and limit + 1)
    items = [asdict(info) for info in found[: limit or None]]
    for item in () if as_json else items:
        item["started"] = time.strftime("%Y-%m-%d %H:%M", time.localtime(item["started"]))
        item["cost"] = None if item["cost"] is None else f"${item['cost']:.4f}"
    empty = "No run mentions that." if search else "No runs yet. Start one with: podium run PROMPT"
    output.listing(
        items, ("id", "status", "started", "tokens", "cost", "title"), as_json=as_json, empty=empty
    )
    if len(found) > len(items):
        output.note(f"These are the newest {limit}. Add --limit 0 for all.")
