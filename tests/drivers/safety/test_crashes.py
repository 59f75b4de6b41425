"""Each row of the resume table, signals, orphans and several processes, with real processes."""

import json
import os
import signal
import subprocess
import threading
import time

import psutil
import pytest

from podium.client import turn_input
from podium.core import commands
from podium.core.errors import UsageError
from podium.drivers.base import RunOptions
from tests.drivers.safety import till
from tests.drivers.safety.kit import ends, restart, shell, waits
from tests.drivers.safety.launcher import KILLED, commits
from tests.support.endpoint import call, calls
from tests.support.harness import PODIUM, eventually, wait_for

LINGER = "echo once >> effects; echo partway; sleep 600 & sleep 600"
EDIT = {"tool": "files__edit", "arguments": {"path": "list.txt", "old": "END", "new": "item\nEND"}}
PAY = {"tool": "till__pay", "arguments": {}}


def left_in(place):
    """The processes that work in the place's folder."""
    found = psutil.process_iter(["cwd", "name", "status"])
    return [each for each in found if each.info["cwd"] == str(place.root) and each.info["status"] != "zombie"]


def sleeping(place):
    return [each for each in left_in(place) if each.info["name"] == "sleep"]


@pytest.fixture
def spawn(place):
    started = []

    def start(*arguments):
        started.append(place.spawn(*arguments))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def killed(place, launcher):
    """A one-step flow under --yes, killed just before or after it commits an event of this type."""

    def run(step, when, event, toml=""):
        place.write("list.txt", "END")
        place.write("flow.json", {"flow": "f", "steps": [{"step": "s", **step}]})
        place.configure(toml)
        if step is PAY:
            till.configure(place)
        launcher.podium(place, "run", "--flow", "flow.json", "--yes", code=KILLED, kill=(event, when))

    return run


@pytest.mark.slow
def test_approved_but_not_started_runs_once_without_asking_again(place, killed, launcher):
    killed(PAY, "before", "call.started")
    assert till.paid(place) == 0 and launcher.show(place)["waiting"] == []
    launcher.podium(place, "resume", "last")
    assert till.paid(place) == 1


@pytest.mark.slow
def test_a_read_that_started_runs_again(place, killed, launcher):
    killed({"tool": "files__read", "arguments": {"path": "list.txt"}}, "before", "call.finished")
    assert launcher.podium(place, "resume", "last").stdout == "END\n"


@pytest.mark.slow
def test_a_call_that_the_user_calls_idempotent_runs_again(place, killed, launcher):
    killed(PAY, "before", "call.finished", '[permissions]\nidempotent = ["till__pay"]')
    launcher.podium(place, "resume", "last")
    assert till.paid(place) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("when", "event"), [("after", "call.started"), ("before", "call.finished")])
def test_a_file_change_is_settled_by_its_hashes(place, killed, launcher, when, event):
    killed(EDIT, when, event)
    assert place.read("list.txt") == ("END" if when == "after" else "item\nEND")
    launcher.podium(place, "resume", "last")
    assert place.read("list.txt") == "item\nEND"


@pytest.mark.slow
def test_a_file_that_fits_neither_hash_is_left_to_a_person(place, killed, launcher):
    killed(EDIT, "after", "call.started")
    place.write("list.txt", "mine END")
    launcher.podium(place, "resume", "last", "--yes", code=3)
    assert waits(launcher.show(place)) == ["unknown_outcome"] and place.read("list.txt") == "mine END"


@pytest.mark.slow
@pytest.mark.parametrize(("choice", "code", "payments"), [("done", 0, 1), ("retry", 0, 2), ("fail", 1, 1)])
def test_any_other_call_waits_for_a_person_whatever_its_server_hints(
    place, killed, launcher, choice, code, payments
):
    killed(PAY, "before", "call.finished")
    before = commits(place)
    shown = launcher.show(place)
    assert (shown["status"], ends(shown), waits(shown)) == ("interrupted", ["unknown"], ["unknown_outcome"])
    assert "podium resolve" in launcher.podium(place, "show", "last").stdout and commits(place) == before
    if choice != "done":
        launcher.podium(place, "resume", "last", "--yes", code=3)
        assert "resolve done" in launcher.podium(place, "approve", "last", code=2).stderr
    launcher.podium(place, "resolve", "last", "c1", choice)
    launcher.podium(place, "resolve", "last", "c1", "retry", code=2)
    launcher.podium(place, "resume", "last", code=code)
    assert till.paid(place) == payments


@pytest.mark.slow
def test_a_finished_call_is_reused(place, killed, launcher):
    killed(PAY, "after", "call.finished")
    assert launcher.podium(place, "resume", "last").stdout == "Paid.\n" and till.paid(place) == 1


@pytest.mark.slow
def test_a_full_disk_stops_before_the_effect(place, launcher):
    step = {"step": "s", "tool": "shell__run", "arguments": {"command": "echo once >> effects"}}
    place.write("flow.json", {"flow": "f", "steps": [step]})
    place.configure("[undo]\nenabled = false")
    launcher.podium(place, "run", "--flow", "flow.json", code=3)
    launcher.podium(place, "approve", "last")
    done = launcher.podium(place, "resume", "last", code=1, full="call.started")
    assert "Free disk space" in done.stderr and not (place.root / "effects").exists()
    launcher.podium(place, "resume", "last")
    assert place.read("effects") == "once\n"


@pytest.mark.parametrize("cause", ["dropped", "interrupted", pytest.param("timeout", marks=pytest.mark.slow)])
async def test_retries_do_not_repeat_a_call_that_was_cut_off(place, open_team, monkeypatch, cause):
    till.configure(place)
    team = await open_team()
    arguments = {"then": "exit" if cause == "dropped" else "hang"}
    await team.begin_flow(PAY | {"step": "s", "arguments": arguments, "retries": 3, "timeout": 600}, yes=True)
    await eventually(lambda: till.paid(place))
    if cause == "interrupted":
        team = await restart(team, open_team, yes=True)
    elif cause == "timeout":
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 600)
    assert waits(await team.settled()) == ["unknown_outcome"] and till.paid(place) == 1
    assert (await team.decide("done"))["status"] == "completed" and till.paid(place) == 1


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
def test_a_signal_leaves_a_resumable_run_and_no_orphan(place, model, spawn, launcher, number):
    place.write("podium.toml", "[sandbox]\nenabled = false")
    till.configure(place)
    endpoint = model([calls(("till__pay", {}), shell(LINGER)), "Carried on."])
    process = spawn("run", "go", "--yes")
    wait_for(lambda: len(sleeping(place)) == 2)
    process.send_signal(number)
    _, stderr = process.communicate(timeout=90)
    assert process.returncode == 1 and "podium resume" in stderr and "Traceback" not in stderr
    assert left_in(place) == [] and launcher.show(place)["status"] == "interrupted"
    assert launcher.podium(place, "resume", "last").stdout == "Carried on.\n"
    told = endpoint.requests[1].results[1]
    assert "killed" in told and "partway" in told and place.read("effects") == "once\n"


@pytest.mark.slow
def test_closing_the_terminal_leaves_a_resumable_run(place, model, launcher):
    model([calls(shell(LINGER)), "Carried on."])
    terminal, own = os.openpty()
    attach = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    argv = [PODIUM[0], "-c", attach, *PODIUM, "run", "go", "--yes"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), own)
    with subprocess.Popen(argv, cwd=place.root, env=place.env, **streams) as process:
        os.close(own)
        try:
            wait_for(lambda: len(sleeping(place)) == 2)
        finally:
            os.close(terminal)
    assert process.returncode == 1 and left_in(place) == []
    assert launcher.show(place)["interrupted"] == "the terminal closed."
    launcher.podium(place, "resume", "last")


@pytest.mark.slow
@pytest.mark.parametrize("confined", [True, False])
def test_children_of_a_killed_podium_are_ended(place, model, spawn, launcher, confined):
    place.configure(f"[sandbox]\nenabled = {json.dumps(confined)}")
    model([calls(shell(LINGER))])
    process = spawn("run", "go", "--yes")
    wait_for(lambda: len(sleeping(place)) == 2 and list((place.home / "children").glob("*.json")))
    process.kill()
    process.wait()
    done = launcher.podium(place, "resume", "last", "--yes", code=3)
    assert confined or "left running by a Podium that died" in done.stderr
    wait_for(lambda: not left_in(place))
    assert waits(launcher.show(place)) == ["unknown_outcome"] and place.read("effects") == "once\n"


@pytest.mark.slow
async def test_one_process_drives_and_others_follow_and_decide(place, model, spawn, launcher, open_team):
    release = threading.Event()

    def script(seen):
        if seen.first_user == "SLOW":
            release.wait(150)
        return "ok" if seen.results or seen.first_user == "SLOW" else calls(shell("echo once >> effects"))

    endpoint = model(script)
    steps = [{"step": name, "agent": "coder", "task": name} for name in ("SLOW", "GATED")]
    place.write("flow.json", {"flow": "f", "steps": steps})
    owner = spawn("run", "--flow", "flow.json")
    wait_for(lambda: len(endpoint.requests) == 2 and launcher.show(place)["waiting"])
    assert f"process {owner.pid}" in launcher.podium(place, "resume", "last", "--yes", code=2).stderr
    team = await open_team()
    follower = await team.driver.attach(launcher.show(place)["id"], assume_yes=True)
    assert follower.following == f"process {owner.pid}" and list(follower.state.requests) == ["c1"]
    launcher.podium(place, "approve", "last")
    await eventually(lambda: follower.state.tasks["t1/GATED"].end)
    assert follower.status == "running" and follower.state.calls["c1"].decision.by == "tester"
    release.set()
    await eventually(lambda: follower.status == "completed")
    assert owner.wait(90) == 0 and place.read("effects") == "once\n" and len(endpoint.requests) == 3


@pytest.mark.slow
def test_resumes_that_race_make_one_effect(place, model, spawn, launcher):
    endpoint = model([calls(shell("echo once >> effects")), "ok"])
    launcher.podium(place, "run", "go", code=3)
    codes = [process.wait(150) for process in [spawn("resume", "last", "--yes") for _ in range(3)]]
    assert 0 in codes and set(codes) <= {0, 2}
    assert place.read("effects") == "once\n" and len(endpoint.requests) == 2


async def test_the_first_decision_wins_between_two_consoles(place, model, open_team):
    model([calls(shell("touch x")), "ok"])
    owner, second = await open_team(), await open_team()
    await owner.ask("go")
    second.run = await second.driver.attach(owner.run.id)
    await second.run.submit(commands.Decide(choice="reject", id="c1"))
    with pytest.raises(UsageError, match="decided already"):
        await owner.decide("approve", "c1")
    assert ends(await owner.settled()) == ["rejected"]


async def test_a_sub_agent_resumes_where_it_was(place, model, open_team):
    place.write("a.txt", "plum")
    script = [call("delegate", agent="coder", task="Look"), call("files__read", path="a.txt")]
    endpoint = model([*script, call("files__list").using(fault="hang"), "Plum.", "It is plum."])
    team = await open_team()
    await team.begin("go")
    await eventually(lambda: len(endpoint.requests) == 3)
    shown = await (await restart(team, open_team)).settled()
    assert shown["answer"] == "It is plum." and ends(shown) == ["done", "done"]
    assert endpoint.requests[3].body == endpoint.requests[2].body


async def test_starting_a_run_twice_leaves_its_owner_the_lock(place, open_team):
    team = await open_team()
    await team.flow({"step": "s", "approve": True})
    opening = await turn_input.flow(team.driver.runtime, place.root / "flow.json", None)
    with pytest.raises(UsageError, match="already in the journal"):
        await team.driver.start(opening, RunOptions(run=team.run.id))
    assert await team.driver.journal.driven(team.run.id)
