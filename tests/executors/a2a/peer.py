"""An agent on the SDK's own server, whose behaviour is chosen by the first word of a task. Also a program."""

import asyncio
import json
import socket
import sys
from contextlib import suppress

import httpx
import uvicorn
from a2a.helpers import new_task
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
    TaskUpdater,
)
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"


def text(words):
    return a2a.Part(text=words)


def data(value):
    part = a2a.Part()
    part.data.struct_value.update(value)
    return part


class Peer(AgentExecutor):
    def __init__(self, name="helper", *, binding="JSONRPC", version="1.0", prefix="", port=0, **options):
        """The options: card (fields to replace), card_path, streaming, push, tags."""
        self.name, self.options = name, options
        self.messages, self.requests, self.cancelled = [], [], []
        self.release = asyncio.Event()
        self.intercept = None
        """Given an HTTP request's scope, an ASGI app to answer it with, or None."""
        self._socket = socket.create_server(("127.0.0.1", port))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        features = {
            "streaming": options.get("streaming", True),
            "push_notifications": options.get("push", False),
        }
        card = a2a.AgentCard(
            name=name,
            description=f"The {name} agent.",
            version="1",
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            supported_interfaces=[
                a2a.AgentInterface(url=f"{self.url}/a2a", protocol_binding=binding, protocol_version=version)
            ],
            capabilities=a2a.AgentCapabilities(**features),
            skills=[
                a2a.AgentSkill(
                    id=f"{name}-skill", name="s", description="d", tags=options.get("tags", ["any"])
                )
            ],
        )
        self.card = MessageToDict(card) | options.get("card", {})
        configs, self._http = InMemoryPushNotificationConfigStore(), None
        sender = None
        if options.get("push"):
            self._http = httpx.AsyncClient(trust_env=False)
            sender = BasePushNotificationSender(self._http, configs)
        self._handler = DefaultRequestHandler(
            self, InMemoryTaskStore(), card, push_config_store=configs, push_sender=sender
        )
        legacy = {"enable_v0_3_compat": version == "0.3"}
        if binding == "JSONRPC":
            routes = create_jsonrpc_routes(self._handler, f"{prefix}/a2a", **legacy)
        else:
            routes = create_rest_routes(self._handler, path_prefix=f"{prefix}/a2a", **legacy)
        card_path = prefix + options.get("card_path", "/.well-known/agent-card.json")
        self.app = Starlette(routes=[Route(card_path, self._card), *routes])

    async def _card(self, request):
        return JSONResponse(self.card)

    async def __call__(self, scope, receive, send):
        scope["seen"] = {name.decode(): value.decode() for name, value in scope["headers"]}
        self.requests.append(scope)
        await ((self.intercept and self.intercept(scope)) or self.app)(scope, receive, send)

    @property
    def heard(self):
        return [message.parts[0].text for message in self.messages]

    @property
    def posts(self):
        return [scope for scope in self.requests if scope["method"] == "POST"]

    async def start(self):
        config = uvicorn.Config(self, log_config=None, lifespan="off", ws="none", interface="asgi3")
        config.load()
        self._server = uvicorn.Server(config)
        self._server.lifespan = config.lifespan_class(config)
        await self._server.startup([self._socket])
        return self

    async def stop(self):
        for server in self._server.servers:
            server.close()
        state = self._server.server_state
        for connection in list(state.connections):
            connection.transport.abort()
        for job in state.tasks:
            job.cancel()
        await asyncio.gather(*state.tasks, return_exceptions=True)
        await self._handler.aclose()
        if self._http:
            await self._http.aclose()

    async def execute(self, context, event_queue):
        message, task = context.message, context.current_task
        self.messages.append(message)
        said = message.parts[0].text
        word, _, rest = said.partition(" ")
        update = TaskUpdater(event_queue, context.task_id, context.context_id)

        def saying(*parts):
            return update.new_agent_message([text(part) if isinstance(part, str) else part for part in parts])

        if word == "bare":
            reply = a2a.Message(message_id="m", role=a2a.ROLE_AGENT, parts=[text(rest)])
            return await event_queue.enqueue_event(reply)
        if task is None:
            await event_queue.enqueue_event(
                new_task(context.task_id, context.context_id, a2a.TASK_STATE_SUBMITTED)
            )
        await update.start_work()
        if word == "slow":
            await update.add_artifact([text("begun; ")], "answer")
            await self.release.wait()
            await update.add_artifact([text(f"{self.name} finished")], "answer", append=True)
        elif word == "status":
            return await update.complete(saying(rest))
        elif word == "history":
            await update.start_work(saying(rest))
        elif word == "chunks":
            for number, letter in enumerate(rest):
                await update.add_artifact([text(letter)], "answer", append=number > 0)
            return await update.complete(saying(rest))
        elif word == "data":
            await update.add_artifact([data(json.loads(rest))])
        elif word == "files":
            parts = [
                a2a.Part(raw="héllo".encode(), filename="a.txt", media_type="text/plain"),
                a2a.Part(raw=PNG, filename="../b.png", media_type="image/png"),
                a2a.Part(url="https://example.invalid/c.pdf", filename="c.pdf"),
            ]
            await update.add_artifact(parts)
        elif word in ("fail", "reject"):
            return await (update.failed if word == "fail" else update.reject)(saying(rest))
        elif word == "raise":
            raise RuntimeError(rest)
        elif word in ("ask", "auth"):
            return await (update.requires_input if word == "ask" else update.requires_auth)(saying(rest))
        elif word == "podium":
            wanted = {"id": "c7", "kind": rest, "title": "May I?", "why": "No rule.", "body": "rm x"}
            return await update.requires_auth(saying("Waiting.", data({"podium.requests": [wanted]})))
        elif self.options.get("stubborn") and task:
            return await update.requires_auth(saying("Sign in first."))
        else:
            await update.add_artifact([text(self.options.get("reply") or f"{self.name}: {said}")])
        return await update.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def main(name, tag):
    peer = await Peer(name, tags=[tag]).start()
    print(peer.url, flush=True)
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
    )
    # Each line asks what it has heard; "release" also lets slow tasks finish.
    while line := await reader.readline():
        if line.strip() == b"release":
            peer.release.set()
        print(json.dumps({"heard": peer.heard, "cancelled": peer.cancelled}), flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main(*sys.argv[1:]))
