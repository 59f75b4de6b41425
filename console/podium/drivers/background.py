"""Starts the processes that outlive a terminal: they drive a detached run or batch, or notify.

A process writes a line when it has loaded, reads its job as a line of JSON, and writes another line when it
has taken the job. An empty line means success; any other is an error's text, as JSON. Keys reach it through
its environment alone. `podium.cli.background` is the other end.
"""

import asyncio
import json
import os
import subprocess
import sys
from typing import Any, Literal, Self

from podium.core.errors import PodiumError
from podium.workspace.workspace import Workspace


class BackgroundProcess:
    """A process that has loaded and awaits its job. It exits if it is dropped without one."""

    def __init__(self, process: "subprocess.Popen[bytes]", root: str) -> None:
        self._process, self._root = process, root

    @classmethod
    async def start(cls, role: Literal["run", "batch", "notify"], root: str, here: Workspace) -> Self:
        """Start it in the workspace `root`, with the variables and the home that `here` was loaded with."""
        env = dict(here.process_env)
        if env.get("PODIUM_HOME"):
            env["PODIUM_HOME"] = str(here.paths.data)
        if not os.path.isdir(root):
            raise PodiumError(f"The workspace {root} is gone. Put it back, then resume the run there.")
        process = subprocess.Popen(
            # Without -P, a module in the workspace could be imported in place of Podium's own.
            [sys.executable, "-P", "-m", "podium.cli.background", role],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=root,
            env=env,
            start_new_session=True,
            bufsize=0,
        )
        started = cls(process, root)
        await started._exchange(b"")
        return started

    async def take(self, **job: Any) -> None:
        """Give it its job, and wait until it holds the lock for that."""
        await self._exchange(json.dumps(job).encode() + b"\n")
        self._hang_up()

    async def _exchange(self, line: bytes) -> None:
        try:
            reply = await asyncio.to_thread(self._talk, line)
            if reply != b"\n":
                cause = json.loads(reply) if reply else "It ended at once. Run `podium doctor` there."
                raise PodiumError(f"Cannot start a background process in {self._root}. {cause}")
        except BaseException:
            self._hang_up()
            raise

    def _talk(self, line: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(line)
            # It forks at once, so that it is nobody's child and leaves no zombie.
            self._process.wait()
            return self._process.stdout.readline()
        except (BrokenPipeError, ValueError):
            return b""

    def _hang_up(self) -> None:
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            pipe.close()
