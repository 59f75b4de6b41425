"""A client on a2a-sdk 0.3, run in that release's own environment. Prints what it got as JSON."""

import asyncio
import json
import sys
import uuid

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory


async def converse(url, token, transport, streaming):
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False
    ) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        config = ClientConfig(streaming=streaming, httpx_client=http, supported_transports=[transport])
        client = ClientFactory(config).create(card)

        async def send(part, task=None):
            ids = {"task_id": task.id, "context_id": task.context_id} if task else {}
            message = types.Message(message_id=uuid.uuid4().hex, role="user", parts=[part], **ids)
            return [event async for event in client.send_message(message)][-1][0]

        states, task = [], None
        decision = types.DataPart(data={"podium.decision": "approve"})
        for part in (types.TextPart(text="Write"), types.TextPart(text=f"{uuid.uuid4().hex}.txt"), decision):
            task = await send(part, task)
            states.append(task.status.state.value)
        fetched = await client.get_task(types.TaskQueryParams(id=task.id))
        paused = await send(types.TextPart(text="Write"))
        states.append((await client.cancel_task(types.TaskIdParams(id=paused.id))).status.state.value)
        answers = [[part.root.text for each in t.artifacts for part in each.parts] for t in (task, fetched)]
        return {"states": states, "answers": answers}


async def main():
    modes = [(transport, streaming) for transport in ("JSONRPC", "HTTP+JSON") for streaming in (True, False)]
    print(json.dumps([await converse(*sys.argv[1:], *mode) for mode in modes]))


asyncio.run(main())
