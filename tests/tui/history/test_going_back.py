"""Fork, undo and delete, on real runs."""

import subprocess

import pytest

from podium.client import delete, turn_input
from podium.client.fork import fork
from podium.client.undo import Past
from podium.core import codec, commands
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.drivers.base import RunOptions
from podium.reports.exchange import request_of
from tests.support.endpoint import call, say
from tests.support.harness import eventually
from tests.support.story import Story, step


def writer(seen):
    if seen.user.startswith("Write ") and seen.messages[-1]["role"] == "user":
        name = seen.user.split()[1]
        return call("files__write", path=name, content=f"new {name}\n")
    return say(f"Did: {seen.user}")


async def seq_of(team, kind, index=0):
    events = [codec.decode(line) for _, line in await team.driver.journal.read(team.run.id)]
    return [event.seq for event in events if event.type == kind][index]


async def carry_on(team, run, *, yes=False):
    team.run = await team.driver.attach(run, assume_yes=yes)
    return await team.send(commands.Resume())


async def test_a_fork_asks_again_and_leaves_the_original_as_it_was(place, model, open_team):
    endpoint, team = model(writer), await open_team()
    await team.ask("Write a.txt")
    original = await team.decide("reject")
    journal, calls = team.driver.journal, len(endpoint.requests)
    before = await journal.read(original["id"])
    copy = await fork(team.session, original["id"], await seq_of(team, "request.opened"))
    assert (await journal.info(copy)).status == "waiting"
    team.run = await team.driver.attach(copy)
    shown = await team.decide("approve")
    assert shown["status"] == "completed" and place.read("a.txt") == "new a.txt\n"
    assert len(endpoint.requests) == calls + 1 and shown["usage"]["model_calls"] == 2
    assert await journal.read(original["id"]) == before


async def test_a_fork_takes_another_message_or_model(model, open_team):
    endpoint, team = model(writer), await open_team()
    await team.ask("First")
    original = (await team.say("Second, a secret"))["id"]
    second, midway = await seq_of(team, "turn.started", 1), await seq_of(team, "model.requested", 1)
    shown = await carry_on(
        team, await fork(team.session, original, second, message="Other", model="openai/b")
    )
    assert shown["answer"] == "Did: Other" and endpoint.requests[-1].model == "b"
    assert [m["content"] for m in endpoint.requests[-1].messages if m["role"] == "user"] == ["First", "Other"]
    shown = await carry_on(team, await fork(team.session, original, midway, message="Instead"))
    assert shown["answer"] == "Did: Instead"
    for at, said in ((0, "has events 1 to"), (999, "has events 1 to"), (1, "Give a message")):
        with pytest.raises(UsageError, match=said):
            await fork(team.session, original, at)


@pytest.mark.slow
async def test_a_fork_at_any_event_ends_as_the_original_did(model, open_team):
    def script(seen):
        if "Do the" in seen.first_user:
            return say("part")
        return say("merged") if seen.results else call("plan", steps=[step("a"), step("b", "coder", "a")])

    model(script)
    team = await open_team()
    original = await team.ask("Plan it", yes=True)
    for at in range(2, team.run.state.seq + 1):
        shown = await carry_on(team, await fork(team.session, original["id"], at), yes=True)
        assert (at, shown["answer"], shown["usage"]["model_calls"]) == (at, "merged", 4)
        await team.run.close()


async def test_a_rejected_checkpoint_stays_rejected_in_a_fork_made_at_the_rejection(open_team):
    team = await open_team()
    await team.flow({"step": "gate", "approve": True})
    original = await team.decide("reject")
    copy = await fork(team.session, original["id"], await seq_of(team, "request.answered"))
    assert (await team.driver.journal.info(copy)).status == original["status"] == "failed"


async def test_a_fork_never_repeats_a_started_effect_or_keeps_the_caller(place, model, open_team):
    model([call("shell__run", command="echo x >> log"), say("Done.")])
    team = await open_team()
    opening = await turn_input.message(team.driver.runtime, "Log it")
    team.run = await team.driver.start(opening, RunOptions(assume_yes=True, caller="peer"))
    await team.settled()
    copy = await fork(team.session, team.run.id, await seq_of(team, "call.started"))
    shown = await carry_on(team, copy, yes=True)
    assert [each["kind"] for each in shown["waiting"]] == ["unknown_outcome"]
    assert place.read("log") == "x\n" and (await team.driver.journal.info(copy)).caller is None


@pytest.mark.slow
async def test_undo_shows_the_diff_then_restores_what_tools_and_commands_changed(place, model, open_team):
    place.write("a.txt", "old a\n")
    place.write("gone.txt", "keep me\n")
    subprocess.run(["git", "init", "-q"], cwd=place.root, check=True)
    git = {path: path.read_bytes() for path in (place.root / ".git").rglob("*") if path.is_file()}
    edit = call("files__edit", path="a.txt", old="old", new="new")
    model([edit, call("shell__run", command="rm gone.txt; echo hi > made.txt"), say("Done.")])
    team = await open_team()
    await team.ask("Change things", yes=True)
    assert "open in process" in place.podium("undo", "last", "--yes", code=2).stderr
    await team.run.close()
    place.write("mine.txt", "the user's")
    shown = place.podium("undo", "last", code=3)
    assert "-new a\n+old a" in shown.stdout and "+keep me" in shown.stdout
    assert "outside the workspace" in shown.stderr and place.read("a.txt") == "new a\n"
    place.podium("undo", "last", "--yes")
    assert {path.name for path in place.root.glob("*.txt")} == {"a.txt", "gone.txt", "mine.txt"}
    assert place.read("a.txt") == "old a\n"
    assert git == {path: path.read_bytes() for path in (place.root / ".git").rglob("*") if path.is_file()}
    past = await Past.read(team.session, team.run.id)
    assert past.state.restores[0].paths == ("a.txt", "gone.txt", "made.txt")
    assert not (await past.undo()).plan.changes


async def test_undo_goes_back_to_a_point_and_spares_later_edits(place, model, open_team):
    model(writer)
    team = await open_team()
    await team.ask("Write a.txt", yes=True)
    await team.say("Write b.txt")
    place.write("a.txt", "my own edit\n")
    past = await Past.read(team.session, team.run.id)
    with pytest.raises(UsageError, match=r"your own edits.*\n.*a\.txt"):
        await past.restore(await past.undo())
    assert (place.root / "b.txt").exists()
    stale = await past.undo(await seq_of(team, "turn.started", 1))
    await team.say("Write c.txt")
    with pytest.raises(UsageError, match="done more since"):
        await past.restore(stale)
    past = await Past.read(team.session, team.run.id)
    await past.restore(await past.undo(stale.at))
    assert [path.name for path in place.root.glob("*.txt")] == ["a.txt"]
    assert place.read("a.txt") == "my own edit\n" and team.run.state.restores


async def test_undo_says_what_it_cannot_undo(place, open_team):
    team = await open_team()
    story = Story(workspace=str(place.root.resolve())).say("Go").plan(step("a"), step("b", "partner"))
    story.start("b", remote=True).think("a", "", ("bank__pay", {}), ("shell__run", {"command": "make"}))
    story.add(
        ev.CallStarted(call="c2", safety="effect"), ev.CallFinished(call="c2", status="done", result="")
    )
    await story.add(ev.CallStarted(call="c3", safety="effect")).store(team.driver.journal)
    assert (await (await Past.read(team.session, story.run)).undo()).lasting == [
        "partner is a remote agent: whatever it did stays done",
        "bank__pay (c2): no snapshot was taken, so its changes are not known",
        "shell__run make (c3): cut short with no snapshot, so its changes are not known",
    ]


def holders(place, text):
    return [path for path in place.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


async def test_delete_leaves_no_trace(place, model, open_team):
    def script(seen):
        if "the bird" in seen.first_user or len(seen.results) == 2:
            return say("Noted.")
        write = call("files__write", path="p.txt", content="quokkasecret\n")
        return call("remember", text="The pelican password is quokkasecret") if seen.results else write

    model(script)
    team = await open_team()
    driver = team.driver
    run = (await team.ask("Keep the pelican password", yes=True))["id"]
    with pytest.raises(UsageError, match="being driven"):
        await delete.delete(team.session, run)
    await team.run.close()
    await team.ask("Which password does the bird have?")
    state, exchange = team.run.state, team.run.state.exchanges["m1"]
    assert "quokkasecret" in (await request_of(driver.journal, state, exchange)).messages[0].content
    await eventually(lambda: holders(place, "quokkasecret"))
    assert "Deleted run" in place.podium("delete", run).stderr
    assert holders(place, "quokkasecret") == []
    assert "(forgotten)" in (await request_of(driver.journal, state, exchange)).messages[0].content
    assert [info.id for info in await driver.journal.runs(str(place.root.resolve()))] == [state.id]


@pytest.mark.slow
async def test_a_fork_can_be_undone_after_its_original_is_deleted(place, model, open_team):
    model(writer)
    team = await open_team()
    run = (await team.ask("Write a.txt", yes=True))["id"]
    await team.run.close()
    copy = place.podium("fork", "last").stdout.strip()
    await delete.delete(team.session, run)
    past = await Past.read(team.session, copy)
    await past.restore(await past.undo())
    assert not (place.root / "a.txt").exists()


async def test_a_model_call_is_rebuilt_as_it_was_sent_clipping_included(place, model, open_team):
    place.write("big.txt", "\n".join(f"line {n} of a long file" for n in range(900)))
    endpoint = model([call("files__read", path="big.txt"), say("Long.")])
    place.configure(f'[model_options."{place.env["PODIUM_MODEL"]}"]\nwindow = 6000\n')
    team = await open_team()
    await team.ask("Read big.txt")
    state = team.run.state
    exchange = next(each for each in reversed(state.exchanges.values()) if not each.request.text)
    request, seen = await request_of(team.driver.journal, state, exchange), endpoint.requests[-1]
    assert "characters cut" in request.messages[-1].content
    assert [request.system, *(m.content for m in request.messages)] == [
        m["content"] or "" for m in seen.body["messages"]
    ]
    assert [tool.name for tool in request.tools] == list(seen.tools)
