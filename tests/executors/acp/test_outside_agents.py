"""Outside agents, through a scripted one in a real process and the real sandbox."""

import json
from pathlib import Path

import psutil
import pytest

from podium.core import commands
from podium.core.errors import PodiumError
from podium.core.state import State
from podium.executors.acp.probe import probe
from podium.journal.run_log import replay
from podium.reports import summary
from podium.workspace.workspace import Workspace
from podium_servers.preview import sandbox
from tests.support.harness import eventually, statuses
from tests.support.scripted_agent import ScriptedAgent

sandboxed = pytest.mark.skipif(sandbox.backend() != "bubblewrap", reason="It needs bubblewrap.")
ALLOWED = '[permissions]\nallow = ["acp__*"]\n'


def say(text):
    return ["say", text]


def reported(shown):
    return [(call["tool"], call["status"]) for call in shown["tool_calls"] if call["reported"]]


@sandboxed
async def test_a_turn_with_approvals_rules_usage_and_a_follow_up(place, open_team):
    place.write("a.txt", "one\ntwo\n")
    place.write("secret/key.txt", "hidden")
    place.write(".env", "DATABASE_PASSWORD=hunter2hunter2")
    other = Path(place.env["HOME"], ".qwen/settings.json")
    other.parent.mkdir()
    other.write_text("another agent's key")
    place.env |= {"OWN_API_KEY": "own-0123456789", "ANTHROPIC_API_KEY": "sk-ant-0123456789"}
    place.write("podium.toml", '[permissions]\ndeny = ["files__read(secret/*)", "shell__run(rm *)"]\n')
    plan = {"entries": [{"content": "Edit it", "priority": "high", "status": "in_progress"}]}
    spent = {"used": 9, "size": 99, "cost": {"amount": 0.25, "currency": "USD"}}
    spent["cumulativeUsage"] = {"totalTokens": 120, "outputTokens": 20}
    unasked = f"cat secret/key.txt .env {other}; echo x > .mcp.json; echo x > ../escaped; echo hi > b.txt"
    agent = ScriptedAgent(
        place,
        "guest",
        [
            ["print", "A banner\n[1]\nwith no newline"],
            say("Looking."),
            ["send", "plan", plan],
            *(["read", path] for path in ("secret/key.txt", ".env", "/etc/hostname", "missing.txt")),
            ["read", "a.txt", 2, 1],
            ["write", "podium.toml", ""],
            ["edit", {"a.txt": "one\n2\n"}],
            ["run", unasked, False],
            ["run", "rm a.txt"],
        ],
        [["run", "touch c.txt"]],
        [say("Done.")],
        [["send", "usage_update", spent], say("Again.")],
        front={"acp_env": ["OWN_API_KEY"]},
    )
    team = await open_team()

    (request,) = (await team.ask("@guest Change a.txt"))["waiting"]
    assert "no boundary" in request["why"] and "with the network and its keys (OWN_API_KEY)" in request["why"]
    assert not agent.processes()

    (request,) = (await team.decide("approve"))["waiting"]
    assert (request["title"], request["body"][-8:]) == ("guest wants to change a.txt", "-two\n+2\n")
    assert not team.run.state.working
    await eventually(lambda: {each.status() for each in agent.processes()} == {psutil.STATUS_STOPPED})
    (environment,) = agent.log("started")
    assert "OWN_API_KEY" in environment and "ANTHROPIC_API_KEY" not in environment
    ruled, secret, beyond, missing, line, protected = agent.log("file")
    assert "Denied by the rule" in ruled and "holds secrets" in secret and "outside the workspace" in beyond
    assert (missing, line) == ("Resource not found", "two\n") and "only the user can change" in protected

    (request,) = (await team.decide("approve"))["waiting"]
    assert request["body"] == "touch c.txt" and "Denied by the rule shell__run(rm *)" in agent.prompts[1]
    shown = await team.decide("reject", text="No new files.")
    assert (shown["status"], shown["answer"]) == ("completed", "Done.")
    assert "No new files." in agent.prompts[2]
    assert agent.log("answer") == ["allow_once", "reject_once", "reject_once"]
    assert [status for _, status in reported(shown)] == [
        *["denied"] * 3,
        "done",
        "done",
        "denied",
        "rejected",
    ]
    assert sorted(path.name for path in place.root.glob("*.txt")) == ["a.txt", "b.txt"]
    assert place.read("a.txt") == "one\n2\n"
    assert not any(word in json.dumps(shown) for word in ("hidden", "hunter2", "another agent"))
    assert not (place.root / ".mcp.json").exists() and not (place.root.parent / "escaped").exists()
    state = team.run.state
    assert sorted(state.root.changed) == ["a.txt", "b.txt"]
    assert [item.status for item in state.checklists["@guest"].items] == ["running"]
    assert [entry.text for entry in state.entries if entry.kind == "assistant"] == ["Looking.", "Done."]
    assert "usage unknown for guest" in summary.spend_line(state)

    shown = await team.say("@guest Once more")
    assert (shown["answer"], agent.prompts[3], len(agent.log("started"))) == ("Again.", "Once more", 1)
    assert [shown["usage"][key] for key in ("tokens_in", "tokens_out", "cost")] == [100, 20, 0.25]
    replay(await team.driver.journal.read(state.id), replayed := State())
    assert summary.as_data(replayed) == shown
    await team.run.close()
    assert not agent.processes()


async def test_steering_a_budget_rework_and_cancelling(place, open_team):
    place.write("podium.toml", ALLOWED)
    tokens = {"content": {"type": "text", "text": ""}, "_meta": {"usage": {"totalTokens": 600}}}
    agent = ScriptedAgent(
        place,
        "guest",
        [["wait"]],
        [["send", "agent_message_chunk", tokens], ["run", "touch first"], say("Tried.")],
        [["run", "sleep 600"]],
    )
    team = await open_team()
    step = {"step": "work", "agent": "guest", "task": "Work", "check": "test -f second"}
    await team.begin_flow(step, yes=True, tokens=500)
    await eventually(lambda: agent.log("waiting"))

    (request,) = (await team.send(commands.Steer(task="work", text="Use tabs")))["waiting"]
    assert agent.prompts[1] == "Use tabs" and "limit of 500 tokens" in request["title"]
    assert not (place.root / "first").exists()

    await team.run.submit(commands.Decide(choice="approve"))
    await eventually(lambda: any("sleep 600" in each.cmdline() for each in agent.processes()))
    assert (place.root / "first").exists() and "`test -f second` failed" in agent.prompts[2]
    shown = await team.send(commands.Cancel())
    assert (shown["status"], reported(shown)[-1]) == ("cancelled", ("shell__run", "cancelled"))
    assert len(agent.log("started")) == 1 and not agent.processes()


async def test_each_fault_is_explained_and_stops_no_sibling(place, open_team):
    place.write("podium.toml", ALLOWED)
    place.agent("missing", acp=["codex-acp-that-is-not-there"])
    place.agent("junk", acp=["yes", "Usage: junk [OPTIONS]"])
    place.agent("quits", acp=["sh", "-c", "echo 'unknown option' >&2; exit 2"])
    place.agent("mute", acp=["sleep", "600"])
    agent = ScriptedAgent(
        place, "guest", [["run", "touch half", False], ["die"]], [say("Fine.")], loads=False
    )
    (agent.folder / "logged-out").touch()
    team = await open_team()
    steps = [{"step": name, "agent": name, "task": "Work"} for name in ("junk", "quits", "mute", "guest")]
    steps[2]["timeout"], steps[3]["retries"], steps[3]["retry_delay"] = 0.5, 1, 0

    shown = await team.flow(*steps)
    junk, quits, mute, _ = (task["result"] for task in shown["tasks"])
    assert "not the Agent Client Protocol" in junk and "Usage: junk" in junk
    assert "exited with code 2" in quits and "unknown option" in quits
    assert mute == "Timed out after 0.5 seconds."
    assert shown["status"] == "interrupted" and "guest wants a login" in shown["interrupted"]

    (agent.folder / "logged-out").unlink()
    assert statuses(await team.send(commands.Resume()))["guest"] == "completed"
    told = ("User: Work", "`touch half`: done", "exited with code 7", "Out of memory")
    assert all(text in agent.prompts[1] for text in told)
    await eventually(lambda: not agent.processes())

    shown = await team.ask("@missing Work")
    assert "'codex-acp-that-is-not-there' of the agent missing was not found" in shown["interrupted"]


@sandboxed
async def test_plan_mode_lets_it_read_and_nothing_more(place, open_team):
    agent = ScriptedAgent(
        place, "guest", [["run", "touch a.txt", False], ["edit", {"b.txt": "b"}]], [["edit", {"b.txt": "b"}]]
    )
    team = await open_team()
    await team.ask("@guest Look")
    await team.send(commands.Configure(mode="plan"))
    shown = await team.decide("approve")
    assert [status for _, status in reported(shown)] == ["failed", "denied", "denied"]
    assert shown["status"] == "failed" and "plan mode" in shown["answer"]
    assert "read-only" in agent.prompts[0] and not list(place.root.glob("*.txt"))


async def test_a_program_that_never_shakes_hands_is_given_up(place, open_team):
    place.agent("mute", acp=["sh", "-c", "printf 'Type your message'; sleep 600"])
    place.trust()
    runtime = (await open_team()).driver.runtime
    with pytest.raises(PodiumError, match=r"did not answer within 0\.3 s.*starts it in its ACP mode"):
        await probe(runtime.environment, runtime.workspace.agents["mute"], seconds=0.3)


async def test_a_workspace_must_be_trusted_for_its_program(place, open_team):
    place.agent("guest", acp=["touch", "ran"], acp_env=["MY_KEY"])
    assert Workspace.load(place.root, place.env).withheld == [
        "run `touch ran` as the agent guest",
        "give the agent guest the variable MY_KEY",
    ]
    shown = await (await open_team()).ask("@guest Work", yes=True)
    assert "podium trust" in shown["interrupted"] and not (place.root / "ran").exists()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("acp: [npx, -y, @scope/agent]  # mine", ("npx", "-y", "@scope/agent")),
        ("ACP: agent --name 'two words'", ("agent", "--name", "two words")),
        ("acp:\r\n  - agent\r\n  - 8080", ("agent", "8080")),
        ("acp: []", "names no program"),
        ('acp: [agent, "open]', "close each quote"),
        ("acp: [agent]\nacp_env: [MY_KEY=sk-123]", "takes only names, as in [MY_KEY]"),
        ("acp_folders: [~/.agent]", "needs `acp:"),
    ],
)
def test_the_key_as_people_write_it(place, lines, expected):
    place.write(".podium/agents/guest.md", f"\ufeff---\ndescription: A guest\n{lines}\n---\n")
    workspace = Workspace.load(place.root, place.env)
    if isinstance(expected, tuple):
        assert workspace.agents["guest"].acp.command == expected
    else:
        assert "guest" not in workspace.agents and expected in workspace.problems[0].message
