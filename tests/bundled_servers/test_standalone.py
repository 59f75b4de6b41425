import asyncio
import os
import signal
import subprocess

import httpx
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from podium_servers.shared import http_middleware
from podium_servers.standalone import without_keys
from tests.bundled_servers.kit import Sleeper, server_command
from tests.support.harness import eventually


async def echo(scope, receive, send):
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message["body"], message["more_body"]
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": body})


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost:1")


@pytest.fixture
def env(tmp_path):
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "OPENAI_API_KEY": "sk-test"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Authorization": "bearer right", "Host": "[::1]:8", "Origin": "http://127.0.0.1:3"}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": b"Bearer \xff"}, 401),
        ({"Authorization": "Basic right"}, 401),
        ({"Host": "localhost.elsewhere.test"}, 421),
        ({"Origin": "https://elsewhere.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_token_host_and_origin(headers, status):
    client = client_of(http_middleware.guarded(echo, token="right"))
    assert (await client.get("/", headers={"Authorization": "Bearer right", **headers})).status_code == status


async def test_public_paths_and_body_size():
    async def chunks(count):
        for _ in range(count):
            yield b"12345"

    client = client_of(http_middleware.guarded(echo, token="right", public=["/card"], max_bytes=10))
    assert (await client.post("/card", content=chunks(2))).text == "1234512345"
    assert (await client.post("/card", content=chunks(3))).status_code == 413
    assert (await client.post("/card", content=b"x" * 11)).status_code == 413
    assert (await client.get("/card/more")).status_code == 401


async def test_the_rate_limit_says_when_to_return():
    now = 0
    client = client_of(http_middleware.RateLimit(echo, 2, clock=lambda: now))
    replies = [await client.get("/") for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    now += int(replies[2].headers["Retry-After"])
    assert now == 30
    assert [(await client.get("/")).status_code for _ in range(2)] == [200, 429]


def test_key_like_variables_are_dropped():
    kept = dict.fromkeys(
        ["PATH", "PWD", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM", "GIT_CONFIG_KEY_0"], "x"
    )
    keys = dict.fromkeys(["OPENAI_API_KEY", "PODIUM_SERVER_TOKEN", "PGPASSWORD", "AWS_ACCESS_KEY_ID"], "x")
    assert without_keys({**kept, **keys, "DB": "postgres://me:pw@db/x"}) == kept


@pytest.mark.parametrize(
    ("arguments", "why"), [(["database"], "--database"), (["files", "--root", "gone"], "not a folder")]
)
def test_bad_usage(root, env, arguments, why):
    done = subprocess.run(server_command(*arguments), cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode == 2 and why in done.stderr.splitlines()[-1]


async def test_files_over_stdio_protect_podiums_configuration(root, env):
    program, *arguments = server_command("files", "--root", root)
    async with mcp.Client(mcp.StdioServerParameters(command=program, args=arguments, env=env)) as client:
        assert (await client.call_tool("write", {"path": ".mcp.json", "content": "x"})).is_error
        await client.call_tool("write", {"path": "a", "content": "x"})
    assert os.listdir(root) == ["a"]


async def test_shell_over_http_until_it_is_terminated(root, env):
    command = server_command("shell", "--root", root, "--http", "--no-sandbox")
    process = await asyncio.create_subprocess_exec(*command, env=env, stderr=subprocess.PIPE)
    sleeper = Sleeper()

    async def use(url, token):
        async with httpx2.AsyncClient(trust_env=False, timeout=90) as http:
            assert (await http.post(url)).status_code == 401
            http.headers["Authorization"] = f"Bearer {token}"
            async with mcp.Client(streamable_http_client(url, http_client=http)) as client:
                await client.call_tool("run", {"command": f"env > env.txt; {sleeper} & wait"})

    try:
        _, url, token = [(await process.stderr.readline()).decode().split()[-1] for _ in range(3)]
        assert url.startswith("http://127.0.0.1:")
        using = asyncio.create_task(use(url, token))
        await eventually(lambda: using.done() or sleeper.running())
        assert not using.done(), using.exception()
    finally:
        process.terminate()
        await process.communicate()
    await asyncio.gather(using, return_exceptions=True)
    assert process.returncode == -signal.SIGTERM and not sleeper.running()
    seen = (root / "env.txt").read_text()
    assert "HOME=" in seen and "sk-test" not in seen
