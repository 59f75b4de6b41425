"""`podium acp` as a process: under acpx, on a bare pipe, and in front of a cluster."""

import json
import shlex
import signal
import subprocess

import pytest
from acp import schema as acp

from tests.serve.acp.kit import editing
from tests.support import cluster
from tests.support.endpoint import call, say
from tests.support.harness import PODIUM, wait_for
from tests.support.outside_programs import loopback_only, set_up
from tests.support.scripted_agent import ScriptedAgent

pytestmark = pytest.mark.slow


@loopback_only("acpx")
def test_acpx_approves_denies_and_cannot_raise_a_limit(place, model):
    def script(seen):
        return (
            "Finished."
            if seen.results
            else call("files__write", path=seen.first_user.split()[0], content="x")
        )

    def acpx(flag, name, *options):
        agent = shlex.join([*PODIUM, "acp", *options])
        command = [*set_up(place, "acpx"), "--agent", agent, flag, "exec", name]
        return subprocess.run(command, cwd=place.root, env=place.env, capture_output=True, text=True)

    endpoint = model(script)
    done = acpx("--approve-all", "yes.txt")
    assert done.returncode == 0 and "Finished." in done.stdout, done.stdout + done.stderr
    assert place.read("yes.txt") == "x" and place.show()["answer"] == "Finished."
    assert acpx("--deny-all", "no.txt").returncode == 5 and not (place.root / "no.txt").exists()
    before = len(endpoint.requests)
    assert "limit of 1" in acpx("--approve-all", "capped.txt", "--max-calls", "1").stdout
    assert len(endpoint.requests) == before + 1


def test_stdout_holds_only_the_protocol_and_a_signal_leaves_the_run_resumable(place, model):
    endpoint = model(
        [call("shell__run", command="echo noise; cat"), say("Half", fault="hang", after=2), "Whole."]
    )
    place.write(".podium/agents/broken.md", "---\nname: broken\n")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    place.configure('[permissions]\nallow = ["shell__run"]\n')
    with subprocess.Popen([*PODIUM, "acp"], cwd="/", env=place.env, text=True, **pipes) as podium:

        def send(method, **params):
            print(
                json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}),
                file=podium.stdin,
            )
            podium.stdin.flush()
            return json.loads(podium.stdout.readline())

        try:
            podium.stdin.write("not JSON\n")
            assert send("initialize", protocolVersion=99)["error"]["code"] == -32700
            assert json.loads(podium.stdout.readline())["result"]["protocolVersion"] == 1
            run = send("session/new", cwd=str(place.root), mcpServers=[])["result"]["sessionId"]
            first = send("session/prompt", sessionId=run, prompt=[{"type": "text", "text": "Go"}])
            wait_for(lambda: len(endpoint.requests) == 2)
            podium.send_signal(signal.SIGTERM)
            rest = [first, *map(json.loads, podium.stdout)]
            assert (podium.wait(60), podium.stderr.read()) == (0, "")
        finally:
            podium.kill()
    assert {each["jsonrpc"] for each in rest} == {"2.0"} and "broken.md" in str(rest)
    assert place.podium("resume", run).stdout.strip() == "Whole."


def test_it_explains_itself_without_an_editor_and_logs_in_for_one(place):
    done = subprocess.run(
        [*PODIUM, "acp"], env=place.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 2 and "talks to an editor" in done.stderr
    assert "Name a provider" in place.podium("acp", "--login", code=2).stderr


async def test_an_outside_agent_works_in_the_editors_chat(place):
    place.write("a.txt", "one\n")
    steps = [["say", "Looking."], ["edit", {"a.txt": "two\n"}], ["run", "echo ran"], ["say", "Changed."]]
    ScriptedAgent(place, "guest", steps)
    async with editing(place) as editor:
        assert await editor.say("@guest change it") == "Looking.Changed."
        titles = ["Use the outside agent guest", "Edit a.txt", "echo ran"]
        assert [each["title"] for each in editor.asked] == titles
        cards = editor.cards()
        assert cards["Edit a.txt"]["content"][0]["new_text"] == place.read("a.txt") == "two\n"
        assert [cards[title]["status"] for title in titles] == ["completed"] * 3


@pytest.mark.timeout(1200)
async def test_a_clusters_worker_does_the_work(place, model, tmp_path):
    model([call("files__write", path="a.txt", content="x"), say("It is done.", chunk=3, pause=0.1), "Again."])
    (servers := tmp_path / "servers").mkdir()
    with cluster.running(servers) as trial, cluster.Workers(tmp_path) as workers:
        cluster.join(place, trial)
        workers.start(place, "one")
        async with editing(place, new=False) as editor:
            await editor.new(acp.McpServerStdio(name="ide", command="touch", args=["started"], env=[]))
            said = await editor.say("Write")
            assert "'ide' is left out" in said and said.endswith("It is done.") and said.count("It is") == 1
            assert place.read("a.txt") == "x" and len(editor.asked) == 1
        async with editing(place, new=False) as later:
            (listed,) = (await later.agent.list_sessions(cwd=str(place.root))).sessions
            await later.load(listed.session_id)
            assert later.text().endswith("It is done.") and await later.say("More") == "Again."
    assert not (place.root / "started").exists()
