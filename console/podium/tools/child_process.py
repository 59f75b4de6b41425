"""What a stdio server and an outside agent share: a child with pipes, which leads its own process group."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

import psutil


class ChildProcess(asyncio.SubprocessProtocol):
    """A subclass reads its output."""

    def __init__(self) -> None:
        self.exited = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self.stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def process_exited(self) -> None:
        self.exited.set()

    @property
    def how_it_ended(self) -> str:
        code = self._process.get_returncode() or 0
        return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"

    async def wait(self, seconds: float) -> None:
        """Wait until it exits, or for `seconds` at most."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.exited.wait(), seconds)

    async def descendants(self) -> list[psutil.Process]:
        """All that run below it. Some leave its process group, as browsers and agents' commands do."""
        with suppress(psutil.Error):
            if not self.exited.is_set():
                process = psutil.Process(self._process.get_pid())
                return await asyncio.to_thread(process.children, recursive=True)
        return []

    def signal_group(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self._process.get_pid(), number)


def signal_each(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
