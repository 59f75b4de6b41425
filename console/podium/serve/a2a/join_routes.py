"""`POST /join` and `DELETE /join/NAME`, by which an agent joins the team, renews its lease and leaves."""

import hmac
import json
import re
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from podium.client.joining import NameTaken, Roster
from podium.core.errors import UsageError
from podium.core.text import clean_data
from podium.serve.a2a.config import JOIN_VARIABLE, ServeConfig
from podium_servers.shared.http_middleware import App, BodyLimit, RateLimit, Receive, Scope, Send

MAX_BYTES = 1 << 20
_PATH = re.compile(r"/join(?:/([\w-]*))?")
_PROXIED = ("forwarded", "x-forwarded-for", "x-real-ip")


def token_holder(headers: Headers, tokens: Mapping[str, str]) -> str | None:
    """The name of the token that a request carries."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = (token if scheme.lower() == "bearer" else headers.get("x-api-key", "")).strip().encode()
    known = [name for name, each in tokens.items() if hmac.compare_digest(given, each.encode())]
    return known[0] if known else None


def _error(status: int, why: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"error": why}, status, headers)


class JoinRoutes:
    """Answers the two routes, for join tokens alone, and passes every other request to `app`."""

    def __init__(self, app: App, config: ServeConfig, roster: Roster | None) -> None:
        self._app, self._config, self._roster = app, config, roster
        self._guarded = RateLimit(BodyLimit(self._answer, MAX_BYTES), config.per_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = _PATH.fullmatch(scope["path"])
        # Any other request under /join/ may be for an A2A tenant of that name.
        if not path or (path[1] and scope["method"] != "DELETE"):
            return await self._app(scope, receive, send)
        headers, config = Headers(scope=scope), self._config
        if owner := token_holder(headers, config.join_tokens):
            hidden = config.public_url or any(name in headers for name in _PROXIED)
            sender = None if hidden else scope["client"][0]
            joining = {"client": (owner, 0), "joining": (owner, sender, path[1])}
            return await self._guarded({**scope, **joining}, receive, send)
        if not config.join_tokens:
            refusal = _error(403, f"This team lets no agent join. Its operator must set {JOIN_VARIABLE}.")
        elif token_holder(headers, config.tokens):
            refusal = _error(
                403, "That is a caller's token, which does not permit joining. Send a join token."
            )
        else:
            why = "Send one of the team's join tokens, as `Authorization: Bearer TOKEN`."
            refusal = _error(401, why, {"WWW-Authenticate": "Bearer"})
        return await refusal(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._respond(Request(scope, receive), *scope["joining"])
        except UsageError as error:
            response = _error(409 if isinstance(error, NameTaken) else 400, str(error))
        await response(scope, receive, send)

    async def _respond(self, request: Request, owner: str, sender: str | None, name: str | None) -> Response:
        assert self._roster is not None
        if name:
            if await self._roster.dismiss(owner, name):
                return Response(status_code=204)
            return _error(404, "No agent of that name has joined with this token.")
        if request.method != "POST":
            return _error(405, "Join with POST /join, and leave with DELETE /join/NAME.", {"Allow": "POST"})
        try:
            body = clean_data(json.loads(await request.body()))
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise UsageError('The body must be a JSON object, such as {"url": "http://HOST:PORT"}.')
        name, lease = await self._roster.admit(owner, body, sender)
        return JSONResponse({"name": name, "url": lease.url, "lease": lease.seconds})
