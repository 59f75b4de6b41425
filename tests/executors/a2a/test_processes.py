"""The real command, with agents in processes of their own."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from podium.core import commands
from tests.support.endpoint import KEY, Endpoint, call, say
from tests.support.harness import PODIUM, ScratchWorkspace, statuses, wait_for
from tests.support.peers import peer_python

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
HERE = Path(__file__).parent


class Process:
    def __init__(self, command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.child = subprocess.Popen(list(map(str, command)), **(pipes | options))

    def ask(self, line=""):
        print(line, file=self.child.stdin, flush=True)
        return json.loads(self.child.stdout.readline())

    def wait_on(self, port):
        def listening():
            assert self.child.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(listening, 300)

    def stop(self):
        self.child.kill()
        self.child.communicate()


@pytest.fixture
def launch(place):
    started = []

    def start(*command, announces=True, **options):
        started.append(process := Process(command, **({"env": place.env} | options)))
        process.url = process.child.stdout.readline().strip() if announces else None
        return process

    yield start
    for process in started:
        if process.child.returncode is None:
            process.stop()


@pytest.fixture
def agent(launch):
    return lambda name, tag="any": launch(sys.executable, HERE / "peer.py", name, tag)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def flow(place, *steps):
    return place.write("flow.json", {"flow": "f", "steps": steps})


def has_task_id(place):
    return '"open":true' in place.podium("events", "last", code=None).stdout.replace(" ", "")


def test_a_flow_runs_in_order_takes_its_failure_branch_and_outlives_an_endpoint(place, agent):
    agents = {name: agent(name, tag) for name, tag in (("a", "verify"), ("b", "refund"), ("c", "notify"))}
    for each in agents.values():
        assert "Added" in place.podium("agents", "add", each.url).stdout
    path = flow(
        place,
        {"step": "verify", "agent": "verify", "task": "slow", "next": "refund"},
        {
            "step": "refund",
            "agent": "refund",
            "task": "{{ input.say }}",
            "next": "notify",
            "on_fail": "sorry",
        },
        {"step": "notify", "agent": "notify", "task": "after {{ steps.refund.result }}", "next": "done"},
        {"step": "sorry", "agent": "notify", "task": "bare sorry"},
    )
    run = place.spawn("run", "--flow", path, "--input", '{"say": "pay"}', "--yes")
    wait_for(lambda: agents["a"].ask()["heard"])
    assert not agents["b"].ask()["heard"]
    agents["b"].stop()
    place.podium("agents", "add", agent("b2", "refund").url, "--name", "b", "--replace")
    agents["a"].ask("release")
    assert run.communicate(timeout=120)[0] == "c: after b2: pay\n" and run.returncode == 0

    failed = place.podium("run", "--flow", path, "--input", '{"say": "fail no funds"}', "--yes")
    assert failed.stdout.startswith("sorry") and "no funds" in failed.stdout
    ended = {"verify": "completed", "refund": "failed", "notify": "skipped", "sorry": "completed"}
    assert statuses(place.show()) == ended


async def test_an_agent_added_while_podium_is_open_is_used_at_once(place, agent, open_team):
    team = await open_team()
    place.podium("agents", "add", agent("fourth", "audit").url)
    assert (await team.ask("@audit the books", yes=True))["answer"] == "fourth: the books"


def test_after_a_kill_the_task_is_reattached_or_cancelled(place, agent):
    helper = agent("helper")
    place.podium("agents", "add", helper.url)
    for ending in ("cancel", "resume"):
        heard = len(helper.ask()["heard"])
        run = place.spawn("run", "--agent", "helper", "slow", "--yes")
        wait_for(lambda heard=heard: len(helper.ask()["heard"]) > heard and has_task_id(place))
        run.kill()
        run.communicate()
        helper.ask("release" if ending == "resume" else "")
        place.podium(ending, "last")
    assert place.show()["answer"] == "begun; helper finished"
    assert helper.ask()["heard"] == ["slow", "slow"] and len(helper.ask()["cancelled"]) == 1


def test_the_agents_commands(place, agent, dead_url):
    helper = agent("helper", "sums")

    def listed():
        return {each["name"]: each for each in json.loads(place.podium("agents", "--json").stdout)}

    assert "is not a URL" in place.podium("agents", "add", "nowhere", code=2).stderr
    assert dead_url in place.podium("agents", "add", dead_url, code=2).stderr
    tried = place.podium("agents", "add", f"{helper.url}/x.json", code=2).stderr
    assert f"{helper.url}/x.json (HTTP 404)" in tried
    assert "local agent" in place.podium("agents", "add", helper.url, "--name", "coder", code=2).stderr
    assert not (place.root / "podium.toml").exists()
    place.podium("agents", "add", helper.url)
    assert "--name" in place.podium("agents", "add", f"{helper.url}/", code=2).stderr
    assert "to move it" in place.podium("agents", "add", f"{helper.url}/", "--replace", code=2).stderr
    assert [listed()["helper"][key] for key in ("remote", "health", "capabilities")] == [
        True,
        "healthy",
        ["helper-skill", "sums"],
    ]
    imports = place.podium("agents", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " a2a.types" not in imports and "podium.team.registry" in imports
    assert "serves the card of 'helper'" in place.podium("doctor", code=None).stdout
    place.podium("agents", "drain", "helper")
    assert listed()["helper"]["health"] == "draining"
    place.podium("agents", "drain", "helper", "--undo")
    helper.stop()
    assert "down" in place.podium("agents", "--check").stdout
    place.podium("agents", "remove", "helper")
    assert "helper" not in listed()


@pytest.mark.parametrize(
    ("transport", "claim"), [("JSONRPC", "0.3.0"), ("HTTP+JSON", "0.3.0"), ("JSONRPC", "1.0")]
)
async def test_a_peer_on_sdk_0_3(place, launch, open_team, transport, claim):
    place.podium("agents", "add", launch(peer_python("a2a03"), HERE / "peer_0_3.py", transport, claim).url)
    team = await open_team()
    assert (await team.ask("@old-timer ask", yes=True))["waiting"][0]["title"] == "Which city?"
    assert (await team.decide("answer", text="Oslo"))["answer"] == 'old: Oslo\n{"n": 3}'
    assert (await team.say("@legacy quiet"))["answer"].startswith("old: quiet")
    await team.say("@legacy ask")
    assert (await team.send(commands.Cancel()))["tool_calls"][-1]["status"] == "cancelled"


def test_fast_agent(place, launch, tmp_path):
    port = free_port()
    with Endpoint(lambda seen: say(f"Heard {len(seen.texts('user'))}: {seen.user}", chunk=3)) as endpoint:
        # Its update check is off, its telemetry is off by default, and its model is ours.
        command = [peer_python("fast-agent").with_name("fast-agent"), "--no-update-check", "serve", "a2a"]
        env = place.env | {"GENERIC_BASE_URL": endpoint.url, "GENERIC_API_KEY": KEY}
        options = ["--model", "generic.mock", "--host", "127.0.0.1", "--port", port]
        server = launch(*command, *options, announces=False, env=env, cwd=tmp_path / "user", stdout=None)
        server.wait_on(port)
        place.podium("agents", "add", f"http://127.0.0.1:{port}", "--name", "fast")
        assert (
            place.podium("run", "--agent", "fast", "hello there", "--yes").stdout == "Heard 1: hello there\n"
        )
        again = place.podium("run", "--agent", "fast", "and again", "--yes", "--continue", "last")
        assert again.stdout == "Heard 2: and again\n"


async def test_a_cycle_across_served_teams_stops_for_the_operator(tmp_path, join, launch, model, open_team):
    def relay(seen):
        first, _, rest = seen.first_user.partition(" ")
        if seen.results or not rest:
            return say(f"({seen.results[0]})" if seen.results else first)
        return call("delegate", agent=first, task=rest)

    endpoint, ports = model(relay), {"a": free_port(), "b": free_port()}
    places, servers = {name: ScratchWorkspace(tmp_path / name) for name in ports}, {}
    for name, other in ("ab", "ba"):
        each = places[name]
        each.configure(f'[remote_agents.{other}]\nurl = "http://127.0.0.1:{ports[other]}"')
        command = [*PODIUM, "serve", "--port", ports[name], "--name", name, "--yes"]
        servers[name] = launch(*command, announces=False, cwd=each.root, env=each.env | endpoint.env())
    for name, server in servers.items():
        server.wait_on(ports[name])
    join(a=f"http://127.0.0.1:{ports['a']}")
    team = await open_team()
    (waiting,) = (await team.ask("@a b a end", yes=True))["waiting"]
    assert waiting["kind"] == "limit" and "cycle: orchestrator → a → b → a" in waiting["title"]
    assert "waits for its own operator" in next(iter(team.run.state.requests.values())).why
    assert (await team.decide("approve"))["status"] == "waiting"
    assert (await team.decide("reject"))["status"] == "failed"
    wait_for(lambda: places["b"].show()["status"] == "cancelled")
    assert len(endpoint.requests) == 2
