"""Opens what a command needs: the workspace, the journal, a session or the console."""

import functools
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar

from podium.cli import interrupts
from podium.cli.output import note, notice
from podium.core.errors import UsageError

if TYPE_CHECKING:
    from podium.client.session import Session
    from podium.core.state import State
    from podium.journal.base import Journal
    from podium.workspace.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")
_WARNINGS = 20


def wait(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    interrupts.unwind()
    return asyncio.run(work)


def blocking(command: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Wrap an async command for Typer, which calls only plain functions."""

    @functools.wraps(command)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return wait(command(*args, **kwargs))

    return call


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
    """Read stdin, up to just past the longest prompt, so that a longer one is refused later."""
    from podium.core.limits import MAX_PROMPT_CHARS
    from podium_servers.shared.text_encoding import decode

    return decode(stdin_bytes(4 * MAX_PROMPT_CHARS + 4)).text.strip()


def root() -> str:
    """The workspace, as the journal names it."""
    return str(Path.cwd().resolve())


def workspace(*, quiet: bool = False) -> "Workspace":
    """Load the workspace and start logging. Unless `quiet`, print its new warnings."""
    from podium.telemetry.log_file import start_logging
    from podium.workspace.workspace import Workspace

    loaded = Workspace.load(Path.cwd())
    start_logging(loaded)
    interrupts.unwind()
    if not quiet:
        _warn(loaded)
    return loaded


def _warn(loaded: "Workspace") -> None:
    """Each warning is printed once. That something waits for trust is worth a line every time."""
    from podium.core.text import counted
    from podium.workspace.problems import Problem
    from podium.workspace.told import untold

    withheld = loaded.withheld
    if untold(loaded.paths, "trust", [Problem("", line) for line in withheld]):
        left_out = "".join(f"\n  {line}" for line in withheld)
        note(f"Left out, as this workspace is not trusted (`podium trust` allows them):{left_out}")
    elif withheld:
        count = counted(len(withheld), "setting")
        note(f"Left out until `podium trust`: {count}, which `podium doctor` lists.")
    problems = untold(loaded.paths, "files", loaded.problems)
    for problem in problems[:_WARNINGS]:
        note(f"Warning: {problem}")
    if (more := len(problems) - _WARNINGS) > 0:
        note(f"There are {more} more warnings; `podium doctor --verbose` lists them all.")


def journal_environment() -> Mapping[str, str]:
    """The variables that locate the journal. The workspace is loaded only if its .env may set one."""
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
    """Open the journal alone. It needs no settings, so it works with a broken podium.toml."""
    from podium.journal.factory import open_journal
    from podium.storage.paths import Paths

    opened = await open_journal(Paths.find(Path.cwd()), journal_environment())
    try:
        yield opened
    finally:
        await opened.close()


@blocking
async def find_run(run: str) -> str:
    """The id that a unique prefix or `last` stands for."""
    async with journal() as opened:
        return await opened.find(root(), run)


@blocking
async def load_run(run: str) -> "State":
    """The state of a stored run, by its id, a unique prefix or `last`."""
    from podium.reports import summary

    async with journal() as opened:
        return await summary.load(opened, await opened.find(root(), run))


@asynccontextmanager
async def session(
    *, quiet: bool = False, runs: bool = True, interactive: bool = False
) -> AsyncIterator["Session"]:
    """Open a session whose notices go to stderr. The last two arguments are `Session.connect`'s."""
    from podium.client.session import Session

    async with await Session.connect(workspace(quiet=quiet), interactive=interactive, runs=runs) as opened:
        opened.subscribe(notice)
        yield opened


def open_console(root: Path | None = None, **options: Any) -> NoReturn:
    """Run the console, and exit with its code."""
    if not has_terminal():
        raise UsageError("The console needs a terminal. In a script or a pipe, use: podium run PROMPT")
    from podium.tui.launch import run_console

    sys.exit(run_console(root=root or Path.cwd(), **options))


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
