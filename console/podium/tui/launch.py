"""Runs the live console in this terminal, and leaves nothing running behind it."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podium.core.errors import PodiumError
from podium.core.text import inert

if TYPE_CHECKING:
    from podium.core.modes import Mode
    from podium.tui.app import ConsoleApp
    from podium.tui.base import BaseApp

_LAST_RESORT_SECONDS = 20.0
"""After a signal, the process ends by then even if a frozen terminal blocks the event loop."""


def run_console(
    *,
    root: Path,
    prompt: str | None = None,
    run: str | None = None,
    model: str | None = None,
    flow: tuple[str, Any] | None = None,
    limits: Mapping[str, float] = {},
    assume_yes: bool = False,
    resume: bool = True,
    reasoning: str | None = None,
    mode: "Mode | None" = None,
    worktree: bool = False,
) -> int:
    if os.environ.get("TERM_PROGRAM") == "iTerm.app" or os.environ.get("LC_TERMINAL") == "iTerm2":
        # With that keyboard protocol on, iTerm2 loses text typed through an input method.
        os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
    # A busy loop would starve the thread that reads keys.
    sys.setswitchinterval(0.001)
    # A key that follows a frame waits one or two ticks of this clock, which stops when nothing changes.
    os.environ.setdefault("TEXTUAL_FPS", "120")
    from podium.tui.app import ConsoleApp
    from podium.tui.state import Launch

    app = ConsoleApp(
        Launch(
            root,
            prompt,
            run,
            model,
            flow,
            limits,
            assume_yes,
            resume=resume,
            reasoning=reasoning,
            mode=mode,
            worktree=worktree,
        )
    )

    async def close() -> None:
        try:
            await app.close()
        except PodiumError as error:
            app.problem = app.problem or error

    signalled = asyncio.run(drive(app, close))
    # After SIGHUP there is no terminal to write to.
    with contextlib.suppress(OSError):
        for line in exit_message(app):
            print(inert(line), file=sys.stderr)
    return app.problem.exit_code if app.problem else 1 if signalled else app.return_code or 0


async def drive(app: "BaseApp", close: Callable[[], Awaitable[None]]) -> bool:
    """Run the app until it exits or a signal comes, and then `close`. Returns whether a signal came."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()

    def stop(*_: object) -> None:
        last_resort = threading.Timer(_LAST_RESORT_SECONDS, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()
        if not loop.is_closed():
            loop.call_soon_threadsafe(signalled.set)

    for name in ("SIGTERM", "SIGHUP", "SIGINT") if os.name == "posix" else ():
        # The first wakes the loop if another thread gets the signal. The second runs if the loop is blocked.
        loop.add_signal_handler(getattr(signal, name), signalled.set)
        signal.signal(getattr(signal, name), stop)
    showing = asyncio.create_task(app.run_async())
    stopping = asyncio.create_task(signalled.wait())
    try:
        await asyncio.wait((showing, stopping), return_when=asyncio.FIRST_COMPLETED)
        app.exit()
    finally:
        # Close the run first: restoring a terminal that has gone can fail or hang.
        await close()
    stopping.cancel()
    with contextlib.suppress(TimeoutError, OSError):
        await asyncio.wait_for(showing, 3)
    return signalled.is_set()


def exit_message(app: "ConsoleApp") -> list[str]:
    lines = [f"podium: {app.problem}"] if app.problem else []
    drafts = (
        [*(sent.text for sent in app.main.outbox.unsent), app.main.composer.text]
        if hasattr(app, "main")
        else []
    )
    lines += [f"Not sent: {text}" for text in drafts if text.strip() and not text.startswith("/")]
    if run := app.state.conversation and app.state.conversation.current:
        ended = {"completed": "completed", "failed": "failed", "cancelled": "was cancelled"}.get(run.status)
        lines.append(f"Run {run.id} {ended or f'is {run.status}'}.")
        verb = "Add to it" if ended else "Resume it"
        # A run is carried on only in its own workspace, and the demo's is not the shell's folder.
        root = app.state.launch.root
        go = "" if str(root) == _shell_folder() else f"cd {shlex.quote(str(root))} && "
        onward = f"  {verb}:  {go}{_program()} resume {run.id} --console"
        if run.state.detached and run.status in ("running", "waiting"):
            onward = f"  It goes on in the background. Come back to it:  {_program()} attach {run.id}"
        lines += [onward, f"  Replay it:  {_program()} replay {run.id}"]
        if run.state.unapplied:
            lines.append(f"  Read its work, then apply or discard it:  {go}{_program()} diff {run.id}")
    return lines


def _program() -> str:
    """The command to show. It is a full path if `podium` is not on the PATH, as under `make run`."""
    started = Path(sys.argv[0])
    unlisted = started.name == "podium" and started.is_absolute() and not shutil.which("podium")
    return shlex.quote(str(started)) if unlisted else "podium"


def _shell_folder() -> str:
    """The current folder, or "" if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""
