"""A message typed during a plan reaches its steps."""

from podium.core import commands
from podium.core import events as ev
from tests.support.endpoint import call, say
from tests.support.story import step

STEER = commands.Say(turn=ev.Turn(text="Drop that, and name it Host."), when="steer")


def script(seen):
    if "Do the" not in seen.first_user:
        steps = [step("done"), step("asking", "coder", "done"), step("later", "writer", "asking")]
        return say("Merged.") if seen.results else call("plan", steps=steps)
    if "Do the asking" in seen.first_user and not seen.results:
        return call("files__write", path="a.txt", content="a")
    return say(f"Heard it {sum('name it Host' in text for text in seen.texts('user'))} times.")


def results(shown):
    return {task["step"]: task["result"] for task in shown["tasks"]}


def told(team):
    return [entry.text for entry in team.run.state.entries if entry.kind == "info"]


async def test_running_and_later_steps_get_it_and_the_conversation_says_who(model, open_team):
    endpoint, team = model(script), await open_team()
    await team.ask("Plan it")
    await team.decide("approve")
    await team.send(STEER)
    assert told(team) == ["Passed on to: asking. Will get it on starting: later. Finished without it: done."]
    heard = results(await team.decide("approve"))
    assert [heard[name] for name in ("done", "asking", "later")] == [
        f"Heard it {n} times." for n in (0, 1, 1)
    ]
    assert endpoint.requests[-1].user == STEER.turn.text
    assert not team.run.state.root.relayed


async def test_a_plan_that_waited_for_approval_gets_it_too(model, open_team):
    model(script)
    team = await open_team()
    await team.ask("Plan it")
    await team.send(STEER)
    await team.decide("approve")
    heard = results(await team.decide("approve"))
    assert {heard[name] for name in ("done", "asking", "later")} == {"Heard it 1 times."}
    assert told(team) == ["Will get it on starting: done, asking, later."]


async def test_a_message_in_an_earlier_releases_run_stays_with_its_task(model, open_team):
    model(script)
    team = await open_team()
    await team.ask("Plan it")
    await team.decide("approve")
    await team.run.log.append(ev.TaskSteered(task="t1", text=STEER.turn.text, by="user"))
    assert results(await team.decide("approve"))["later"] == "Heard it 0 times."
