"""Other people's agents, reached from a cluster's workers."""

import pytest

from podium.core import commands
from tests.executors.a2a.peer import Peer
from tests.support import cluster
from tests.support.harness import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200), pytest.mark.usefixtures("clustered")]


@pytest.fixture
async def helper():
    started = await Peer().start()
    yield started
    await started.stop()


def join(place, **agents):
    tables = (f'[remote_agents.{name}]\nurl = "{peer.url}"\n' for name, peer in agents.items())
    place.configure('[permissions]\nallow = ["a2a__*"]\n' + "".join(tables))


async def test_a_question_and_a_follow_up_reach_the_same_conversation(place, helper, hire, open_team):
    join(place, helper=helper)
    await hire(place)
    team = await open_team()
    assert [each["kind"] for each in (await team.ask("@helper ask Which?"))["waiting"]] == ["question"]
    assert (await team.decide("answer", text="plum"))["answer"] == "helper: plum"
    assert (await team.say("@helper pear"))["answer"] == "helper: pear"
    first, answer, later = helper.messages
    assert first.task_id == answer.task_id != later.task_id and first.context_id == later.context_id


async def test_another_worker_reattaches_and_sends_nothing(place, helper, workers, hire, open_team):
    join(place, helper=helper)
    workers.start(place, "first", "--heartbeat", 5)
    team = await open_team()
    await team.begin("@helper slow")
    await eventually(lambda: team.run.state.root.facts.get("open"))
    workers.end("first")
    await hire(place, name="second")
    helper.release.set()
    assert (await team.settled())["answer"] == "begun; helper finished" and helper.heard == ["slow"]
    assert team.run.state.root.worker == "second"


async def test_an_agent_added_on_one_machine_is_served_only_there(place, helper, hire, open_team):
    await hire(cluster.elsewhere(place, "other"), name="other")
    await hire(place, name="here")
    join(place, helper=helper)
    team = await open_team()
    shown = await team.flow(*({"step": f"s{n}", "agent": "helper", "task": "hi"} for n in range(8)))
    assert shown["status"] == "completed"
    assert {task.worker for task in team.run.state.tasks.values() if task.remote} == {"here"}


async def test_a_step_under_way_outlives_changes_to_the_team(place, helper, hire, open_team):
    join(place, helper=helper)
    worker = await hire(place)
    team = await open_team()
    await team.begin("@helper slow")
    await eventually(lambda: helper.heard)
    for agents in ({"helper": helper, "twin": helper}, {"helper": helper}):
        join(place, **agents)
        await eventually(lambda a=agents: ("twin" in worker.activities.cards[0].agents) == ("twin" in a))
    second = await open_team()
    assert (await second.ask("@helper hi"))["answer"] == "helper: hi"
    helper.release.set()
    assert (await team.settled())["answer"] == "begun; helper finished" and team.run.state.root.segment == 1


async def test_a_cancel_reaches_the_task_of_an_agent_that_was_removed(place, helper, hire, open_team):
    join(place, helper=helper)
    worker = await hire(place)
    team = await open_team()
    await team.ask("@helper ask Which?")
    join(place)
    await eventually(lambda: "helper" not in worker.activities.cards[0].agents)
    assert (await team.send(commands.Cancel()))["status"] == "cancelled" and len(helper.cancelled) == 1
