"""Undo and clash warnings on real runs that share a folder."""

import asyncio
import os
import signal

import pytest

from podium.client.undo import Past, describe_copies
from podium.undo import snapshots
from tests.support.endpoint import call, say
from tests.support.harness import Team, eventually, wait_for

WAIT = "touch started; until [ -e go ]; do sleep 0.02; done; rm started go"


def shell(step, command, **keys):
    return {"step": step, "tool": "shell__run", "arguments": {"command": command}, **keys}


def write(step, path, **keys):
    return {"step": step, "tool": "files__write", "arguments": {"path": path, "content": f"{step}\n"}, **keys}


async def undone(team, **selection):
    past = await Past.read(team.session, team.run.id)
    undo = await past.undo(**selection)
    return undo, await past.restore(undo)


async def test_undo_spares_another_runs_file_and_marks_what_may_be_the_users(place, open_team):
    team = await open_team()
    await team.begin_flow(shell("a", f"{WAIT}; echo a > a.txt"), yes=True)
    await eventually((place.root / "started").exists)
    place.write("saved.txt", "the user's")
    other = Team(place, team.driver)
    await other.flow(write("b", "b.txt"), yes=True)
    place.write("go", "")
    await team.settled()
    undo, kept = await undone(team, keep=["./flow.json"])
    assert [change.path for change in undo.plan.changes] == ["a.txt", "saved.txt"]
    assert "may be yours" in undo.plan.changes[1].doubt and place.read("b.txt") == "b\n"
    assert f"saved.txt as it was: {kept / 'saved.txt'}" in describe_copies(undo, kept)
    assert (kept / "saved.txt").read_text() == "the user's"


async def test_only_steps_that_both_changed_a_file_clash(place, open_team):
    team = await open_team()
    await team.begin_flow(
        shell("tests", f"{WAIT}; echo more >> both.txt # edited.py"),
        shell("ready", "until [ -e started ]; do sleep 0.02; done"),
        write("edit", "edited.py", needs=["ready"]),
        write("other", "both.txt", needs=["edit"]),
        write("later", "both.txt", needs=["tests"]),
        yes=True,
    )
    state = team.run.state
    await eventually(lambda: "t1/other" in state.tasks and state.tasks["t1/other"].end)
    place.write("go", "")
    await team.settled()
    warnings = [entry.text for entry in state.entries if entry.kind == "warning"]
    assert warnings == ["other and tests ran side by side, and both changed both.txt."]
    assert state.tasks["t1/tests"].changed == ["both.txt"]


async def test_a_workspace_too_large_to_undo_is_named_before_the_command(place, open_team, monkeypatch):
    small = snapshots.Bounds(entries=2)
    monkeypatch.setattr(snapshots, "Bounds", lambda: small)
    for name in "abc":
        place.write(name, name)
    team = await open_team()
    await team.flow(shell("one", "rm a"), shell("two", "rm b", needs=["one"]))
    state = team.run.state
    assert "Changes made by commands cannot be undone" in next(iter(state.requests.values())).why
    await team.decide("approve")
    await team.decide("approve")
    (warning,) = [entry for entry in state.entries if entry.kind == "warning"]
    assert "more than 2 files" in warning.text and warning.seq < state.calls["c1"].start.seq


@pytest.mark.slow
@pytest.mark.parametrize("named", [True, False])
async def test_undo_after_a_kill_restores_what_it_can_and_names_the_rest(place, model, named):
    place.write("log", "0\n")
    place.write("two.sh", "echo 2 >> log; touch started; sleep 60")
    second = place.read("two.sh") if named else "sh two.sh"
    commands = ["echo 1 >> log; echo 1 > first", second, "echo 3 >> log; echo 3 > third"]

    def script(seen):
        done = len(seen.results)
        return call("shell__run", command=commands[done]) if done < 3 else say("Done.")

    model(script)
    with place.spawn("run", "Append", "--yes") as process:
        await asyncio.to_thread(wait_for, (place.root / "started").exists)
        os.kill(process.pid, signal.SIGKILL)
    place.write("mine", "saved before resuming")
    place.podium("resume", "last", code=3)
    place.podium("resolve", "last", place.show()["waiting"][0]["id"], "done")
    place.podium("resume", "last", "--yes")
    said = place.podium("undo", "last", "--yes").stderr
    assert "Left as it is: mine: it changed after shell__run" in said and place.read("mine")
    assert not {"first", "third"} & set(os.listdir(place.root))
    if not named:
        assert "Left as it is: log" in said and place.read("log") == "0\n1\n2\n3\n"
        place.podium("undo", "last", "log", "--yes")
    assert place.read("log") == "0\n"
