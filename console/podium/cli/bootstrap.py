"""Opening what a command needs, and closing it again."""

import getpass
import os
import re
import sys
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from podium.cli import interrupts
from podium.cli.output import note
from podium.core.errors import UsageError

if TYPE_CHECKING:
    from podium.client.session import Session
    from podium.drivers.base import Driver
    from podium.journal.base import Journal
    from podium.runtime.runtime import Runtime
    from podium.workspace.workspace import Workspace

T = TypeVar("T")


def wait(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    interrupts.unwind()
    return asyncio.run(work)


def json_option(name: str, text: str | None, example: str) -> Any:
    if text is None:
        return None
    from podium.core.text import read_json

    try:
        return read_json(text)
    except ValueError as error:
        raise UsageError(f"{name} is not JSON ({error}). Write it like: {name} '{example}'") from error


def stdin_bytes(limit: int) -> bytes:
    return sys.stdin.buffer.read(limit) if sys.stdin else b""


def stdin_text() -> str:
    """Enough of it for the longest prompt, and for a longer one to be refused."""
    from podium.core.limits import MAX_PROMPT_CHARS

    raw = stdin_bytes(4 * MAX_PROMPT_CHARS + 4)
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return raw.decode(encoding, errors="replace").strip()


def user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "user"


def root() -> str:
    """The workspace, as the journal names it."""
    return str(Path.cwd().resolve())


def workspace(*, quiet: bool = False) -> "Workspace":
    """Says what was left out, unless `quiet`."""
    from podium.telemetry.log_file import start_logging
    from podium.workspace.workspace import Workspace

    loaded = Workspace.load(Path.cwd())
    start_logging(loaded)
    interrupts.unwind()
    if not quiet:
        if loaded.withheld:
            left_out = "".join(f"\n  {line}" for line in loaded.withheld)
            note(f"Left out, as this workspace is not trusted (`podium trust` allows them):{left_out}")
        for problem in loaded.problems[:20]:
            note(f"Warning: {problem}")
        if len(loaded.problems) > 20:
            note(f"There are {len(loaded.problems) - 20} more warnings; `podium doctor` lists them all.")
    return loaded


def journal_environment() -> Mapping[str, str]:
    """Only a .env that may move the journal is worth loading the workspace for, to see if it is trusted."""
    dotenv = Path(".env")
    with suppress(OSError):
        if dotenv.is_file():
            with dotenv.open("rb") as file:
                head = file.read(1 << 20).replace(b"\0", b"")
            if re.search(rb"PODIUM_(TEMPORAL|DATABASE_URL|CHROMA_URL|PROJECT)", head):
                return workspace(quiet=True).env
    return os.environ


@asynccontextmanager
async def journal() -> AsyncIterator["Journal"]:
    """Reading runs needs no settings, so a broken podium.toml does not stand in the way."""
    from podium.journal.factory import open_journal
    from podium.storage.paths import Paths

    opened = await open_journal(Paths.find(Path.cwd()), journal_environment())
    try:
        yield opened
    finally:
        await opened.close()


@asynccontextmanager
async def session(*, quiet: bool = False) -> AsyncIterator["Session"]:
    from podium.client.session import Session

    async with await Session.connect(workspace(quiet=quiet)) as opened:
        opened.subscribe(lambda line: note(line) if line else None)
        yield opened


@asynccontextmanager
async def driver(*, quiet: bool = False) -> AsyncIterator["Driver"]:
    from podium.drivers.factory import open_driver

    opened = await open_driver(workspace(quiet=quiet))
    opened.runtime.subscribe(lambda line: note(line) if line else None)
    try:
        yield opened
    finally:
        await opened.close()


@asynccontextmanager
async def runtime(*, quiet: bool = False, interactive: bool = False) -> AsyncIterator["Runtime"]:
    from podium.runtime.runtime import Runtime

    opened = Runtime(workspace(quiet=quiet), interactive=interactive)
    opened.subscribe(lambda line: note(line) if line else None)
    try:
        yield opened
    finally:
        await opened.close()
