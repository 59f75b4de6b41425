"""Runs a delegated task on a local agent, through the A2A SDK's client and a server in this process."""

import asyncio
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

from a2a.client import Client, ClientConfig, ClientFactory
from a2a.helpers import new_task
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.context import ServerCallContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError

from podium import __version__
from podium.agent.task_context import local_agent
from podium.core import events as ev
from podium.core.data_parts import fits_data_part
from podium.core.templates import parse_data
from podium.core.tracing import traceparent
from podium.executors.a2a.in_process_transport import BINDING, InProcessTransport
from podium.executors.a2a.task_state import TaskProgress, data_part
from podium.executors.base import Executor
from podium.executors.direct import DirectExecutor
from podium.journal.segment import Segment
from podium.journal.waiting import uninterrupted
from podium.runtime.runtime import Runtime
from podium.workspace.specs import AgentSpec

_PAUSED_SECONDS = 3600.0
"""How long a paused A2A task is kept. Its work is in the journal, so it can continue under a new one."""
_ADDRESS = ("podium.run", "podium.task", "podium.segment")
"""The keys of a message's metadata that say what to work on."""


@dataclass(slots=True)
class _Lease:
    """The right to write one segment to the journal, which a message can name but not carry."""

    segment: Segment
    assume_yes: bool
    job: "asyncio.Task[ev.TaskAnswered | None] | None" = None
    a2a_task: str = ""

    async def stop(self) -> None:
        if self.job:
            if not self.job.cancelling():
                self.job.cancel()
            await asyncio.wait([self.job])


class _Server(AgentExecutor):
    """The receiving side: it runs the agent loop on the task that a message names."""

    def __init__(self, runtime: Runtime) -> None:
        self._agents = DirectExecutor(runtime)
        self.leases: dict[tuple[str, ...], _Lease] = {}

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(
                new_task(context.task_id, context.context_id, a2a.TASK_STATE_SUBMITTED)
            )
        lease = self.leases.get(tuple(str(context.message.metadata[key]) for key in _ADDRESS))
        if lease is None:
            await updater.cancel()
            return
        job = asyncio.create_task(self._agents.run(lease.segment, assume_yes=lease.assume_yes))
        lease.a2a_task, lease.job = context.task_id, job
        await updater.start_work()
        await asyncio.wait([job])
        if not job.cancelled():
            await _report(updater, lease.segment, None if job.exception() else job.result())

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        for lease in list(self.leases.values()):
            if lease.a2a_task == context.task_id:
                await lease.stop()
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def _report(updater: TaskUpdater, segment: Segment, outcome: ev.TaskAnswered | None) -> None:
    def saying(text: str) -> a2a.Message:
        return updater.new_agent_message([a2a.Part(text=text)])

    if outcome and outcome.ok:
        value = None if segment.task.spec.result_schema is None else parse_data(outcome.result)
        typed = isinstance(value, dict | list) and fits_data_part(value)
        await updater.add_artifact(
            [data_part(value) if typed else a2a.Part(text=outcome.result)], name="result"
        )
        await updater.complete()
    elif outcome:
        message = saying(outcome.result)
        message.metadata["final"] = outcome.final
        await updater.failed(message)
    else:
        requests = [segment.state.requests[name] for name in segment.task.requests]
        text = "\n".join(request.title for request in requests) or "Waiting to be continued."
        gated = any(request.kind != "question" for request in requests)
        await (updater.requires_auth if gated else updater.requires_input)(saying(text))


def _card(agent: AgentSpec) -> a2a.AgentCard:
    skill = a2a.AgentSkill(
        id=agent.name, name=agent.name, description=agent.description, tags=agent.capabilities
    )
    return a2a.AgentCard(
        name=agent.name,
        description=agent.description,
        version=__version__,
        supported_interfaces=[
            a2a.AgentInterface(url=f"podium:{agent.name}", protocol_binding=BINDING, protocol_version="1.0")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[skill],
    )


class LocalExecutor(Executor):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._server = _Server(runtime)
        self._store = InMemoryTaskStore()
        self._clients: dict[str, Client] = {}
        self._paused: dict[tuple[str, str, str], tuple[str, float]] = {}

    def _client(self, agent: AgentSpec) -> Client:
        if agent.name not in self._clients:
            card = _card(agent)
            handler = DefaultRequestHandler(
                self._server, self._store, card, interrupted_task_timeout=2 * _PAUSED_SECONDS
            )
            factory = ClientFactory(ClientConfig(streaming=True, supported_protocol_bindings=[BINDING]))
            factory.register(BINDING, lambda *_: InProcessTransport(handler))
            self._clients[agent.name] = factory.create(card)
        return self._clients[agent.name]

    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        """Start or continue the agent's A2A task, and follow it until it ends or pauses."""
        state, task = segment.state, segment.task
        key, client = (state.id, task.id, task.doer), self._client(local_agent(self.runtime, task))
        await self._forget_stale()
        paused, _ = self._paused.pop(key, ("", 0.0))
        message = a2a.Message(
            message_id=uuid.uuid4().hex,
            role=a2a.ROLE_USER,
            task_id=paused,
            context_id=state.id,
            parts=[a2a.Part(text="Go on." if paused else task.prompt)],
        )
        address = (state.id, task.id, str(segment.number))
        message.metadata.update(dict(zip(_ADDRESS, address, strict=True)))
        message.metadata["traceparent"] = traceparent(state, task.id)
        lease = self._server.leases[address] = _Lease(segment, assume_yes)
        outcome = None
        try:
            outcome = await self._follow(client, message, segment)
            self._paused |= {} if outcome else {key: (lease.a2a_task, time.monotonic())}
            if lease.job:
                lease.job.result()
            return outcome
        finally:
            if key not in self._paused:
                await uninterrupted(self._finish(client, address, cancel=outcome is None))
            self._server.leases.pop(address, None)

    async def _follow(self, client: Client, message: a2a.Message, segment: Segment) -> ev.TaskAnswered | None:
        progress, task = TaskProgress(), segment.task.id
        async for response in client.send_message(a2a.SendMessageRequest(message=message)):
            progress.take(response)
            if response.HasField("task"):
                await segment.append(ev.RemoteUpdated(task=task, facts={"a2a_task": progress.task}))
        if progress.status.state not in (a2a.TASK_STATE_COMPLETED, a2a.TASK_STATE_FAILED):
            return None
        notes = progress.status.message.metadata
        final = "final" in notes and bool(notes["final"])
        return ev.TaskAnswered(task=task, ok=progress.completed, result=progress.answer(), final=final)

    async def _finish(self, client: Client, address: tuple[str, ...], *, cancel: bool) -> None:
        lease = self._server.leases[address]
        if cancel and lease.a2a_task:
            with suppress(A2AError):
                await client.cancel_task(a2a.CancelTaskRequest(id=lease.a2a_task))
        del self._server.leases[address]
        await lease.stop()
        if lease.a2a_task:
            await self._store.delete(lease.a2a_task, ServerCallContext())

    async def _forget_stale(self) -> None:
        for key, (name, since) in list(self._paused.items()):
            if time.monotonic() - since > _PAUSED_SECONDS:
                self._paused.pop(key, None)
                await self._store.delete(name, ServerCallContext())

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients.values()))
