"""A plain HTTP caller for a served team, so that tests see what is on the wire."""

import json
import re
import threading
import uuid
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from podium.client.session import Session
from podium.serve.a2a.config import ServeConfig
from podium.serve.a2a.server import serving

TOKENS = {"ann": "ann-0123456789abcdef", "bob": "bob-0123456789abcdef"}
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


class Rejected(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


def message(*parts, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": parts} | fields


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower()


def answer(task):
    assert state(task) == "completed", task["status"]
    return task["artifacts"][0]["parts"][0]["text"]


def said(task):
    return task["status"]["message"]["parts"][0]["text"]


def requests(task):
    return task["status"]["message"]["parts"][1]["data"]["podium.requests"]


def run_of(task):
    return task["id"].partition("-")[0]


class Caller:
    def __init__(self, http, server=None, token=None):
        self.http, self.server = http, server
        self.headers = {"A2A-Version": "1.0"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def named(self, name):
        return Caller(self.http, self.server, TOKENS[name])

    async def rpc(self, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = (await self.http.post("/", json=body, headers=self.headers)).json()
        if "error" in reply:
            raise Rejected(reply["error"])
        return reply["result"]

    async def send(self, *parts, configuration=None, **fields):
        sent = await self.rpc(
            "SendMessage", message=message(*parts, **fields), configuration=configuration or {}
        )
        return sent["task"]

    async def begin(self, *parts, **fields):
        return await self.send(*parts, configuration={"returnImmediately": True}, **fields)

    async def decide(self, task, choice, **fields):
        return await self.send({"data": {"podium.decision": choice} | fields}, taskId=task["id"])

    async def get(self, task):
        return await self.rpc("GetTask", id=task["id"])

    async def stream(self, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        async with self.http.stream("POST", "/", json=body, headers=self.headers) as response:
            async for line in response.aiter_lines():
                if line.startswith("data:"):
                    yield json.loads(line[5:])["result"]


def client(url):
    return httpx.AsyncClient(base_url=url, timeout=120, trust_env=False)


@asynccontextmanager
async def served(place, **options):
    """In this process. Leaving the block stops the server as SIGTERM does."""
    config = ServeConfig(**{"name": "desk"} | options)
    async with (
        place.driver() as driver,
        serving(Session.using(driver), config) as server,
        client(server.url) as http,
    ):
        yield Caller(http, server)


@contextmanager
def spawned(place, *arguments, env=None):
    """Through the real command. Yields the process and its URL."""
    process = place.spawn("serve", "--port", 0, *arguments, env=env)
    try:
        lines = []
        for line in process.stderr:
            lines.append(line)
            if found := re.search(r"^Serving .* at (\S+)", line):
                break
        assert found, lines
        yield process, found[1]
    finally:
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]


@contextmanager
def receiver(*statuses):
    """A loopback server that keeps each POST as (path, headers, body). It answers `statuses`, then 200."""
    posts, planned = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(planned.pop(0) if planned else 200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", posts
        finally:
            server.shutdown()


def spans(posts):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    exported = (ExportTraceServiceRequest.FromString(body) for _, _, body in posts)
    return [span for each in exported for r in each.resource_spans for s in r.scope_spans for span in s.spans]


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}
