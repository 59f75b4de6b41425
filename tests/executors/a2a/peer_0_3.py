"""An agent on a2a-sdk 0.3, run by that release's own interpreter: `peer_0_3.py TRANSPORT CLAIMED_VERSION`."""

import asyncio
import socket
import sys

import uvicorn
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2ARESTFastAPIApplication, A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentSkill, DataPart, Part, TextPart
from a2a.utils import new_task


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        task, said = context.current_task or new_task(context.message), context.get_user_input()
        if not context.current_task:
            await event_queue.enqueue_event(task)
        update = TaskUpdater(event_queue, task.id, task.context_id)
        if said == "ask":
            question = update.new_agent_message([Part(root=TextPart(text="Which city?"))])
            return await update.requires_input(question, final=True)
        await update.start_work()
        if said == "quiet":
            # Longer than the SDK's default client waits.
            await asyncio.sleep(8)
        await update.add_artifact(
            [Part(root=TextPart(text=f"old: {said}")), Part(root=DataPart(data={"n": 3}))]
        )
        return await update.complete()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


transport, version = sys.argv[1:]
listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}"
card = AgentCard(
    name="Old Timer",
    description="Speaks 0.3.",
    url=url,
    version="1",
    protocol_version=version,
    preferred_transport=transport,
    capabilities=AgentCapabilities(streaming=True),
    default_input_modes=["text"],
    default_output_modes=["text"],
    skills=[AgentSkill(id="echo", name="Echo", description="Echoes.", tags=["legacy"])],
)
kind = A2AStarletteApplication if transport == "JSONRPC" else A2ARESTFastAPIApplication
app = kind(card, DefaultRequestHandler(Executor(), InMemoryTaskStore())).build()
print(url, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
