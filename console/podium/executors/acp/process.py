"""An outside agent's process: starting it, suspending it, and ending it with all that it started."""

import asyncio
import signal
from contextlib import ExitStack

import psutil

from podium.executors.acp.launch import Launch, Unusable
from podium.executors.acp.pipes import Pipes
from podium.journal.waiting import uninterrupted
from podium.tools.child_process import signal_each
from podium.tools.mcp.watchdog import keeping
from podium_servers.shared.process_ledger import Ledger, kill_group


class AgentProcess:
    """It leads a process group of its own, and ends when Podium does, however that happens."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.pipes = launch, Pipes()
        self._cleanup = ExitStack()
        self._pid = 0
        self._suspended: list[psutil.Process] = []

    @property
    def alive(self) -> bool:
        return bool(self._pid) and not (self.pipes.lost or self.pipes.exited.is_set())

    async def start(self, run: str) -> None:
        """Call `stop` afterwards, even if this fails."""
        try:
            await uninterrupted(self._spawn(run))
        except (OSError, ValueError) as error:
            agent = self.launch.agent
            raise Unusable(f"{agent.name} cannot be started ({error}). Correct {agent.source}.") from error

    async def _spawn(self, run: str) -> None:
        launch, cleanup, command = self.launch, self._cleanup, list(self.launch.command)
        if launch.enclosure:
            command = await asyncio.to_thread(cleanup.enter_context, launch.enclosure.wrap(command, run))
        transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self.pipes, *command, cwd=launch.root, env=launch.env, start_new_session=True
        )
        self._pid, ledger = transport.get_pid(), Ledger(launch.ledger)
        cleanup.callback(transport.close)
        cleanup.callback(ledger.remove, self._pid)
        self._let_go = cleanup.enter_context(keeping(transport))
        ledger.add(self._pid, f"the agent {launch.agent.name}")

    async def suspend(self) -> None:
        """Keep it from changing files or spending while no segment watches it."""
        if self.alive:
            self._signal(signal.SIGSTOP)
            self._suspended = await uninterrupted(self.pipes.descendants())
            signal_each(self._suspended, signal.SIGSTOP)

    def resume(self) -> None:
        signal_each(self._suspended, signal.SIGCONT)
        self._suspended = []
        self._signal(signal.SIGCONT)

    async def stop(self, grace: float = 0.0) -> None:
        """Kill it. It first has `grace` seconds to save its conversation and exit by itself."""
        await uninterrupted(self._stop(grace))

    async def _stop(self, grace: float) -> None:
        with self._cleanup:
            if not self._pid:
                return
            descendants = {*self._suspended, *await self.pipes.descendants()}
            if grace and self.alive:
                self._let_go()
                self.pipes.stdin.close()
                self._signal(signal.SIGCONT)
                await self.pipes.wait(grace)
            signal_each(descendants, signal.SIGKILL)
            await asyncio.to_thread(kill_group, self._pid)
            await self.pipes.wait(1.0)
            self._pid = 0

    def _signal(self, number: int) -> None:
        if self.alive:
            self.pipes.signal_group(number)
