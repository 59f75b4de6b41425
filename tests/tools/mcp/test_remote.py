"""Streamable HTTP and SSE, against the SDK's own server on loopback."""

import asyncio
import json
import socket
import sys

import pytest
from starlette.responses import JSONResponse, Response

from podium.core.errors import UsageError
from podium.tools.mcp import connection, session
from podium.tools.mcp.types import FormReply, NotSent, OutcomeUnknown
from podium.workspace.specs import ServerSpec
from tests.support.harness import eventually
from tests.tools.mcp import modern
from tests.tools.mcp.support import HERE, address, reserve, serving, status

META = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "podium/call": "c1"}


class Front:
    """The server behind a gateway that can hide the new revision, or answer in the server's place."""

    def __init__(self, kind):
        self.effects, self.headers, self.instead, self.kind = [], [], None, kind
        server = modern.build(self.effects)
        self.app = server.sse_app(sse_path="/mcp") if kind == "sse" else server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        app = self.app
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            self.headers.append(headers)
            if self.kind == "old" and headers.get(b"mcp-method") == b"server/discover":
                app = Response(status_code=400)
            app = self.instead or app
        await app(scope, receive, send)


def remote(url, transport="auto", **more):
    return ServerSpec("s", transport=transport, url=f"{url}/mcp", **more)


@pytest.mark.parametrize(
    ("kind", "revision"), [("new", "2026-07-28"), ("old", "2025-11-25"), ("sse", "2025-11-25")]
)
async def test_everything_works_on_each_transport(listed, kind, revision):
    front = Front(kind)
    async with serving(front) as server:
        hub = await listed(remote(server.url, headers={"X-Team": "blue"}))
        assert status(hub).detail == f"MCP {revision}"
        added = await hub.call("s__add", {"a": 1, "b": 2})
        assert (added.text, added.output) == ("3", None)
        assert (await hub.call("s__trace", {}, meta=META)).text == " ".join(META.values())
        big = await hub.call("s__big", {})
        assert big.text == "x" * 5_000_000 + "\n[image/png, 1,000,000 bytes]"
        assert [(kind, data[:4], len(data)) for kind, data in big.images] == [
            ("image/png", b"\x89PNG", 1_000_000)
        ]

        assert (await hub.read_resource("notes://index")).text == "All notes"
        assert (await hub.read_resource("notes://page/7")).text == "Note 7"
        assert (await hub.read_resource("notes://missing")).is_error
        assert "No server lists it" in (await hub.read_resource("other://x")).text
        assert await hub.get_prompt("s__review", {"path": "a.py"}) == "Review a.py in a kind tone"
        with pytest.raises(UsageError, match="needs a value for: path"):
            await hub.get_prompt("s__review", {})

        seen = []
        call = asyncio.create_task(hub.call("s__wait", {}, progress=seen.append))
        await eventually(lambda: seen == ["Half (1/2)"])
        call.cancel()
        await eventually(lambda: "stopped" in front.effects)
        assert {headers.get(b"x-team") for headers in front.headers} == {b"blue"}
        await hub.close()


async def test_list_changes_arrive_on_the_new_revision(listed):
    async with serving(Front("new")) as server:
        hub = await listed(remote(server.url))
        await hub.call("s__grow", {})
        await eventually(lambda: "s__grown" in hub.tools)


async def test_forms_on_the_new_revision_survive_a_restart_of_podium(listed):
    front, reply = Front("new"), {"Which seat?": {"row": 4}, "Which meal?": {"dish": "soup"}}
    async with serving(front) as server:
        resume = None
        for _ in range(2):
            hub = await listed(remote(server.url))
            paused = await hub.call("s__book", {}, resume=resume)
            await hub.close()
            stored = json.loads(json.dumps(paused.continuation, sort_keys=True))
            resume = (stored, FormReply("accept", reply.pop(paused.form.message)))
        assert front.effects == []
        hub = await listed(remote(server.url))
        assert (await hub.call("s__book", {}, resume=resume)).text == "4 window soup"
        stale = await hub.call("s__book", {}, resume=(stored | {"state": "expired"}, resume[1]))
        assert stale.is_error
        with pytest.raises(NotSent, match="another version"):
            await hub.call("s__book", {}, resume=(stored | {"version": 2}, resume[1]))
        assert front.effects == ["book"]


async def test_forms_on_an_old_revision_reach_the_call_that_caused_them(listed):
    def person(row):
        async def elicit(form):
            return FormReply("accept", {"row": row} if "seat" in form.message else {"dish": f"dish{row}"})

        return elicit

    async with serving(Front("old")) as server:
        hub = await listed(remote(server.url))
        outputs = await asyncio.gather(*(hub.call("s__book", {}, elicit=person(row)) for row in range(4)))
        assert [output.text for output in outputs] == [f"{row} window dish{row}" for row in range(4)]


async def test_the_new_revision_over_stdio(listed):
    hub = await listed(ServerSpec("s", command=sys.executable, args=(str(HERE / "modern.py"),)))
    assert status(hub).detail == "MCP 2026-07-28"
    assert (await hub.call("s__book", {})).form.message == "Which seat?"


@pytest.mark.parametrize("kind", ["new", "old", "sse"])
async def test_a_connection_dropped_under_a_call_is_an_unknown_outcome(listed, kind):
    front = Front(kind)
    async with serving(front) as server:
        hub = await listed(remote(server.url))
        seen = []
        call = asyncio.create_task(hub.call("s__wait", {}, progress=seen.append))
        await eventually(lambda: seen)
        server.drop_connections()
        with pytest.raises(OutcomeUnknown):
            await call
        await hub.connect("s__add")
        assert (await hub.call("s__add", {"a": 1, "b": 1})).text == "2"
        assert front.effects.count("waiting") == 1


async def test_what_a_gateway_answers_decides_whether_a_call_may_have_run(listed):
    front = Front("new")
    rpc_error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": "upstream timed out"}}
    unknown = [
        *(Response(status_code=code) for code in (202, 408, 500, 502)),
        JSONResponse(rpc_error, 504),
        Response("<html>", media_type="text/html"),
        Response("{", media_type="application/json"),
        Response("data: {\n\n", media_type="text/event-stream"),
    ]
    async with serving(front) as server:
        hub = await listed(remote(server.url))
        for front.instead in unknown:
            with pytest.raises(OutcomeUnknown):
                await hub.call("s__add", {"a": 1, "b": 1})
        for code in (403, 404, 413, 429):
            front.instead = Response(status_code=code)
            with pytest.raises(NotSent, match=f"HTTP {code}"):
                await hub.call("s__add", {"a": 1, "b": 1})


async def test_a_drop_after_a_redirect_is_still_an_unknown_outcome(listed):
    front = Front("new")

    async def redirect_then_drop(scope, receive, send):
        if scope["path"] == "/mcp":
            await Response(status_code=307, headers={"Location": "/moved"})(scope, receive, send)
        else:
            server.drop_connections()

    async with serving(front) as server:
        hub = await listed(remote(server.url))
        front.instead = redirect_then_drop
        with pytest.raises(OutcomeUnknown):
            await hub.call("s__add", {"a": 1, "b": 1})


async def test_closing_does_not_wait_for_a_server_that_ignores_the_goodbye(listed, monkeypatch):
    front, released = Front("old"), asyncio.Event()
    monkeypatch.setattr(connection, "_STOP_SECONDS", 0.2)
    async with serving(front) as server:
        hub = await listed(remote(server.url))
        front.instead = lambda *_: released.wait()
        await hub.close()
        await eventually(lambda: not [task for task in asyncio.all_tasks() if task.get_name() == "mcp s"])
        released.set()


async def test_a_server_that_is_down_is_not_sent_to_and_is_found_when_it_comes_up(listed, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_BACKOFF", 0.2)
    listener = reserve()
    hub = await listed(remote(address(listener)))
    assert "cannot be reached" in status(hub).detail
    where = listener.getsockname()
    async with serving(Front("new"), listener):
        await eventually(lambda: status(hub).state == "ready")
    with socket.socket() as closed:
        closed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        closed.bind(where)
        with pytest.raises(NotSent, match="cannot be reached"):
            await hub.call("s__add", {"a": 1, "b": 1})


async def test_a_forgotten_session_is_not_sent_to_and_is_noticed_after_a_pause(listed, monkeypatch):
    front = Front("old")

    async def forget():
        session_id = front.headers[-1][b"mcp-session-id"]

        async def forgetful(scope, receive, send):
            headers = dict(scope["headers"])
            gone = session_id in headers.values() or b"mcp-method" in headers
            await (Response(status_code=404) if gone else front.app)(scope, receive, send)

        front.instead = forgetful

    async with serving(front) as server:
        hub = await listed(remote(server.url))
        await forget()
        with pytest.raises(NotSent, match="no longer knows this session"):
            await hub.call("s__add", {"a": 1, "b": 1})
        await hub.call("s__add", {"a": 1, "b": 1})
        await forget()
        monkeypatch.setattr(session, "TRUSTED_IDLE_SECONDS", 0)
        await hub.call("s__add", {"a": 1, "b": 1})
        assert front.effects == ["add", "add"]


async def test_a_wrong_address_or_token_is_named(listed):
    front = Front("new")
    async with serving(front) as server:
        assert "HTTP 404. Check its 'url'" in status(await listed(remote(f"{server.url}/wrong"))).detail
        front.instead = Response(status_code=401)
        hub = await listed(remote(server.url, headers={"Authorization": "Bearer old-token"}))
        assert status(hub).detail == "It refused the credentials (HTTP 401). Check its 'headers'."
        hub = await listed(remote(server.url, headers={"Authorization": "Bearer two\nlines"}))
        assert "character that HTTP cannot carry" in status(hub).detail
