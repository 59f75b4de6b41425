"""Outside agents as scripts use them: installed anywhere, in batches and in evaluations."""

import sys
import tempfile
import venv
from pathlib import Path

import pytest

from podium.batch.recipe import Recipe
from podium.client.options import RunOptions
from podium.client.session import Session
from podium.core.errors import PodiumError
from podium.evaluation.cases import case_from
from podium.evaluation.trial import Setup, evaluate
from podium.executors.acp.probe import probe
from podium.reports.progress import progress_line
from podium.workspace.workspace import Workspace
from podium_servers.preview import sandbox
from tests.support.endpoint import Endpoint, call, say
from tests.support.outside_programs import loopback_only, set_up
from tests.support.repository import Repository, run_flow
from tests.support.scripted_agent import ScriptedAgent

ALLOWED = '[permissions]\nallow = ["acp__*"]\n'
TINY = """\
import json, sys
for line in sys.stdin:
    result = {"protocolVersion": 1, "sessionId": "1", "stopReason": "end_turn"}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line).get("id"), "result": result}), flush=True)
"""


@pytest.fixture
def hidden():
    """A folder that the sandbox hides."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.mark.skipif(sandbox.backend() != "bubblewrap", reason="It needs bubblewrap.")
async def test_a_program_starts_wherever_it_is_installed(place, open_team, hidden):
    environment, project = hidden / "venv", hidden / "project"
    project.mkdir()
    venv.create(environment, symlinks=True)
    (next(environment.glob("lib/*/site-packages")) / "tiny.py").write_text(TINY)
    (environment / "bin/tiny").write_text(f"#!{environment}/bin/python\nimport tiny\n")
    (environment / "bin/tiny").chmod(0o755)
    (project / "tiny.py").write_text(TINY)
    (project / "main.py").write_text("import os\nassert not os.path.exists(f'{__file__}.key')\nimport tiny\n")
    (project / "main.py.key").write_text("It is no code, so it stays hidden.")
    (home := Path(place.env["HOME"], "agents")).mkdir()
    (home / "tiny.py").write_text(TINY)
    commands = {
        "script": [f"{environment}/bin/tiny"],
        "module": [f"{environment}/bin/python", "-m", "tiny"],
        "project": [sys.executable, f"{project}/main.py"],
        "home": [sys.executable, "~/agents/tiny.py"],
    }
    for name, command in (commands | {"plain": [f"{project}/main.py"]}).items():
        place.agent(name, acp=command)
    place.trust()
    runtime = (await open_team()).driver.runtime
    for name in commands:
        assert await probe(runtime.environment, runtime.workspace.agents[name]) == name
    with pytest.raises(PodiumError, match="is not executable"):
        await probe(runtime.environment, runtime.workspace.agents["plain"])


async def test_a_script_that_git_ignores_is_found_from_a_worktree(place, open_team):
    Repository(place).init({".gitignore": "local/\n"})
    place.write("local/tiny.py", TINY)
    place.agent("tiny", acp=[sys.executable, "local/tiny.py"])
    place.trust()
    shown = await run_flow(await open_team(), {"step": "work", "agent": "tiny", "task": "Work"})
    assert shown["status"] == "completed"


async def test_a_prompt_for_many_rows_may_address_an_agent_and_a_row_may_not(place):
    async with Session(place.root, env=place.env) as session:
        turn = (await Recipe.load(session, None, "@coder Fix {{ input }}", None)).turn("it", "").turn
        assert (turn.agent, turn.text) == ("coder", "Fix it")
        turn = (await Recipe.load(session, None, "{{ input }}", None)).turn("@coder Fix it", "").turn
        assert (turn.agent, turn.text) == (None, "@coder Fix it")


@pytest.mark.slow
async def test_a_write_by_podium_is_known_to_be_done_and_the_answer_makes_a_case(place, open_team):
    place.write("podium.toml", ALLOWED)
    agent = ScriptedAgent(
        place, "guest", [["terminal"], ["ask_vaguely"], ["write", "a.txt", "a"], ["say", "Written."]]
    )
    team = await open_team()
    await team.ask("@guest Work")
    shown, state = await team.decide("approve"), team.run.state
    assert [each["status"] for each in shown["tool_calls"] if each["reported"]] == ["done"]
    assert place.read("a.txt") == "a" and agent.log("terminal") == ["Method not found"]
    waited, _, answered = (progress_line(state, each.finish) for each in state.calls.values())
    assert waited is None and answered.endswith("done")

    case = await case_from(team.session.journal, state, None, None)
    cases = [case, case.model_copy(update={"name": "unrecorded", "recording": []})]
    workspace = Workspace.load(place.root, place.env)
    [[replayed], [refused]] = await evaluate(workspace, cases, Setup(RunOptions()), lambda *_: None)
    assert (replayed.why, refused.refused, len(agent.prompts)) == ("", ["acp__guest"], 1)


@pytest.mark.slow
async def test_an_approved_call_that_the_agent_takes_for_done_gets_a_warning(place, open_team):
    place.write("podium.toml", ALLOWED)
    ScriptedAgent(place, "guest", [["run", "touch a.txt"]], [["say", "It is done already."]])
    team = await open_team()
    shown = await team.ask("@guest Work")
    await team.run.close()
    team.run = await team.driver.attach(shown["id"])
    await team.decide("approve")
    assert any("`touch a.txt`, so it is not known to be done" in each.text for each in team.run.state.entries)


@loopback_only("qwen")
async def test_hooks_guard_and_follow_the_real_qwen(place, open_team):
    def hook(command):
        return [{"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}]

    before = hook("! grep -q forbidden || { echo Not that >&2; exit 2; }")
    place.write(
        ".claude/settings.json", {"hooks": {"PreToolUse": before, "PostToolUse": hook("cat >> seen")}}
    )
    runs = [
        call("run_shell_command", command=f"touch {name}", is_background=False)
        for name in ("forbidden", "fine")
    ]
    with Endpoint([*runs, say("Done.")]) as qwen:
        place.agent("qwen", acp=set_up(place, "qwen", qwen))
        place.trust()
        shown = await (await open_team()).ask("@qwen Work", yes=True)
    assert shown["answer"] == "Done." and "Not that" in qwen.requests[1].user
    assert (place.root / "fine").exists() and not (place.root / "forbidden").exists()
    assert "touch fine" in place.read("seen") and "forbidden" not in place.read("seen")
