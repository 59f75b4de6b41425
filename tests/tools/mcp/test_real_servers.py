"""Servers that other people wrote."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess

import pytest

from podium.tools.mcp.types import FormReply
from podium.workspace.specs import ServerSpec
from tests.support.harness import eventually
from tests.tools.mcp import installs
from tests.tools.mcp.support import reserve, status

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def npm():
    return {"PATH": installs.npm_path()}


def accepting(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.asynccontextmanager
async def everything(transport, env):
    if transport == "stdio":
        yield ServerSpec("s", command="mcp-server-everything", env=env)
        return
    with reserve() as listener:
        port = listener.getsockname()[1]
    command = ["mcp-server-everything", transport]
    with subprocess.Popen(command, env=env | {"PORT": str(port)}, stdout=subprocess.DEVNULL) as process:
        try:
            await eventually(lambda: accepting(port))
            path = "sse" if transport == "sse" else "mcp"
            yield ServerSpec("s", transport="auto", url=f"http://127.0.0.1:{port}/{path}")
        finally:
            process.kill()


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
async def test_server_everything(listed, npm, paths, transport):
    async def fill_in(form):
        assert "name" in form.schema["properties"]
        return FormReply("accept", {"name": "Ada Lovelace"})

    async with everything(transport, npm) as spec:
        hub = await listed(spec)
        assert status(hub).state == "ready", status(hub)
        assert (await hub.call("s__echo", {"message": "你好"})).text == "Echo: 你好"
        assert hub.validate("s__get-sum", {"a": "1"})
        assert (await hub.call("s__get-tiny-image", {})).images[0][1].startswith(b"\x89PNG")
        weather = await hub.call("s__get-structured-content", {"location": "Chicago"})
        assert "temperature" in json.loads(weather.output or weather.text)

        seen = []
        await hub.call(
            "s__trigger-long-running-operation", {"duration": 0.6, "steps": 3}, progress=seen.append
        )
        assert seen[:2] == ["1/3", "2/3"]

        # It adds these once it has seen what the client can do.
        await eventually(lambda: {"s__trigger-elicitation-request", "s__get-roots-list"} <= set(hub.tools))
        assert "Ada Lovelace" in (await hub.call("s__trigger-elicitation-request", {}, elicit=fill_in)).text
        assert paths.root.as_uri() in (await hub.call("s__get-roots-list", {})).text

        document = next(item for item in hub.resources.values() if not item.template)
        read, made = await asyncio.gather(
            *map(hub.read_resource, (document.uri, "demo://resource/dynamic/blob/1"))
        )
        assert read.text.startswith("#")
        assert "Resource 1" in made.text
        assert "Oslo" in await hub.get_prompt("s__args-prompt", {"city": "Oslo"})
        await hub.close()


async def test_server_filesystem_keeps_to_the_folder_it_was_given(listed, npm, paths):
    (paths.root / "docs").mkdir()
    (paths.root / "private.txt").write_text("private")
    hub = await listed(ServerSpec("s", command="mcp-server-filesystem", args=("docs",), env=npm))
    await eventually(lambda: any("from MCP roots" in line for line in status(hub).log))
    await hub.call("s__write_file", {"path": str(paths.root / "docs/a.txt"), "content": "é"})
    assert (paths.root / "docs/a.txt").read_text() == "é"
    assert (await hub.call("s__read_text_file", {"path": str(paths.root / "private.txt")})).is_error


async def test_mcp_server_git(listed, paths):
    python = installs.python_with("git", "mcp-server-git==2026.10.19")
    subprocess.run(["git", "init", "-q"], cwd=paths.root, check=True, env={"PATH": os.environ["PATH"]})
    (paths.root / "a.txt").write_text("a")
    hub = await listed(ServerSpec("s", command=python, args=("-m", "mcp_server_git")))
    here = {"repo_path": str(paths.root)}
    for tool, arguments in [("add", {"files": ["a.txt"]}), ("commit", {"message": "First steps"})]:
        assert hub.validate(f"s__git_{tool}", here | arguments) is None
        assert not (await hub.call(f"s__git_{tool}", here | arguments)).is_error
    assert "First steps" in (await hub.call("s__git_log", here)).text


OLD_SERVER = """
from mcp.server.fastmcp import FastMCP
server = FastMCP("old")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
server.run()
"""


async def test_a_server_built_on_mcp_1_6(listed):
    python = installs.python_with("mcp-1.6", "mcp==1.6.0", "pydantic==2.12.5", "pydantic-settings==2.8.1")
    hub = await listed(ServerSpec("s", command=python, args=("-c", OLD_SERVER)))
    assert status(hub).detail == "MCP 2024-11-05"
    assert (await hub.call("s__add", {"a": 1, "b": 2})).text == "3"
