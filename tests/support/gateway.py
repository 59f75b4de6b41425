"""A front for the scripted endpoint that checks keys and routes, lists models, and can act as Ollama."""

import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.endpoint import Endpoint, say

LISTS = {
    "openai": {
        "data": [{"id": "text-embedding-3-small"}, {"id": "mock", "max_model_len": 32768}, {"id": "b"}]
    },
    "anthropic": {"data": [{"id": "claude-haiku-5-5"}, {"id": "claude-sonnet-5-5"}], "has_more": False},
    "gemini": {
        "models": [
            {"name": "models/aqa", "supportedGenerationMethods": ["generateAnswer"]},
            {"name": "models/gemini-3.8-flash", "supportedGenerationMethods": ["generateContent"]},
        ]
    },
}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        header = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(server.format, "authorization")
        given = self.headers.get(header, "").removeprefix("Bearer ")
        server.seen.append((path, given))
        if server.ollama and path.startswith("/api/"):
            server.loaded |= path == "/api/generate"
            running = [{"name": "mock:latest", "context_length": server.ollama}] * server.loaded
            return self.reply(200, {"models": running} if path == "/api/ps" else {})
        if not path.startswith("/v1beta/" if server.format == "gemini" else "/v1/"):
            return self.reply(404, {"detail": "Not Found"})
        lists = path.endswith("/models")
        if server.key and given != server.key and not (lists and server.open_list):
            status = 400 if server.format == "gemini" else 401
            return self.reply(status, {"error": {"message": f"Invalid API key: {given}"}})
        if lists:
            return self.reply(200, LISTS[server.format])
        onward = HTTPConnection("127.0.0.1", server.endpoint.port)
        onward.request("POST", self.path, body, dict(self.headers))
        response = onward.getresponse()
        self.reply(response.status, response.read(), response.getheader("Content-Type"))
        return onward.close()

    do_POST = do_GET

    def reply(self, status, body, kind="application/json"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


@contextmanager
def gateway(key="", format="openai", script=lambda seen: say("ok"), open_list=False, ollama=0):
    """`open_list` lists models without a key, as OpenRouter does. `ollama` is the window that it serves."""
    with Endpoint(script) as endpoint, ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(key=key, format=format, open_list=open_list, ollama=ollama, endpoint=endpoint)
        server.seen, server.loaded, server.origin = [], False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
