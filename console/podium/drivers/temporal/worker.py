"""A worker: it serves chosen agents with its own keys, MCP servers and files, until it is drained."""

import asyncio
import os
import socket
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from temporalio import worker as sdk

from podium.core.calls import digest
from podium.core.errors import PodiumError, UsageError
from podium.core.file_affinity import SHARED
from podium.core.text import clean, counted, one_line
from podium.drivers import notifier
from podium.drivers.temporal.activities import Activities
from podium.drivers.temporal.connections import Connections
from podium.drivers.temporal.workflow import RunWorkflow
from podium.executors.table import Executors
from podium.journal.postgres.workers import WorkerCard
from podium.journal.segment import WorkerInfo
from podium.runtime.runtime import Runtime
from podium_servers.shared.process_ledger import reap

_BEAT_SECONDS = 2.0


@dataclass(frozen=True)
class WorkerOptions:
    agents: Sequence[str] = ()
    capabilities: Sequence[str] = ()
    """With `agents` empty too, it serves every agent."""
    slots: int = 8
    shared: bool = False
    site: str | None = None
    name: str | None = None
    heartbeat: float = 20.0
    drain: float = 60.0


class Worker:
    def __init__(self, connections: Connections, runtime: Runtime, options: WorkerOptions) -> None:
        self._connections, self._runtime, self._options = connections, runtime, options
        host = socket.gethostname()
        site = SHARED if options.shared else options.site or f"{host}:{runtime.workspace.root}"
        name = options.name or f"{host}-{os.getpid()}"
        self.identity = WorkerInfo(one_line(clean(name), 80), one_line(clean(site), 400), self._chosen())
        self._executors = Executors(runtime)
        self.activities = Activities(
            connections, self._executors, self.identity, options.slots, options.heartbeat
        )
        self._leave = asyncio.Event()
        self._jobs: set[asyncio.Task[None]] = set()
        self._fault: BaseException | None = None
        self._queue, self._retire = "", asyncio.Event()

    def _chosen(self) -> set[str] | None:
        registry, chosen = self._runtime.registry, set[str]()
        for word in (*self._options.agents, *self._options.capabilities):
            chosen.update(member.name for member in registry.candidates(word))
            if not registry.candidates(word):
                raise UsageError(registry.unknown(word))
        for word in (word.casefold() for word in self._options.capabilities):
            chosen.update(m.name for m in registry.members() if word in map(str.casefold, m.capabilities))
        return chosen or None

    def _offer(self) -> tuple[list[str], list[str], list[str]]:
        members, chosen = self._runtime.registry.members(), self.identity.agents
        served = [member for member in members if chosen is None or member.name in chosen]
        # A word that is some agent's name means that agent, and no other's capability.
        capabilities = {word for member in served for word in member.capabilities} - {m.name for m in members}
        servers = (each.name for each in self._runtime.mcp.statuses() if each.state != "disabled")
        return sorted(member.name for member in served), sorted(capabilities), sorted(servers)

    @property
    def card(self) -> WorkerCard:
        identity, options = self.identity, self._options
        agents, capabilities, servers = self._offer()
        queue = f"{self._connections.queue}/{digest(agents, capabilities, servers)[:12]}"
        return WorkerCard(
            name=identity.name,
            site=identity.site,
            agents=agents,
            capabilities=capabilities,
            servers=servers,
            queue=queue,
            site_queue=f"{queue}/{digest(identity.site)[:12]}",
            slots=options.slots,
            heartbeat=options.heartbeat,
            load=self.activities.load,
            draining=identity.draining,
            notifies=notifier.configured(self._runtime.workspace),
        )

    def drain(self) -> None:
        """Take no more work. Each segment ends at its next safe point, and another worker carries on."""
        self.identity.draining = True
        self._leave.set()
        self._retire.set()

    async def run(self) -> None:
        runtime, connections = self._runtime, self._connections
        for line in await asyncio.to_thread(reap, runtime.workspace.paths.folder("children")):
            runtime.tell(line)
        await self._warm()
        background: list[asyncio.Task[None]] = []
        try:
            await self._register()
            self.activities.cards = await connections.worker_table.workers()
            self._spawn(_poll(self._workflow_worker(), self._leave))
            background += map(self._spawn, (self._heartbeat_loop(), self._sweep(), self._share_memory()))
            background.append(self._spawn(self._notify()))
            runtime.tell(
                f"Worker {self.identity.name} serves the project '{connections.worker_table.project}' with "
                f"{counted(self._options.slots, 'slot')}. Files: {self.identity.site}. "
                f"Agents: {', '.join(self.card.agents)}."
            )
            await self._leave.wait()
        finally:
            self.drain()
            with suppress(PodiumError):
                await self._register()
            seconds = self._options.drain
            while polling := self._jobs.difference(background):
                if (await asyncio.wait(polling, timeout=seconds))[1]:
                    self.activities.stop()
                seconds = _BEAT_SECONDS
            for each in background:
                each.cancel()
            await asyncio.gather(*background, return_exceptions=True)
            with suppress(PodiumError):
                await connections.worker_table.withdraw(self.identity.name)
            await self._executors.close()
        if error := self._fault:
            raise PodiumError(f"The worker stopped: {one_line(str(error), 300)}. Start it again.") from error

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If it fails, the worker drains."""

        def ended(job: asyncio.Task[None]) -> None:
            self._jobs.discard(job)
            if not job.cancelled() and (error := job.exception()):
                self._fault = self._fault or error
                self.drain()

        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(ended)
        return job

    async def _register(self) -> None:
        """Publish this worker's card. If what it serves has changed, move to the matching task queues."""
        card = self.card
        if card.queue != self._queue and not card.draining:
            self._retire.set()
            self._queue, self._retire = card.queue, asyncio.Event()
            for queue in (card.queue, card.site_queue):
                self._spawn(_poll(self._activity_worker(queue), self._retire))
        await self._connections.worker_table.enrol(card)

    async def _warm(self) -> None:
        """Do slow imports now, as they would delay a segment's heartbeat by seconds."""
        runtime = self._runtime
        runtime.mcp.start()
        await runtime.mcp.warm()
        await self._executors.get("local")
        try:
            await runtime.warm(runtime.workspace.model)
        except PodiumError as error:
            runtime.tell(str(error))
        if problem := await _unreachable(runtime.workspace.env["PODIUM_CHROMA_URL"].strip()):
            runtime.tell(
                f"Cannot reach the server in PODIUM_CHROMA_URL: {problem}. Memory works without it, slower."
            )

    def _workflow_worker(self) -> sdk.Worker:
        return sdk.Worker(
            self._connections.client,
            task_queue=self._connections.queue,
            identity=self.identity.name,
            workflows=[RunWorkflow],
            activities=[self.activities.plan],
            no_remote_activities=True,
            # It reads no clock, file or global, and the sandbox would import it afresh for every run.
            workflow_runner=sdk.UnsandboxedWorkflowRunner(),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
            max_concurrent_workflow_tasks=16,
        )

    def _activity_worker(self, queue: str) -> sdk.Worker:
        return sdk.Worker(
            self._connections.client,
            task_queue=queue,
            identity=self.identity.name,
            activities=[self.activities.perform],
            max_concurrent_activities=self._options.slots,
            # A frozen worker swallows one segment for each poll that it left open.
            activity_task_poller_behavior=sdk.PollerBehaviorSimpleMaximum(2),
            max_heartbeat_throttle_interval=timedelta(seconds=self._options.heartbeat / 5),
            # Segments outlive a change of queues. Only a drain cuts them short.
            graceful_shutdown_timeout=timedelta(days=365),
        )

    async def _heartbeat_loop(self) -> None:
        worker_table, known, complaint = self._connections.worker_table, None, ""
        while True:
            try:
                await self._runtime.refresh()
                await self._register()
                cards = self.activities.cards = await worker_table.workers()
                offered = {each.site_queue for each in cards if not each.draining}
                if offered != known:
                    await worker_table.hurry()
                known, complaint = offered, ""
            except PodiumError as error:
                if str(error) != complaint:
                    self._runtime.tell(complaint := str(error))
            await asyncio.sleep(min(_BEAT_SECONDS, self._options.heartbeat / 4))

    async def _sweep(self) -> None:
        """Wakes the runs whose signal was lost, and those that a change of workers may concern."""
        while True:
            await asyncio.sleep(1)
            with suppress(PodiumError):
                for run in await self._connections.worker_table.take_due():
                    if not await self._connections.wake(run):
                        break

    async def _notify(self) -> None:
        """Send the project's notifications, whenever there are some and no other worker does."""
        journal, project = self._connections.journal, self._connections.worker_table.project
        lock, sender = notifier.lock_name(project), notifier.Notifier(journal, project, delay=_BEAT_SECONDS)
        while True:
            await asyncio.sleep(1)
            with suppress(PodiumError):
                due = notifier.configured(self._runtime.workspace) and await journal.outbox.pending(project)
                if due and await journal.acquire(lock):
                    try:
                        while await sender.step(self._runtime.workspace):
                            await asyncio.sleep(0.25)
                    finally:
                        await sender.close()
                        await journal.release(lock)

    async def _share_memory(self) -> None:
        """Sync memory regularly, so that what was forgotten elsewhere also leaves an idle worker's copy."""
        while True:
            with suppress(PodiumError):
                await self._runtime.memory.refresh()
            await asyncio.sleep(5 * _BEAT_SECONDS)


async def _poll(poller: sdk.Worker, until: asyncio.Event) -> None:
    """Poll until `until` is set, then wait for the work in hand to end."""
    async with poller:
        await until.wait()


async def _unreachable(url: str) -> str:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        address = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        (await asyncio.to_thread(socket.create_connection, address, 5)).close()
    except ValueError:
        return "it is not a URL"
    except OSError as error:
        return error.strerror or "it did not answer"
    return ""
