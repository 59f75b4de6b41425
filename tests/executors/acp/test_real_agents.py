"""Codex and Qwen Code as executors, on a scripted model."""

import json
from pathlib import Path

import psutil

from tests.support.endpoint import Endpoint, call, say
from tests.support.harness import wait_for
from tests.support.outside_programs import loopback_only, set_up
from tests.support.repository import Repository

PATCH = "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: codex.txt\n-old\n+codex\n*** End Patch\nEOF"


def agents_left():
    lines = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    return [line for line in lines if "node_modules" in line]


def until_done(action, mark):
    """A model that makes its call, again when told that it was not carried out, and then answers."""

    def reply(seen):
        return say(f"{mark} is done.") if seen.last_role == "tool" else action(seen)

    return reply


@loopback_only("codex-acp", "qwen")
def test_three_makers_change_one_repository_through_a_kill(place, model):
    files = {
        "codex.txt": "old\n",
        "podium.toml": '[worktree]\ncheck = "grep -q . codex.txt"\n',
    }
    steps = [
        {"step": name, "agent": name, "task": f"Write {name}.txt", "check": f"grep {name} {name}.txt"}
        for name in ("codex", "qwen", "coder")
    ]

    def own(seen):
        if "Write coder.txt" in seen.first_user:
            writing = call("files__write", path="coder.txt", content="coder\n")
            return say("Coder is done.") if seen.results else writing
        return say("All three are in.") if seen.results else call("plan", steps=steps)

    def qwen_writes(seen):
        (worktree,) = (line for line in repository.git("worktree", "list").splitlines() if "-qwen " in line)
        return call("write_file", file_path=f"{worktree.split()[0]}/qwen.txt", content="qwen\n")

    def waiting():
        shown = place.podium("show", "last", "--json", code=None).stdout
        return json.loads(shown)["waiting"] if shown else []

    def codex_patches(seen):
        return call("exec_command", cmd=PATCH)

    def slow_qwen(seen):
        # Podium is killed while this agent waits for its model, with its edit made.
        if seen.last_role == "tool" and not killed:
            thinking.append(seen)
            wait_for(lambda: killed)
        return say("Qwen is done.") if thinking else qwen_writes(seen)

    killed, thinking, endpoint = [], [], model(own, "anthropic")
    with Endpoint(until_done(codex_patches, "Codex")) as codex, Endpoint(slow_qwen) as qwen:
        place.agent("codex", acp=set_up(place, "codex-acp", codex))
        place.agent("qwen", acp=set_up(place, "qwen", qwen))
        files["podium.toml"] += '[permissions]\nallow = ["plan", "acp__*", "shell__run(grep *)"]\n'
        repository = Repository(place).init(files)
        place.trust()
        before = repository.checkout()

        place.podium("run", "Have each write its file", "--worktree", code=3)
        queue = {request["title"]: request for request in waiting()}
        assert sorted(queue) == [
            "coder wants to create coder.txt",
            "codex wants to change codex.txt",
            "qwen wants to create qwen.txt",
        ]
        assert "-old\n+codex\n" in queue["codex wants to change codex.txt"]["body"]
        assert not agents_left()
        place.podium("approve", "last", "--all")

        process = place.spawn("resume", "last")
        wait_for(lambda: thinking)
        process.kill()
        process.communicate()
        killed.append(True)
        wait_for(lambda: not agents_left())

        # The kill may have caught a check, which is safe to run again.
        while (done := place.podium("resume", "last", code=(0, 3))).returncode:
            for request in waiting():
                place.podium("resolve", "last", request["id"], "retry")
    assert done.stdout.strip() == "All three are in." and not endpoint.refusals
    assert "the change to `qwen.txt`: done" in qwen.requests[-1].user
    assert "Write qwen.txt" in " ".join(qwen.requests[-1].texts("user")[:-1]), "its session was not loaded"

    shown = place.show()
    assert [repository.read(shown, f"{name}.txt") for name in ("codex", "qwen", "coder")] == [
        step["step"] for step in steps
    ]
    assert len(repository.subjects(shown)) == 3 and repository.checkout() == before
    tokens = {task["step"]: task["tokens"] for task in shown["tasks"]}
    assert tokens["codex"] is None and tokens["qwen"] >= 120
    assert not agents_left()

    # No model answers any longer, and no agent is on the PATH.
    offline = {"PODIUM_HOME": str(place.root.parent / "elsewhere"), "PATH": "/usr/bin:/bin"}
    exported = place.root.parent / "run.json"
    exported.write_text(place.podium("export", "last", "--format", "json").stdout)
    place.podium("import", exported, env=offline)
    replayed = json.loads(place.podium("show", shown["id"], "--json", env=offline).stdout)
    assert (replayed["tasks"], replayed["tool_calls"]) == (shown["tasks"], shown["tool_calls"])


@loopback_only("codex-acp")
async def test_codex_reads_is_refused_goes_on_and_wants_a_login(place, open_team):
    place.write("a.txt", "the old text\n")
    script = [
        call("exec_command", cmd="cat a.txt"),
        call("exec_command", cmd="touch refused"),
        call("exec_command", cmd="touch allowed"),
        say("Done."),
        say("I remember."),
    ]
    with Endpoint(script) as codex:
        place.agent("codex", acp=set_up(place, "codex-acp", codex))
        place.trust()
        team = await open_team()
        await team.ask("@codex Look at a.txt")
        (request,) = (await team.decide("approve"))["waiting"]
        assert request["body"] == "touch refused" and "the old text" in codex.requests[1].results[0]
        await team.decide("reject", text="Pick another name.")
        assert "Pick another name." in codex.requests[2].user
        shown = await team.decide("approve")
        assert shown["answer"] == "Done." and team.run.state.root.changed == ["allowed"]

        await team.run.close()
        team.run = await team.driver.attach(shown["id"])
        assert (await team.say("@codex And then?"))["answer"].endswith("I remember.")
        assert "Done." in codex.requests[-1].texts("assistant") and codex.requests[-1].user == "And then?"

    settings = Path(place.env["HOME"], ".codex/config.toml")
    settings.write_text(settings.read_text().partition("[")[0].replace('model_provider = "scripted"', ""))
    assert "Run `codex login`" in (await team.ask("@codex Hello", yes=True))["interrupted"]
