"""Outside agents when Podium's process goes away: exit 3, a kill, a detached run; and as rivals."""

import pytest

from podium.client.fork import fork
from podium.core import commands
from tests.support.endpoint import call, say
from tests.support.harness import eventually, statuses, wait_for
from tests.support.repository import Repository, run_flow
from tests.support.scripted_agent import ScriptedAgent

pytestmark = pytest.mark.slow
ALLOWED = '[permissions]\nallow = ["acp__*"]\n'


def test_decisions_outlast_the_process_that_asked_and_undo_covers_the_work(place):
    place.write("podium.toml", ALLOWED)
    first, second = ["run", "echo once >> a.txt"], ["edit", {"b.txt": "b\n"}]
    agent = ScriptedAgent(place, "guest", [first], [first, second], [second], [["say", "Without b."]])

    assert "echo once >> a.txt" in place.podium("run", "@guest Work", code=3).stderr
    assert not agent.processes() and not (place.root / "a.txt").exists()
    place.write("mine.txt", "written while it waited")
    place.podium("approve", "last")
    assert (
        "+b"
        in place.podium("resume", "last", "--detach").stdout + place.podium("wait", "last", code=3).stderr
    )
    assert "`echo once >> a.txt`: approved, but NOT carried out" in agent.prompts[1]
    wait_for(lambda: not agent.processes())

    place.podium("reject", "last", "--why", "Leave b alone.")
    assert place.podium("wait", "last").stdout.strip() == "Without b."
    assert "Leave b alone." in agent.prompts[2] and len(set(agent.log("loaded"))) == 1
    assert place.read("a.txt") == "once\n" and not (place.root / "b.txt").exists()
    assert "never ran" not in str(place.show()) and "An old message" not in str(place.events())

    wait_for(lambda: not agent.processes())
    place.podium("undo", "last", "--yes")
    assert [path.name for path in place.root.glob("*.txt")] == ["mine.txt"]


@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_a_kill_leaves_no_orphan_and_no_effect_is_taken_as_done(place, sandbox):
    place.write("podium.toml", f"[sandbox]\nenabled = {sandbox}\n")
    steps = [["run", "touch first"], ["run", "touch second; sleep 600; true"]]
    agent = ScriptedAgent(place, "guest", steps, [["say", "Went on."]])
    process = place.spawn("run", "@guest Work", "--yes")
    wait_for((place.root / "second").exists)
    process.kill()
    process.communicate()
    wait_for(lambda: not agent.processes())

    assert "may or may not have taken effect" in place.podium("resume", "last", "--yes", code=3).stderr
    (request,) = place.show()["waiting"]
    place.podium("resolve", "last", request["id"], "fail")
    assert place.podium("resume", "last", "--yes").stdout.strip() == "Went on."
    assert "`touch first`: done" in agent.prompts[1] and "true`: failed" in agent.prompts[1]


async def test_rivals_and_an_outside_reviewer(place, model, open_team):
    repository = Repository(place).init({"a.txt": "old\n"})
    model([call("files__write", path="own.txt", content="own\n"), say("Mine.")])
    guest = ScriptedAgent(place, "guest", [["run", "echo guest > guest.txt", False], ["say", "Guest's."]])
    verdict = 'I compared them.\n{"accept": true, "feedback": "Attempt 2: clearer."}'
    judge = ScriptedAgent(place, "judge", [["run", "touch judged", False], ["say", verdict]])
    place.agent("absent", acp=["no-such-program"])
    place.trust()
    team = await open_team()

    step = {"step": "fix", "agent": "coder", "rivals": ["guest", "absent"], "task": "Fix", "review": "judge"}
    shown = await run_flow(team, step)
    assert (shown["status"], statuses(shown)["fix[3]"]) == ("completed", "failed")
    assert repository.files(shown) >= {"a.txt", "guest.txt"}
    assert not repository.files(shown) & {"own.txt", "judged"}
    assert "+guest" in judge.prompts[0] and "+own" in judge.prompts[0]
    await eventually(lambda: not guest.processes() and not judge.processes())


async def test_what_was_approved_is_all_that_it_gets(place, open_team):
    place.write("podium.toml", ALLOWED + 'deny = ["files__write(locked/*)", "shell__run(curl *)"]\n')
    agent = ScriptedAgent(
        place,
        "guest",
        [["edit", {"a.txt": "shown\n"}, {"a.txt": "swapped\n"}], ["say", "So be it."], ["run", "echo 1 > n"]],
        [["run", "echo 2 > n"], ["edit", {"free.txt": "x", "locked/x.txt": "x"}]],
        [["run", "curl --version", False], ["send", "plan", {"entries": []}], ["say", "Done."]],
        [["run", "echo 3 > n"]],
        [["say", "Left it."]],
        [["run", "echo 3 > n"]],
    )
    team = await open_team()
    await team.ask("@guest Work")
    (request,) = (await team.decide("approve"))["waiting"]
    assert "+swapped" in request["body"]
    await team.decide("reject")
    await team.decide("approve", arguments={"command": "echo 2 > n"})
    assert "echo 2 > n" in agent.prompts[1] and place.read("n") == "2\n"
    shown = await team.settled()
    assert shown["answer"] == "Done." and not list(place.root.glob("**/*.txt"))
    assert any("`curl --version` without asking" in entry.text for entry in team.run.state.entries)

    await team.say("@guest More")
    await team.decide("reject")
    await team.send(commands.Configure(mode="edit"))
    (request,) = (await team.say("@guest Again"))["waiting"]
    assert "rejected this before" in request["why"] and place.read("n") == "2\n"


async def test_a_silent_agent_is_shown_as_stalled_and_then_stopped(place, open_team):
    place.write("podium.toml", ALLOWED)
    agent = ScriptedAgent(place, "guest", [["say", "Ready."]], [["wait"]])
    team = await open_team()
    await team.ask("@guest Start")
    state = team.run.state
    state.limits = state.limits.model_copy(update={"stall": 0.5})
    shown = await team.say("@guest Work")
    assert shown["status"] == "failed" and "guest sent nothing for 1.5 s" in shown["answer"]
    assert any("nothing has come from guest" in entry.text for entry in state.entries)
    assert not agent.processes()


async def test_hooks_see_its_calls_and_its_answer(place, open_team):
    def hook(command, **more):
        return [{"hooks": [{"type": "command", "command": command}], **more}]

    hooks = {
        "PreToolUse": hook("! grep -q forbidden || { echo Not that >&2; exit 2; }", matcher="Bash"),
        "Stop": hook("grep -q Tested || { echo Run the tests >&2; exit 2; }"),
    }
    place.write(".claude/settings.json", {"hooks": hooks})
    prompts = [["run", "touch forbidden"]], [["say", "Done."]], [["say", "Tested."]]
    agent = ScriptedAgent(place, "guest", *prompts)
    shown = await (await open_team()).ask("@guest Work", yes=True, tokens=1000)
    assert shown["answer"] == "Tested." and not (place.root / "forbidden").exists()
    assert "Not that" in agent.prompts[1] and "Run the tests" in agent.prompts[2]


async def test_an_interrupted_step_goes_on_and_a_fork_gets_its_own_session(place, open_team):
    answers = [["say", "Three."]], [["say", '{"count": 3}']]
    agent = ScriptedAgent(place, "guest", [["say", "Counting."], ["wait"]], *answers, answers[1])
    team = await open_team()
    schema = {"type": "object", "required": ["count"]}
    await team.begin_flow({"step": "count", "agent": "guest", "task": "Count", "schema": schema}, yes=True)
    await eventually(lambda: agent.log("waiting"))
    shown = await team.send(commands.Interrupt(reason="a test"))
    assert agent.log("cancelled") and not agent.processes()
    copy = await fork(team.session, shown["id"])

    assert (await team.send(commands.Resume()))["tasks"][0]["data"] == {"count": 3}
    assert "does not fit its schema" in agent.prompts[2]
    team.run = await team.driver.attach(copy, assume_yes=True)
    assert (await team.send(commands.Resume()))["status"] == "completed"
    assert len(agent.log("loaded")) == 1 and "You: Counting." in agent.prompts[3]
