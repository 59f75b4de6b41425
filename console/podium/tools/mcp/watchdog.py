"""A shell that ends a stdio server and all below it when Podium dies, however that happens.

A parent-death signal would reach only the launcher (npx, uvx) and not the server under it, and exists only on
Linux. The watchdog shares Podium's ends of the server's pipes, so the server does not exit, and orphan those
that left its process group, before they have been listed.
"""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

_LIST = "import psutil, sys; print(*(p.pid for p in psutil.Process(int(sys.argv[1])).children(True)))"
# Its stdout is the server's stdin. A line tells it to let go of that; end of file means that Podium is dead.
_SCRIPT = """
read _ && { exec >/dev/null; read _; }
below=$("$2" -c "$3" "$1")
exec >/dev/null
kill -s TERM -- "-$1" $below
sleep 1
kill -s KILL -- "-$1" $below
"""


@contextlib.contextmanager
def keeping(process: asyncio.SubprocessTransport) -> Iterator[Callable[[], None]]:
    """Yield a function to call before closing the server's input, which the watchdog holds open."""
    pipes = (process.get_pipe_transport(number) for number in range(3))
    ends = [pipe.get_extra_info("pipe") if pipe and not pipe.is_closing() else None for pipe in pipes]
    with subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "podium-keeper", str(process.get_pid()), sys.executable, _LIST],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=ends[0] or subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[end.fileno() for end in ends[1:] if end],
        env={"PATH": os.defpath, "PYTHONPATH": str(Path(psutil.__file__).parents[1])},
        cwd="/",
        start_new_session=True,
    ) as watchdog:

        def let_go() -> None:
            assert watchdog.stdin
            with contextlib.suppress(OSError):
                watchdog.stdin.write(b"\n")

        try:
            yield let_go
        finally:
            watchdog.kill()
