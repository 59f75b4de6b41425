"""The HTTP application: the card, both bindings, and the checks in front of them."""

import hashlib
import json
import socket
from email.utils import formatdate
from urllib.parse import urlencode

from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.types import AgentSkill
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from podium.client.joining import Roster
from podium.client.session import Session
from podium.serve.a2a.card import build_card
from podium.serve.a2a.config import LOCAL, ServeConfig
from podium.serve.a2a.handler import Handler
from podium.serve.a2a.join_routes import JoinRoutes, token_holder
from podium.serve.a2a.v03_compat import FinalPauses
from podium_servers.shared.http_middleware import (
    LOOPBACK,
    App,
    BodyLimit,
    HostCheck,
    Message,
    RateLimit,
    Receive,
    Scope,
    Send,
)

CURRENT_CARD = "/1.0/.well-known/agent-card.json"
CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json", CURRENT_CARD)
WILDCARDS = ("0.0.0.0", "::")
_VERSION = "A2A-Version"
_JSON = ("application/json", "application/a2a+json")


class _Card:
    def __init__(self, config: ServeConfig, session: Session) -> None:
        self._config, self._session = config, session
        self._skills: list[AgentSkill] = []
        self._modified = formatdate(usegmt=True)

    async def get(self, request: Request) -> Response:
        await self._session.refresh()
        # The Host was checked, and is the one name by which this caller is known to reach us.
        url = (self._config.public_url or f"http://{request.headers['host']}").rstrip("/")
        card = build_card(self._config, self._session, url)
        if list(card.skills) != self._skills:
            self._skills, self._modified = list(card.skills), formatdate(usegmt=True)
        # Both versions' SDKs send the same request, so one that names no version is sent the fields of both.
        strict = request.headers.get("a2a-version", "").startswith("1") or request.url.path == CURRENT_CARD
        body = json.dumps(
            MessageToDict(card) if strict else agent_card_to_dict(card), sort_keys=True
        ).encode()
        tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
        headers = {
            "ETag": tag,
            "Cache-Control": "max-age=60",
            "Last-Modified": self._modified,
            "Vary": _VERSION,
        }
        if tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type="application/json")


class _Callers:
    """Names the caller. The rate is then counted by that name, as callers behind a proxy share an address."""

    def __init__(self, app: App, config: ServeConfig) -> None:
        self._app, self._tokens = app, config.tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] not in CARD_PATHS or scope["method"] not in ("GET", "HEAD"):
            caller = token_holder(Headers(scope=scope), self._tokens) if self._tokens else LOCAL
            if caller is None:
                why = "Send your token as `Authorization: Bearer TOKEN` or `X-API-Key: TOKEN`."
                return await JSONResponse({"error": why}, 401, {"WWW-Authenticate": "Bearer"})(
                    scope, receive, send
                )
            scope = {**scope, "auth": caller, "client": (f"caller {caller}", 0)}
        return await self._app(scope, receive, send)


class _VersionParameter:
    """A client may name its version in the query, but the SDK reads only the header."""

    def __init__(self, app: App) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pairs = QueryParams(scope["query_string"]).multi_items()
        if version := dict(pairs).get(_VERSION):
            scope = {
                **scope,
                "headers": [*scope["headers"], (b"a2a-version", version.encode())],
                "query_string": urlencode([pair for pair in pairs if pair[0] != _VERSION]).encode(),
            }
        return await self._app(scope, receive, send)


class _JsonOnly:
    """A web page can post a form or plain text to any port without asking, but not JSON."""

    def __init__(self, app: App) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)

        async def plainly(message: Message) -> None:
            """Not every 1.0 client knows the newer media type, so only one that names it is sent it."""
            if message["type"] == "http.response.start" and _JSON[1] not in headers.get("accept", ""):
                sent = MutableHeaders(scope=message)
                if sent.get("content-type") == _JSON[1]:
                    sent["content-type"] = _JSON[0]
            await send(message)

        bodiless = headers.get("content-length", "0") == "0" and "transfer-encoding" not in headers
        if bodiless or headers.get("content-type", "").partition(";")[0].strip().lower() in _JSON:
            return await self._app(scope, receive, plainly)
        error = ContentTypeNotSupportedError("Send the body as Content-Type: application/json.")
        if scope["path"] == "/":
            return await JSONResponse(build_error_response(None, error))(scope, receive, send)
        payload = build_rest_error_payload(error)
        payload["error"]["code"] = 415
        return await JSONResponse(payload, 415)(scope, receive, send)


def _hosts(config: ServeConfig) -> list[str]:
    hosts = [*LOOPBACK, config.host, config.public_host]
    if config.host in WILDCARDS:
        import psutil

        addresses = (each for group in psutil.net_if_addrs().values() for each in group)
        families = (socket.AF_INET, socket.AF_INET6)
        hosts += [socket.gethostname(), *(each.address for each in addresses if each.family in families)]
    return list(filter(None, hosts))


def build_app(config: ServeConfig, session: Session, handler: Handler, roster: Roster | None) -> App:
    card = _Card(config, session)
    routes = [
        *(Route(path, card.get) for path in CARD_PATHS),
        *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True),
        *create_rest_routes(handler, enable_v0_3_compat=True),
    ]
    app = _JsonOnly(_VersionParameter(FinalPauses(Starlette(routes=routes))))
    limited = RateLimit(BodyLimit(app, config.max_bytes), config.per_minute)
    return HostCheck(JoinRoutes(_Callers(limited, config), config, roster), _hosts(config))
