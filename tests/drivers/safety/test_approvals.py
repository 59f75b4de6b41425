import time

import pytest

from podium.core import commands
from podium.core.errors import Refused
from podium.undo.store import transaction
from podium.workspace.workspace import Workspace
from tests.drivers.safety.kit import ends, restart, shell, waits
from tests.support.endpoint import call, calls, say
from tests.support.harness import eventually, statuses


async def test_each_decision_records_who_when_and_by_which_rule(place, model, open_team):
    place.configure(
        '[permissions]\nallow = ["shell__run(ls*)"]\nask = ["shell__run(pwd)"]\ndeny = ["shell__run(rm*)"]'
    )
    endpoint = model([calls(*map(shell, ["ls", "rm x", "pwd", "ls && touch x"])), "ok"])
    team, began = await open_team(), time.time()
    await team.ask("go")
    await team.decide("approve", "c3", by="ada")
    shown = await team.decide("reject", "c4", by="bob", text="use mkdir")
    decisions = [each["decision"] for each in shown["tool_calls"]]
    assert [(each["action"], each["by"], each["rule"]) for each in decisions] == [
        ("allowed", "policy", "shell__run(ls*)"),
        ("denied", "policy", "shell__run(rm*)"),
        ("approved", "ada", "shell__run(pwd)"),
        ("rejected", "bob", None),
    ]
    assert all(each["time"] >= began for each in decisions)
    assert "use mkdir" in endpoint.requests[1].results[3] and not (place.root / "x").exists()


async def test_a_pipe_of_allowed_programs_runs_unasked(place, model, open_team):
    place.configure('[permissions]\nallow = ["shell__run(echo*)", "shell__run(head*)"]')
    model([calls(shell("echo hi 2>&1 | head")), "ok"])
    assert (await (await open_team()).ask("go"))["tool_calls"][0]["result"] == "hi\n"


async def test_edited_arguments_are_what_runs_and_the_agent_is_told(place, model, open_team):
    endpoint = model([call("files__write", path="a.txt", content="theirs"), "ok"])
    team = await open_team()
    await team.ask("go")
    shown = await team.decide("approve", arguments={"path": "b.txt", "content": "mine"})
    assert place.read("b.txt") == "mine" and not (place.root / "a.txt").exists()
    assert shown["tool_calls"][0]["decision"]["action"] == "edited"
    assert "The user changed the arguments" in endpoint.requests[1].results[0]


@pytest.mark.parametrize(
    ("arguments", "end"), [({"path": "../x", "content": ""}, "denied"), ({"path": "a.txt"}, "failed")]
)
async def test_edited_arguments_are_checked_again(place, model, open_team, arguments, end):
    model([call("files__write", path="a.txt", content="x"), "ok"])
    team = await open_team()
    await team.ask("go")
    assert ends(await team.decide("approve", arguments=arguments)) == [end]
    assert not list(place.root.iterdir())


async def test_a_plan_can_be_edited_and_a_broken_edit_is_refused(model, open_team):
    steps = [{"step": name, "agent": "writer", "task": name.upper()} for name in "ab"]
    endpoint = model([call("plan", steps=steps), "C done.", "Merged."])
    team = await open_team()
    await team.ask("go")
    with pytest.raises(Refused, match="cannot run"):
        await team.decide("approve", arguments={"steps": [steps[0] | {"needs": ["nothing"]}]})
    shown = await team.decide("approve", arguments={"steps": [steps[0] | {"step": "c", "task": "C"}]})
    assert statuses(shown) == {"c": "completed"} and endpoint.requests[1].first_user == "C"


async def test_allowing_for_the_run_settles_like_calls_and_ends_with_the_run(model, open_team):
    again = calls(shell("echo a"))
    model([calls(shell("echo a"), shell("echo a"), shell("echo b")), again, "ok", again])
    team = await open_team()
    assert (await team.ask("go"))["waiting"][0]["rules"] == ["shell__run(echo a)"]
    assert ends(await team.decide("approve", "c1", allow="run")) == ["done", "done", "waiting"]
    team = await restart(team, open_team)
    assert ends(await team.decide("reject")) == ["done", "done", "rejected", "done"]
    assert waits(await team.ask("a new run")) == ["approval"]


async def test_allowing_always_holds_for_later_runs_and_writes_nothing_in_the_workspace(
    place, model, open_team
):
    model([calls(shell("echo a")), "ok"] * 2)
    team = await open_team()
    await team.ask("go")
    await team.decide("approve", allow="always")
    assert Workspace.load(place.root, place.env).settings.permissions.allow == ("shell__run(echo a)",)
    assert ends(await (await open_team()).ask("go")) == ["done"]
    assert not list(place.root.iterdir())


async def test_a_request_two_levels_down_holds_no_slot_and_blocks_no_sibling(place, model, open_team):
    place.configure("[limits]\nparallel = 1")
    place.agent("upper")
    place.agent("lower")
    first = {
        "UP": call("delegate", agent="lower", task="DOWN"),
        "DOWN": calls(shell("echo a")),
        "SIDE": say("ok"),
    }
    model(lambda seen: "ok" if seen.results else first[seen.first_user])
    team = await open_team()
    shown = await team.flow(
        {"step": "up", "agent": "upper", "task": "UP"}, {"step": "side", "agent": "upper", "task": "SIDE"}
    )
    assert statuses(shown)["side"] == "completed"
    assert [(each["agent"], each["step"]) for each in shown["waiting"]] == [("lower", "lower-c1")]
    assert (await team.decide("approve"))["status"] == "completed"


async def test_decisions_stay_with_their_calls_across_restarts(place, model, open_team):
    place.write("log", "END")
    place.configure('[permissions]\nallow = ["files__edit"]')
    append = ("files__edit", {"path": "log", "old": "END", "new": "line\nEND"})
    endpoint = model([calls(append, shell("touch yes"), shell("touch no")), "ok"])
    team = await open_team()
    before = (await team.ask("go"))["waiting"]
    await team.decide("approve", "c2")
    team = await restart(team, open_team)
    assert (await team.settled())["waiting"] == before[1:]
    with pytest.raises(Refused, match="decided already"):
        await team.decide("reject", "c2")
    assert ends(await team.decide("reject", "c3")) == ["done", "done", "rejected"]
    assert (
        place.read("log") == "line\nEND"
        and (place.root / "yes").exists()
        and not (place.root / "no").exists()
    )
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("existed", [True, False])
async def test_a_file_saved_after_the_preview_is_not_overwritten(place, model, open_team, existed):
    if existed:
        place.write("a.txt", "old")
    endpoint = model([call("files__write", path="a.txt", content="agent's"), "ok"])
    team = await open_team()
    await team.ask("go")
    place.write("a.txt", "user's")
    assert ends(await team.decide("approve")) == ["failed"]
    assert place.read("a.txt") == "user's" and "changed after" in endpoint.requests[1].results[0]


async def test_an_approval_does_not_follow_a_link_made_after_the_preview(place, model, open_team):
    place.write("other.txt", "kept")
    model([call("files__write", path="a.txt", content="x"), "ok"])
    team = await open_team()
    await team.ask("go")
    (place.root / "a.txt").symlink_to("other.txt")
    assert ends(await team.decide("approve")) == ["failed"] and place.read("other.txt") == "kept"


async def test_a_call_that_a_rule_cleared_asks_if_its_path_has_left_the_rule(place, model, open_team):
    place.write("main.py", "kept")
    place.configure('[permissions]\nallow = ["files__write(*.md)"]')
    model([calls(shell("ln -s main.py a.md"), ("files__write", {"path": "a.md", "content": "x"})), "ok"])
    team = await open_team()
    await team.ask("go")
    assert waits(await team.decide("approve")) == ["approval"]
    assert ends(await team.decide("reject")) == ["done", "rejected"] and place.read("main.py") == "kept"


async def test_a_deny_rule_written_after_the_request_beats_the_approval(place, model, open_team):
    model([calls(shell("touch x")), "ok"])
    team = await open_team()
    await team.ask("go")
    place.write("podium.toml", '[permissions]\ndeny = ["shell__run(touch*)"]')
    await team.driver.runtime.refresh(force=True)
    assert ends(await team.decide("approve")) == ["denied"] and not (place.root / "x").exists()


async def test_clocks_stop_for_a_person(place, model, open_team, monkeypatch):
    model([calls(shell("echo a")), "ok"])
    team = await open_team()
    await team.flow({"step": "a", "agent": "coder", "task": "go", "timeout": 600}, seconds=900)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 7 * 86_400)
    team = await restart(team, open_team)
    assert waits(await team.settled()) == ["approval"]
    shown = await team.decide("approve")
    assert shown["status"] == "completed" and shown["tasks"][0]["seconds"] < 600


async def test_yes_is_recorded_and_not_remembered(model, open_team):
    model([calls(shell("echo a")), call("ask_user", question="More?"), calls(shell("echo b"))])
    team = await open_team()
    shown = await team.ask("go", yes=True)
    assert waits(shown) == ["question"] and shown["tool_calls"][0]["decision"]["by"] == "--yes"
    team = await restart(team, open_team)
    assert waits(await team.decide("answer", text="yes, approved")) == ["approval"]


async def test_a_cancelled_request_cannot_be_approved(place, model, open_team):
    model([calls(shell("touch x"))])
    team = await open_team()
    await team.ask("go")
    await team.run.submit(commands.Cancel())
    await eventually(lambda: team.run.status == "cancelled")
    with pytest.raises(Refused):
        await team.decide("approve", "c1")
    assert ends(await team.settled()) == ["cancelled"] and not (place.root / "x").exists()


@pytest.mark.slow
def test_a_refused_command_with_yes_approves_nothing(place, model, launcher):
    model([calls(shell("touch x"))])
    launcher.podium(place, "run", "go", code=3)
    launcher.podium(place, "run", "--continue", "last", "--yes", "more", code=2)
    assert waits(launcher.show(place)) == ["approval"] and not (place.root / "x").exists()


async def test_a_rule_that_arrives_while_a_tool_step_waits_still_wins(place, open_team, monkeypatch):
    monkeypatch.setattr("podium.runtime.reloader._REFRESH_SECONDS", 0)
    team = await open_team()
    await team.flow({"step": "s", "tool": "files__write", "arguments": {"path": "a", "content": "A"}})
    place.write("podium.toml", '[permissions]\ndeny = ["files__write(a)"]')
    assert ends(await team.decide("approve")) == ["denied"] and not (place.root / "a").exists()


async def test_a_slow_snapshot_says_what_the_call_waits_for(place, open_team, monkeypatch):
    monkeypatch.setattr("podium.tools.companions._QUIET_SECONDS", 0)
    team, step = await open_team(), {"step": "s", "tool": "shell__run", "arguments": {"command": "true"}}
    await team.flow(step, yes=True)
    (store,) = (place.home / "snapshots").glob("*.db")
    with transaction(store):
        await team.begin_flow(step, yes=True)
        await eventually(lambda: "Taking a snapshot" in str(team.run.previews))
    assert (await team.settled())["status"] == "completed" and not team.run.previews
