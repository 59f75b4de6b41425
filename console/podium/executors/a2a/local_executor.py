"""Local executors as A2A agents. Each delegation is a streamed A2A task, sent by the SDK's client."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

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
from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core.tracing import traceparent
from podium.executors.a2a.in_process_transport import BINDING, InProcessTransport
from podium.executors.a2a.task_state import Reading
from podium.journal.waiting import uninterrupted
from podium.workspace.specs import AgentSpec

Loop = Callable[[TaskContext], Coroutine[Any, Any, ev.TaskAnswered | None]]
_PAUSED_SECONDS = 3600.0
"""After this a paused A2A task is let go. Its work is in the journal, and goes on under a new one."""


@dataclass(slots=True)
class _Ticket:
    """What a message cannot carry: the segment's right to write to the journal."""

    ctx: TaskContext
    loop: Loop
    job: "asyncio.Task[ev.TaskAnswered | None] | None" = None
    a2a_task: str = ""


class _Executor(AgentExecutor):
    def __init__(self, tickets: dict[str, _Ticket]) -> None:
        self._tickets = tickets

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(
                new_task(context.task_id, context.context_id, a2a.TASK_STATE_SUBMITTED)
            )
        ticket = self._tickets.get(context.message.message_id)
        if ticket is None:
            await updater.cancel()
            return
        ticket.a2a_task, ticket.job = context.task_id, asyncio.create_task(ticket.loop(ticket.ctx))
        await updater.start_work()
        await asyncio.wait([ticket.job])
        if not ticket.job.cancelled():
            await _report(updater, ticket.ctx, None if ticket.job.exception() else ticket.job.result())

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        for ticket in list(self._tickets.values()):
            if ticket.a2a_task == context.task_id:
                await _stop(ticket)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def _stop(ticket: _Ticket) -> None:
    if ticket.job:
        if not ticket.job.cancelling():
            ticket.job.cancel()
        await asyncio.wait([ticket.job])


async def _report(updater: TaskUpdater, ctx: TaskContext, outcome: ev.TaskAnswered | None) -> None:
    def saying(text: str) -> a2a.Message:
        return updater.new_agent_message([a2a.Part(text=text)])

    if outcome and outcome.ok:
        await updater.add_artifact([a2a.Part(text=outcome.result)], name="result")
        await updater.complete()
    elif outcome:
        message = saying(outcome.result)
        message.metadata["final"] = outcome.final
        await updater.failed(message)
    else:
        requests = [ctx.state.requests[name] for name in ctx.task.requests]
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


class LocalAgents:
    def __init__(self) -> None:
        self._tickets: dict[str, _Ticket] = {}
        self._store = InMemoryTaskStore()
        self._clients: dict[str, Client] = {}
        self._paused: dict[tuple[str, str, str], tuple[str, float]] = {}

    def _client(self, agent: AgentSpec) -> Client:
        if agent.name not in self._clients:
            card = _card(agent)
            handler = DefaultRequestHandler(
                _Executor(self._tickets), self._store, card, interrupted_task_timeout=2 * _PAUSED_SECONDS
            )
            factory = ClientFactory(ClientConfig(streaming=True, supported_protocol_bindings=[BINDING]))
            factory.register(BINDING, lambda *_: InProcessTransport(handler))
            self._clients[agent.name] = factory.create(card)
        return self._clients[agent.name]

    async def send(self, ctx: TaskContext, loop: Loop) -> ev.TaskAnswered | None:
        """Start or continue the agent's A2A task, and follow it until it ends or pauses."""
        key, client = (ctx.state.id, ctx.task.id, ctx.agent.name), self._client(ctx.agent)
        await self._forget_stale()
        paused, _ = self._paused.pop(key, ("", 0.0))
        message = a2a.Message(
            message_id=uuid.uuid4().hex,
            role=a2a.ROLE_USER,
            task_id=paused,
            context_id=ctx.state.id,
            parts=[a2a.Part(text="Go on." if paused else ctx.task.prompt)],
        )
        message.metadata["traceparent"] = traceparent(ctx.state, ctx.task.id)
        ticket = self._tickets[message.message_id] = _Ticket(ctx, loop)
        outcome = None
        try:
            outcome = await self._follow(client, message, ctx)
            self._paused |= {} if outcome else {key: (ticket.a2a_task, time.monotonic())}
            if ticket.job:
                ticket.job.result()
            return outcome
        finally:
            if key not in self._paused:
                await uninterrupted(self._finish(client, message.message_id, cancel=outcome is None))
            self._tickets.pop(message.message_id, None)

    async def _follow(self, client: Client, message: a2a.Message, ctx: TaskContext) -> ev.TaskAnswered | None:
        reading, task = Reading(), ctx.task.id
        async for response in client.send_message(a2a.SendMessageRequest(message=message)):
            reading.take(response)
            if response.HasField("task"):
                await ctx.segment.append(ev.RemoteUpdated(task=task, facts={"a2a_task": reading.task}))
        if reading.status.state not in (a2a.TASK_STATE_COMPLETED, a2a.TASK_STATE_FAILED):
            return None
        notes = reading.status.message.metadata
        final = "final" in notes and bool(notes["final"])
        return ev.TaskAnswered(task=task, ok=reading.completed, result=reading.answer(), final=final)

    async def _finish(self, client: Client, message_id: str, *, cancel: bool) -> None:
        ticket = self._tickets[message_id]
        if cancel and ticket.a2a_task:
            with suppress(A2AError):
                await client.cancel_task(a2a.CancelTaskRequest(id=ticket.a2a_task))
        del self._tickets[message_id]
        await _stop(ticket)
        if ticket.a2a_task:
            await self._store.delete(ticket.a2a_task, ServerCallContext())

    async def _forget_stale(self) -> None:
        for key, (name, since) in list(self._paused.items()):
            if time.monotonic() - since > _PAUSED_SECONDS:
                self._paused.pop(key, None)
                await self._store.delete(name, ServerCallContext())

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients.values()))
