import asyncio
from urllib.parse import parse_qsl, urlencode

import httpx2
import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from podium.core.errors import PodiumError, UsageError
from podium.tools.mcp.types import NotSent
from podium.workspace.specs import ServerSpec
from tests.support.harness import eventually
from tests.tools.mcp import modern
from tests.tools.mcp.support import scripted, serving, status


class Guarded:
    """An MCP server that is its own authorization server. A call needs the scope `write`."""

    def __init__(self):
        self.effects, self.tokens, self.grants, self.scope, self.consent = [], {}, [], "", True
        self.app = modern.build(self.effects).streamable_http_app()

    async def __call__(self, scope, receive, send):
        answer = await self.answer(Request(scope, receive)) if scope["type"] == "http" else None
        await (answer or self.app)(scope, receive, send)

    async def answer(self, request):
        origin, query = str(request.base_url).rstrip("/"), request.query_params
        match request.url.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return JSONResponse({"resource": f"{origin}/mcp", "authorization_servers": [origin]})
            case "/.well-known/oauth-authorization-server":
                urls = {
                    f"{name}_endpoint": f"{origin}/{name}"
                    for name in ("authorization", "token", "registration")
                }
                return JSONResponse({"issuer": origin, "code_challenge_methods_supported": ["S256"], **urls})
            case "/registration":
                return JSONResponse(await request.json() | {"client_id": "podium"}, 201)
            case "/authorization":
                self.scope = query.get("scope", "")
                verdict = {"code": "1"} if self.consent else {"error": "access_denied"}
                return RedirectResponse(
                    f"{query['redirect_uri']}?{urlencode({'state': query['state'], **verdict})}"
                )
            case "/token":
                self.grants.append(dict(parse_qsl((await request.body()).decode()))["grant_type"])
                token = f"token-{len(self.grants)}"
                self.tokens[f"Bearer {token}"] = self.scope
                return JSONResponse({"access_token": token, "token_type": "Bearer", "refresh_token": "again"})
        granted = self.tokens.get(request.headers.get("authorization"))
        if granted is None:
            return Response(status_code=401, headers={"WWW-Authenticate": 'Bearer scope="read"'})
        if request.headers.get("mcp-method") == "tools/call" and "write" not in granted:
            challenge = 'Bearer error="insufficient_scope", scope="write"'
            return Response(status_code=403, headers={"WWW-Authenticate": challenge})
        return None


async def sign_in(hub):
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        visits = []
        try:
            return await hub.sign_in("s", lambda url: visits.append(asyncio.create_task(browser.get(url))))
        finally:
            await asyncio.gather(*visits)


@pytest.fixture
def browser(tmp_path, child_env):
    """A desktop whose browser only notes that it was opened."""
    for name in ("xdg-open", "open"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho $1 > {tmp_path}/opened\n")
        (tmp_path / name).chmod(0o700)
    child_env.update(PATH=str(tmp_path), DISPLAY=":0")
    return tmp_path / "opened"


async def test_signing_in_stepping_up_refreshing_and_signing_out(listed, paths, browser):
    guarded = Guarded()
    async with serving(guarded) as server:
        spec = ServerSpec("s", transport="http", url=f"{server.url}/mcp")
        hub = await listed(spec)
        assert status(hub).state == "needs sign-in"
        assert "podium mcp login s" in status(hub).detail
        assert (await sign_in(hub)).state == "ready"
        assert (paths.data / "oauth" / "oauth.sqlite3").stat().st_mode & 0o777 == 0o600

        with pytest.raises(NotSent, match="podium mcp login s"):
            await hub.call("s__add", {"a": 1, "b": 2})
        assert status(hub).state == "needs sign-in"
        await sign_in(await listed(spec))
        assert (await hub.call("s__add", {"a": 1, "b": 2})).text == "3"
        assert (status(hub).state, guarded.scope) == ("ready", "read write")

        guarded.tokens.clear()
        assert (await hub.call("s__add", {"a": 2, "b": 2})).text == "4"
        assert guarded.grants == ["authorization_code", "authorization_code", "refresh_token"]

        await hub.sign_out("s")
        with pytest.raises(NotSent, match="podium mcp login s"):
            await hub.call("s__add", {"a": 1, "b": 2})
        assert guarded.effects == ["add", "add"]
        assert not browser.exists()


async def test_the_console_opens_a_browser_on_request_and_reports_a_refusal(listed, browser):
    guarded = Guarded()
    guarded.consent = False
    async with serving(guarded) as server:
        hub = await listed(ServerSpec("s", transport="http", url=f"{server.url}/mcp"), interactive=True)
        assert not browser.exists()
        with pytest.raises(PodiumError, match="Cannot sign in to 's'"):
            await sign_in(hub)
        await eventually(lambda: browser.exists() and browser.read_text().startswith("http://127.0.0.1:"))


async def test_metadata_that_points_at_another_authority_is_refused(listed):
    class Confused(Guarded):
        async def answer(self, request):
            if request.url.path == "/.well-known/oauth-authorization-server":
                return JSONResponse({"issuer": other.url, "token_endpoint": f"{other.url}/token"})
            return await super().answer(request)

    async with serving(Guarded()) as other, serving(Confused()) as server:
        hub = await listed(ServerSpec("s", transport="http", url=f"{server.url}/mcp"))
        with pytest.raises(PodiumError, match="different issuer"):
            await sign_in(hub)


async def test_mistakes_in_the_settings_are_named(listed):
    async with serving(Guarded()) as server:
        for oauth, named in [
            ({"grant": "magic"}, "'magic'"),
            ({"grant": "client_credentials"}, "'client_id'"),
        ]:
            hub = await listed(ServerSpec("s", transport="http", url=f"{server.url}/mcp", oauth=oauth))
            assert named in status(hub).detail
    with pytest.raises(UsageError, match="only servers with a 'url'"):
        await (await listed(scripted())).sign_in("s", print)
