"""`podium mcp serve` as its own process, with the SDK's client on its stdio."""

import json
import signal
import subprocess
import threading
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from tests.serve.mcp.kit import Agent, writes
from tests.support.endpoint import call
from tests.support.harness import PODIUM, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@asynccontextmanager
async def started(place, *flags, **options):
    arguments = [*PODIUM[1:], "mcp", "serve", "--workspace", str(place.root), *flags]
    async with Client(
        StdioServerParameters(command=PODIUM[0], args=arguments, env=place.env), **options
    ) as client:
        yield Agent(client)


async def test_a_person_approves_from_a_terminal(place, model):
    model(writes)
    async with started(place, mode="legacy") as agent:
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
        assert list(tools) == ["run", "run_flow", "wait", "follow_up", "cancel", "overview"]
        assert tools["run"].input_schema["required"] == ["prompt"]
        run = (await agent("run", prompt="Write"))["id"]
        place.podium("approve", run)
        assert (await agent("wait", run=run))["status"] == "completed"
    assert place.read("a.txt") == "x" and any("files__write" in line for line in agent.progress)


async def test_a_detached_run_finishes_after_its_client_has_gone(place, model):
    model(lambda seen: "Again." if "More" in seen.user else writes(seen))
    async with started(place, "--detach") as agent:
        first = await agent("run", prompt="More", wait_seconds=300)
        assert (await agent("follow_up", run=first["id"], prompt="Write", wait_seconds=300))[
            "status"
        ] == "waiting"
    place.podium("approve", first["id"])
    assert "Result:" in place.podium("wait", first["id"]).stdout and place.read("a.txt") == "x"


@pytest.mark.parametrize("stop", [signal.SIGTERM, None])
def test_a_signal_or_a_vanished_client_leaves_the_run_resumable(place, model, stop):
    release = threading.Event()
    endpoint = model(lambda seen: release.wait(120) and "Done.")
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "run", "arguments": {"prompt": "Think"}}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*PODIUM, "mcp", "serve"], cwd=place.root, env=place.env, text=True, **pipes
    ) as process:
        try:
            lines = ["not JSON", *(json.dumps({"jsonrpc": "2.0"} | each) for each in messages)]
            print(*lines, sep="\n", file=process.stdin, flush=True)
            wait_for(lambda: endpoint.requests)
            if stop:
                process.send_signal(stop)
            else:
                process.stdout.close()
                process.stdin.close()
            assert process.wait(60) == 0 and "Traceback" not in process.stderr.read()
        finally:
            release.set()
            process.kill()
    assert place.podium("resume", "last").stdout.strip() == "Done."


async def test_podium_among_its_own_servers_is_not_handed_its_own_task(place, model):
    endpoint = model(lambda seen: seen.results[0] if seen.results else call("podium__run", prompt="Deeper"))
    server = {"command": PODIUM[0], "args": [*PODIUM[1:], "mcp", "serve", "--yes"]}
    place.write(".mcp.json", {"mcpServers": {"podium": server}})
    place.trust()
    async with started(place, "--yes") as agent:
        done = await agent("run", prompt="Use podium run", wait_seconds=300)
        assert "would never end" in done["answer"]
        assert len((await agent("overview"))["runs"]) == 1 and len(endpoint.requests) == 2
