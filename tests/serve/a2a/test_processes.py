"""`podium serve` as its own process, with other programs as its callers."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.serve.a2a.kit import TOKENS, Caller, answer, client, receiver, run_of, spans, spawned, state
from tests.support.endpoint import Endpoint, call, say
from tests.support.harness import ScratchWorkspace, eventually
from tests.support.peers import peer_python

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
TOKEN = {"PODIUM_SERVE_TOKEN_ANN": TOKENS["ann"]}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
async def test_a_task_outlives_its_server_and_the_operator_approves_it(place, model, stop):
    release = threading.Event()
    write = call("files__write", path="a.txt", content="x")
    endpoint = model(lambda seen: release.wait(120) and ("Done." if seen.results else write))
    with spawned(place) as (process, url):
        async with client(url) as http:
            task = await Caller(http).begin("Write")
        await eventually(lambda: endpoint.requests)
        process.send_signal(stop)
        assert process.wait(60) == (0 if stop == signal.SIGTERM else -stop)
    release.set()
    assert place.show()["status"] == "interrupted"
    with spawned(place) as (_, url):
        assert "already in use" in place.podium("serve", "--port", url.rpartition(":")[2], code=2).stderr
        async with client(url) as http:
            caller = Caller(http)
            async with asyncio.timeout(90):
                while state(await caller.get(task)) != "auth_required":
                    await asyncio.sleep(0.05)
            updates = caller.stream("SubscribeToTask", id=task["id"])
            await anext(updates)
            place.podium("approve", run_of(task))
            assert state([each async for each in updates][-1]["statusUpdate"]) == "completed"
            assert answer(await caller.get(task)) == "Done." and place.read("a.txt") == "x"


def test_a_client_on_sdk_0_3_answers_approves_and_cancels(place, model):
    def script(seen):
        if len(seen.results) == 1:
            return call("files__write", path=seen.results[0], content="x")
        return (
            say("It is written.", chunk=3, pause=0.05)
            if seen.results
            else call("ask_user", question="Where?")
        )

    model(script)
    python = peer_python("a2a03")
    with spawned(place, "--approver", "ann", env=TOKEN) as (_, url):
        command = [python, Path(__file__).with_name("client03.py"), url, TOKENS["ann"]]
        done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    states = ["input-required", "auth-required", "completed", "canceled"]
    assert json.loads(done.stdout) == [{"states": states, "answers": [["It is written."]] * 2}] * 4
    assert len(list(place.root.glob("*.txt"))) == 4


@pytest.mark.parametrize("transport", ["JSONRPC", "HTTP+JSON"])
def test_fast_agent_gets_the_answer_once(place, model, tmp_path, transport):
    endpoint = model([say("Plums are purple.", chunk=3, pause=0.06)])
    program = peer_python("fast-agent").with_name("fast-agent")
    with spawned(place, "--agent", "writer") as (_, url):
        command = [program, "--no-update-check", "go", "--a2a", url, "--a2a-transport", transport]
        env = {name: place.env[name] for name in ("PATH", "HOME")}
        done = subprocess.run(
            [*command, "--model", "passthrough", "-q", "-m", "What colour?"],
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
    assert done.stdout.strip() == "Plums are purple.", done.stderr
    assert "What colour?" in endpoint.requests[0].user


def test_a_nested_team_is_approved_from_above_and_shares_one_trace(place, model, tmp_path):
    inner = ScratchWorkspace(tmp_path / "inner")
    tracer = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("tracer.py"))],
    }
    inner.write(".mcp.json", {"mcpServers": {"tracer": tracer}})
    inner.agent("coder")
    inner.trust()
    inner.podium("tools")

    def billing(seen):
        if seen.results:
            return seen.results[0]
        return (
            call("tracer__trace") if "TRACE" in seen.user else call("delegate", agent="coder", task="TRACE")
        )

    model(lambda seen: seen.results[0] if seen.results else call("delegate", agent="billing", task="Look"))
    with Endpoint(billing) as endpoint, receiver() as (collector, posts):
        shared = TOKEN | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector}
        inner.env |= endpoint.env() | shared
        place.env |= shared
        with spawned(inner, "--name", "billing", "--approver", "ann") as (_, url):
            place.configure(f'[remote_agents.billing]\nurl = "{url}"\ntoken_env = "PODIUM_SERVE_TOKEN_ANN"\n')
            place.podium("run", "Ask billing", code=3)
            place.podium("approve", "last")
            assert "tracer__trace" in place.podium("resume", "last", code=3).stderr
            place.podium("approve", "last")
            seen_by_server = place.podium("resume", "last").stdout

    outer, nested = place.events()[0], inner.events()[0]
    assert nested["trace"] == outer["trace"] and nested["chain"] == ["orchestrator", "billing"]
    found = {span.span_id.hex(): span for span in spans(posts)}
    assert {span.trace_id.hex() for span in found.values()} == {outer["trace"]}
    span, path = found[seen_by_server.partition(f"00-{outer['trace']}-")[2][:16]], []
    while span:
        path.insert(0, span.name)
        span = found.get(span.parent_span_id.hex())
    assert [name for name in path if name.startswith("invoke_agent")] == [
        f"invoke_agent {name}" for name in ("orchestrator", "billing", "orchestrator", "coder")
    ]
    assert path[-1] == "execute_tool tracer__trace"


def test_a_run_is_logged_without_loading_the_exporter(place, model):
    model(["Hi."])
    imports = place.podium("run", "Hi", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "podium.telemetry.recorder" in imports
    assert "opentelemetry.sdk" not in imports and "opentelemetry.exporter" not in imports
    assert '"kind": "turn"' in (place.home / "logs" / "podium.jsonl").read_text()
