"""The same runs on both drivers and both journals. The cluster's driver needs Postgres."""

import json
import threading

import pytest

from podium.client import delete, fork, turn_input
from podium.core import codec, commands
from podium.core.errors import Refused
from podium.core.state import State
from podium.journal.run_log import replay
from podium.reports import summary
from tests.agent.test_main_job import diamond
from tests.support import cluster
from tests.support.endpoint import call, refuse, say
from tests.support.harness import eventually, statuses

SLOW = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=SLOW), pytest.param("temporal", marks=SLOW)])
def setting(request, place):
    if request.param == "postgres":
        place.env["PODIUM_DATABASE_URL"] = request.getfixturevalue("trial").variables["PODIUM_DATABASE_URL"]
    elif request.param == "temporal":
        cluster.join(place, request.getfixturevalue("trial"))
    return request.param


@pytest.fixture
def begin(setting, place, hire, open_team):
    async def start():
        if setting == "temporal":
            await hire(place)
        return await open_team()

    return start


def append(name, word):
    return {"step": name, "tool": "shell__run", "arguments": {"command": f"echo {word} >> tally.txt"}}


async def test_a_diamond_with_approvals_replays_to_the_same_state(place, model, begin):
    endpoint = model(diamond())
    place.write("notes.txt", "plum")
    team = await begin()
    assert (await team.ask("Build it"))["status"] == "waiting"
    waiting = {each["step"]: each["id"] for each in (await team.decide("approve"))["waiting"]}
    await team.decide("approve", waiting["left"])
    with pytest.raises(Refused):
        await team.decide("reject", waiting["left"])
    shown = await team.decide("reject", waiting["right"], text="not there")

    assert shown["answer"] == "Merged." and set(statuses(shown).values()) == {"completed"}
    assert place.read("left.txt") == "LEFT" and not (place.root / "right.txt").exists()
    assert shown["usage"]["model_calls"] == len(endpoint.requests) == 9
    state = State(id=team.run.id)
    replay(await team.driver.journal.read(team.run.id), state)
    assert summary.as_data(state) == shown


async def test_an_approval_outlives_its_front_end_and_runs_once(place, begin, open_team):
    first = await begin()
    await first.flow(append("one", "a"), append("two", "b") | {"needs": ["one"]})
    await first.run.close()
    second = await open_team()
    await second.driver.send(first.run.id, commands.Decide(choice="approve"))
    second.run = await second.driver.attach(first.run.id)
    assert [each["step"] for each in (await second.send(commands.Resume()))["waiting"]] == ["two"]
    assert (await second.decide("approve"))["status"] == "completed"
    assert place.read("tally.txt") == "a\nb\n"


async def test_yes_lasts_only_as_long_as_its_command(place, model, begin):
    shell = call("shell__run", command="echo x >> tally.txt")
    model([shell, call("ask_user", question="More?"), shell, "Done."])
    team = await begin()
    assert [each["kind"] for each in (await team.ask("Go", yes=True))["waiting"]] == ["question"]
    await team.run.close()
    team.run = await team.driver.attach(team.run.id)
    shown = await team.decide("answer", text="Yes")
    assert [each["kind"] for each in shown["waiting"]] == ["approval"]
    assert shown["tool_calls"][0]["decision"]["by"] == "--yes" and place.read("tally.txt") == "x\n"


async def test_a_provider_error_interrupts_and_resume_goes_on(model, begin):
    model([refuse(401, "Bad key."), "Four.", "Six."])
    team = await begin()
    assert (await team.ask("2 + 2?"))["status"] == "interrupted"
    assert (await team.send(commands.Resume()))["answer"] == "Four."
    assert (await team.say("And 3 + 3?"))["answer"] == "Six."


async def test_text_streams_and_a_cancel_stops_the_model(model, begin):
    model([say("One two three. " * 9, chunk=15, fault="hang", after=3)])
    team = await begin()
    await team.begin("Count")
    await eventually(lambda: any(each.text.startswith("One two") for each in team.run.previews.values()))
    assert (await team.send(commands.Cancel()))["status"] == "cancelled"
    await eventually(lambda: not team.run.previews)


async def test_an_interrupted_command_is_killed_and_not_repeated(place, begin):
    team = await begin()
    command = "echo x >> tally.txt; sleep 600"
    await team.begin_flow({"step": "slow", "tool": "shell__run", "arguments": {"command": command}}, yes=True)
    await eventually(lambda: (place.root / "tally.txt").exists())
    await team.send(commands.Interrupt())
    assert [each["kind"] for each in (await team.send(commands.Resume()))["waiting"]] == ["unknown_outcome"]
    assert (await team.decide("done"))["status"] == "completed"
    assert place.read("tally.txt") == "x\n"


async def test_a_failed_check_sends_the_work_back(place, model, begin):
    model(["Not yet.", call("files__write", path="out.txt", content="ok"), "Written."])
    step = {"step": "make", "agent": "coder", "task": "Make it", "check": "test -f out.txt"}
    shown = await (await begin()).flow(step, yes=True)
    assert (shown["status"], shown["tasks"][0]["round"]) == ("completed", 1)


async def test_a_limit_waits_and_can_be_raised(place, model, begin):
    place.write("a.txt", "plum")
    model([call("files__read", path="a.txt"), "Plum."])
    team = await begin()
    assert [each["kind"] for each in (await team.ask("Read", yes=True, calls=1))["waiting"]] == ["limit"]
    assert (await team.decide("approve"))["answer"] == "Plum."


async def test_a_second_front_end_follows_in_order_and_steers(model, begin, open_team):
    asked, go = threading.Event(), threading.Event()

    def script(seen):
        asked.set()
        go.wait(90)
        return f"Heard: {seen.user}"

    endpoint = model(script)
    first = await begin()
    await first.begin("Start")
    await eventually(asked.is_set)
    second, heard = await open_team(), []
    second.run = await second.driver.attach(first.run.id)
    since = second.run.state.seq
    second.run.subscribe(lambda events: heard.extend(event.seq for event in events))
    assert second.run.following
    turn = (await turn_input.message(second.driver.runtime, "Turn left")).turn
    await second.run.submit(commands.Say(turn=turn, when="steer"))
    go.set()
    assert (await second.settled())["answer"] == "Heard: Turn left"
    assert heard == list(range(since + 1, second.run.state.seq + 1)) and len(endpoint.requests) == 2


async def test_a_fork_goes_its_own_way(model, begin):
    model(lambda seen: f"Heard {seen.user}")
    team = await begin()
    original = await team.ask("plum")
    team.run = await team.driver.attach(await fork.fork(team.session, original["id"], 2, message="pear"))
    assert (await team.send(commands.Resume()))["answer"] == "Heard pear"
    assert summary.as_data(await summary.load(team.driver.journal, original["id"])) == original


async def test_runs_are_listed_searched_and_deleted_with_their_blobs(place, model, begin):
    endpoint = model(lambda seen: "Fine.")
    place.write("notes.txt", "the secret is plum")
    team = await begin()
    first = (await team.ask("Über 100%_sure \0 @notes.txt"))["id"]
    handle = team.run
    second = (await team.ask("Something else"))["id"]
    journal, root = team.driver.journal, str(place.root)

    async def found(**query):
        return [info.id for info in await journal.runs(root, **query)]

    assert "plum" in json.dumps(endpoint.requests[0].body)
    assert await found() == [second, first] and await found(limit=1, status="completed") == [second]
    assert await found(search="ÜBER 100%_") == [first] and await found(search="turn.started") == []
    assert await journal.find(root, "last") == second and await journal.find(root, first[:8]) == first
    assert [codec.decode(line).seq for _, line in await journal.read(first, 1, 3)] == [2, 3]
    (key,) = (key for key, data in (await journal.blobs(first)).items() if b"secret is plum" in data)
    await journal.erase_blobs([key])
    assert await journal.blob(first, key) is None and await journal.blobs(first)
    await handle.close()
    await delete.delete(team.session, first)
    assert await found() == [second] and not await journal.blobs(first)
