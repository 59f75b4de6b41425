"""A worker: it serves chosen agents with its own keys, MCP servers and files, until it is drained."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlsplit

from temporalio import worker as sdk

from podium.core.calls import digest
from podium.core.errors import PodiumError, UsageError
from podium.core.placement import SHARED
from podium.core.text import clean, one_line
from podium.drivers import telemetry
from podium.drivers.temporal.activities import Activities
from podium.drivers.temporal.link import Link
from podium.drivers.temporal.workflow import RunWorkflow
from podium.journal.postgres_cluster import WorkerCard
from podium.journal.segment import Post
from podium.team.services import Services
from podium_servers.children import reap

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
    def __init__(self, link: Link, services: Services, options: WorkerOptions) -> None:
        self._link, self._services, self._options = link, services, options
        host = socket.gethostname()
        site = SHARED if options.shared else options.site or f"{host}:{services.workspace.root}"
        name = options.name or f"{host}-{os.getpid()}"
        self.post = Post(one_line(clean(name), 80), one_line(clean(site), 400), self._chosen())
        self.activities = Activities(link, services, self.post, options.slots, options.heartbeat)
        self._leave = asyncio.Event()
        agents, _, servers = self._offer()
        self._queue = f"{link.queue}/{digest(agents, servers)[:12]}"

    def _chosen(self) -> set[str] | None:
        registry, chosen = self._services.registry, set[str]()
        for word in (*self._options.agents, *self._options.capabilities):
            chosen.update(member.name for member in registry.candidates(word))
            if not registry.candidates(word):
                raise UsageError(registry.unknown(word))
        for word in (word.casefold() for word in self._options.capabilities):
            chosen.update(m.name for m in registry.members() if word in map(str.casefold, m.capabilities))
        return chosen or None

    def _offer(self) -> tuple[list[str], list[str], list[str]]:
        members, chosen = self._services.registry.members(), self.post.agents
        served = [member for member in members if chosen is None or member.name in chosen]
        # A word that is some agent's name means that agent, and no other's capability.
        capabilities = {word for member in served for word in member.capabilities} - {m.name for m in members}
        servers = (each.name for each in self._services.hub.statuses() if each.state != "disabled")
        return sorted(member.name for member in served), sorted(capabilities), sorted(servers)

    @property
    def card(self) -> WorkerCard:
        post, options = self.post, self._options
        agents, capabilities, servers = self._offer()
        return WorkerCard(
            name=post.name,
            site=post.site,
            agents=agents,
            capabilities=capabilities,
            servers=servers,
            queue=self._queue,
            site_queue=f"{self._queue}/{digest(post.site)[:12]}",
            slots=options.slots,
            heartbeat=options.heartbeat,
            load=self.activities.load,
            draining=post.draining,
        )

    def drain(self) -> None:
        """Take no more work. Each segment ends at its next safe point, and another worker carries on."""
        self.post.draining = True
        self._leave.set()

    async def run(self) -> None:
        services, link = self._services, self._link
        for line in await asyncio.to_thread(reap, services.workspace.paths.folder("children")):
            services.tell(line)
        await self._warm()
        await link.board.enrol(self.card)
        self.activities.cards = await link.board.workers()
        pollers = self._pollers()
        polling = [asyncio.create_task(poller.run()) for poller in pollers]
        duties = [asyncio.create_task(each) for each in (self._beat(), self._sweep(), self._share_memory())]
        leaving = asyncio.create_task(self._leave.wait())
        services.tell(
            f"Worker {self.post.name} serves the project '{link.board.project}' with {self._options.slots} "
            f"slot(s). Files: {self.post.site}. Agents: {', '.join(self.card.agents)}."
        )
        try:
            await asyncio.wait([leaving, *polling, *duties], return_when=asyncio.FIRST_COMPLETED)
            self.drain()
            with suppress(PodiumError):
                await link.board.enrol(self.card)
            await asyncio.gather(*(poller.shutdown() for poller in pollers))
        finally:
            for duty in (leaving, *duties):
                duty.cancel()
            await asyncio.wait(duties)
            with suppress(PodiumError):
                await link.board.withdraw(self.post.name)
            await telemetry.close(services)
        for job in (*polling, *duties):
            if job.done() and not job.cancelled() and (error := job.exception()):
                raise PodiumError(
                    f"The worker stopped: {one_line(str(error), 300)}. Start it again."
                ) from error

    async def _warm(self) -> None:
        """Imports hold the interpreter for seconds, which a heartbeat cannot spare."""
        services = self._services
        services.hub.start()
        await services.hub.warm()
        await services.local_agents()
        try:
            await services.warm(services.workspace.model)
        except PodiumError as error:
            services.tell(str(error))
        if problem := await _unreachable(services.workspace.env["PODIUM_CHROMA_URL"].strip()):
            services.tell(
                f"Cannot reach the server in PODIUM_CHROMA_URL: {problem}. Memory works without it, slower."
            )

    def _pollers(self) -> list[sdk.Worker]:
        link, options, card = self._link, self._options, self.card
        workflows = sdk.Worker(
            link.client,
            task_queue=link.queue,
            identity=card.name,
            workflows=[RunWorkflow],
            activities=[self.activities.plan],
            no_remote_activities=True,
            # It reads no clock, file or global, and the sandbox would import it afresh for every run.
            workflow_runner=sdk.UnsandboxedWorkflowRunner(),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
            max_concurrent_workflow_tasks=16,
        )
        segments = (
            sdk.Worker(
                link.client,
                task_queue=queue,
                identity=card.name,
                activities=[self.activities.perform],
                max_concurrent_activities=options.slots,
                # A frozen worker swallows one segment for each poll that it left open.
                activity_task_poller_behavior=sdk.PollerBehaviorSimpleMaximum(2),
                max_heartbeat_throttle_interval=timedelta(seconds=options.heartbeat / 5),
                graceful_shutdown_timeout=timedelta(seconds=options.drain),
            )
            for queue in (card.queue, card.site_queue)
        )
        return [workflows, *segments]

    async def _beat(self) -> None:
        board, known, complaint = self._link.board, None, ""
        while True:
            try:
                await self._services.refresh()
                await board.enrol(self.card)
                cards = self.activities.cards = await board.workers()
                offered = {(each.site_queue, *each.agents) for each in cards if not each.draining}
                if offered != known:
                    await board.hurry()
                known, complaint = offered, ""
            except PodiumError as error:
                if str(error) != complaint:
                    self._services.tell(complaint := str(error))
            await asyncio.sleep(min(_BEAT_SECONDS, self._options.heartbeat / 4))

    async def _sweep(self) -> None:
        """Wakes the runs whose signal was lost, and those that a change of workers may concern."""
        while True:
            await asyncio.sleep(1)
            with suppress(PodiumError):
                for run in await self._link.board.take_due():
                    if not await self._link.wake(run):
                        break

    async def _share_memory(self) -> None:
        """What was forgotten elsewhere leaves this worker's copy too, even while it has no work."""
        while True:
            with suppress(PodiumError):
                await self._services.memory.refresh()
            await asyncio.sleep(5 * _BEAT_SECONDS)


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
