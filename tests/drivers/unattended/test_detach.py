"""Detached runs, through real background processes."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

import podium
from podium.client import detached
from podium.client.options import run_options
from podium.core import commands
from podium.core.errors import UsageError
from tests.support.endpoint import KEY, call, say
from tests.support.harness import ScratchWorkspace, eventually, wait_for
from tests.support.unattended import NOTIFY, kill_all, notified, processes, quiet

slow = pytest.mark.slow


def write(name):
    return call("files__write", path=name, content=name)


async def start(team, text, **options):
    run = await detached.start(team.session, await team.session.parse(text), run_options(options))
    team.run = await team.session.attach(run)
    return run


@slow
def test_a_decision_from_another_workspace_sets_a_detached_run_going(place, model, tmp_path):
    model([write("a.txt"), "Written."])
    place.configure(NOTIFY)
    started = place.podium("run", "--detach", "--max-cost", 5, "Write it")
    assert "the cost limit cannot count it" in started.stderr
    run = started.stdout.removesuffix("\n")
    other = ScratchWorkspace(tmp_path / "other")
    other.env = place.env
    assert f"podium approve {run} c1" in other.podium("wait", run, code=3).stderr
    quiet(place)

    # Nothing in the workspace is imported in place of Podium's own modules.
    place.write("secrets.py", "raise SystemExit('imported from the workspace')")
    assert "resume" not in other.podium("approve", run).stderr
    assert other.podium("wait", run).stdout == "Written.\n"
    quiet(place)
    (place.root / "secrets.py").unlink()
    assert place.read("a.txt") == "a.txt" and not list(other.root.iterdir())
    assert [(each["run"], each["event"]) for each in notified(place)] == [
        (run, "waiting"),
        (run, "completed"),
    ]
    assert "run.interrupted" not in [event["type"] for event in place.events(run)]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


async def test_a_run_that_was_never_detached_stays_still_after_a_decision(place, model, open_team):
    model([write("a.txt")])
    team = await open_team()
    run = (await team.ask("Write it"))["id"]
    await team.run.close()
    await team.session.send(run, commands.Decide(choice="approve"))
    assert not processes(place) and (await team.session.journal.info(run)).status == "interrupted"


@slow
async def test_yes_ends_where_the_foreground_command_would_have(place, model, open_team):
    model([write("a.txt"), call("ask_user", question="More?"), write("b.txt"), "Done."])
    team = await open_team()
    await start(team, "Write", yes=True)
    assert [each["kind"] for each in (await team.settled())["waiting"]] == ["question"]
    shown = await team.decide("answer", text="Yes")
    assert [each["kind"] for each in shown["waiting"]] == ["approval"]
    assert (place.root / "a.txt").exists() and not (place.root / "b.txt").exists()


@slow
async def test_several_followers_see_streams_and_output_and_can_steer_with_a_file(place, model, open_team):
    command = "echo compiling; until [ -e go ]; do sleep 0.05; done"
    endpoint = model(
        [call("shell__run", command=command), say("Half an answer", chunk=4, fault="hang", after=3)]
    )
    place.configure('[permissions]\nallow = ["shell__run"]')
    place.write("notes.txt", "Use plums.")
    first, second = await open_team(), await open_team()
    second.run = await second.session.attach(await start(first, "Build"))
    followers = [first.run, second.run]

    def previews(part):
        return [getattr(run.previews.get("t1", SimpleNamespace()), part, "") for run in followers]

    await eventually(lambda: all("compiling" in output for output in previews("output")))
    await second.run.say(await second.session.parse("Also see @notes.txt"), "steer")
    place.write("go", "")
    await eventually(lambda: all(text.startswith("Half") for text in previews("text")))
    assert "Use plums." in "".join(endpoint.requests[1].texts("user"))
    await second.run.close()
    assert first.run.status == "running" and len(processes(place)) == 1
    assert (await first.send(commands.Cancel()))["status"] == "cancelled"
    await asyncio.to_thread(quiet, place)
    assert not list((place.home / "previews").glob("*.json"))


@slow
async def test_leaving_a_live_run_lets_its_command_finish_and_repeats_nothing(place, model, open_team):
    command = "echo once >> count; until [ -e go ]; do sleep 0.05; done; echo built"
    endpoint = model([call("shell__run", command=command), write("a.txt")])
    team = await open_team()
    await team.begin("Build", yes=True)
    await eventually((place.root / "count").exists)
    leaving = asyncio.create_task(team.run.detach())
    await asyncio.sleep(0)
    place.write("go", "")
    await leaving
    team.run = await team.session.attach(team.run.id)
    shown = await team.settled()
    assert [each["status"] for each in shown["tool_calls"]] == ["done", "waiting"], "--yes stays behind"
    assert place.read("count") == "once\n" and "built" in endpoint.requests[1].results[0]


@slow
async def test_after_a_reboot_only_runs_whose_process_died_go_on(place, model, open_team):
    back = threading.Event()
    endpoint = model(lambda seen: say("Done.") if back.is_set() else say("…", fault="hang"))
    team = await open_team()
    await team.begin("Stopped by hand")
    await team.send(commands.Interrupt())
    await team.run.close()
    terminated = await start(team, "Terminated")
    processes(place, "run")[0].terminate()
    await team.settled()
    killed = await start(team, "Killed")
    await eventually(lambda: any("Killed" in seen.user for seen in endpoint.requests))
    await team.run.close()
    kill_all(place)
    back.set()
    done = await asyncio.to_thread(place.podium, "resume", "--all", "--detach")
    assert done.stdout.split() == [terminated, killed]
    for run in (terminated, killed):
        team.run = await team.session.attach(run)
        assert (await team.settled())["answer"] == "Done."
    assert [run async for run in detached.orphans(team.session)] == []


@slow
def test_one_key_is_one_run_even_when_started_at_once(place, model):
    endpoint = model(["Once."])
    racers = [place.spawn("run", "--detach", "--key", "night of the 27th", "Report") for _ in range(2)]
    outputs = [racer.communicate() for racer in racers]
    assert len({out for out, _ in outputs}) == 1 and [r.returncode for r in racers] == [0, 0], outputs
    assert place.podium("run", "--key", "night of the 27th", "Report").stdout == "Once.\n"
    assert len(endpoint.requests) == len(json.loads(place.podium("runs", "--json").stdout)) == 1


async def test_a_key_belongs_to_its_workspace(place, model, tmp_path):
    model(["One.", "Two."])
    (tmp_path / "other").mkdir()
    results = []
    for root in (place.root, place.root, tmp_path / "other"):
        async with podium.Session(root, env=place.env) as session:
            results.append(await (await session.start("Count", key="k")).result())
    assert [each.answer for each in results] == ["One.", "One.", "Two."]
    assert results[0].id == results[1].id != results[2].id


@slow
async def test_a_decision_is_kept_when_the_background_cannot_start(place, model, open_team):
    model([write("a.txt"), "Written."])
    team = await open_team()
    run = await start(team, "Write")
    await team.settled()
    await asyncio.to_thread(wait_for, lambda: not processes(place))
    place.write("podium.toml", "not toml")
    with pytest.raises(podium.PodiumError, match=r"recorded, but cannot go on.*podium\.toml"):
        await team.run.approve()
    place.write("podium.toml", "")
    assert await detached.carry_on(team.session, run, None, run_options({})) == run
    await team.run.log.catch_up()
    assert (await team.settled())["answer"] == "Written."


async def test_a_run_with_python_tools_is_not_detached(place, model):
    def stock(part: str) -> int:
        return 7

    model([])
    async with podium.Session(place.root, env=place.env, tools=[stock]) as session:
        with pytest.raises(UsageError, match="Python functions"):
            await detached.start(session, await session.parse("Count"), run_options({}))
        assert await session.journal.runs(str(place.root)) == []


@slow
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["resume", "--all"], "resume --all --detach"),
        (["run", "--detach", "--json", "Hi"], "podium wait RUN --json"),
        (["run", "--key", " ", "Hi"], "key must be some text"),
    ],
)
def test_options_that_do_not_fit_are_refused(place, arguments, complaint):
    assert complaint in place.podium(*arguments, code=2).stderr
