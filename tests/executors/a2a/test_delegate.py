"""Local agents that delegate to each other. A task `a b c` is passed on to a, which is given `b c`."""

import pytest

from tests.support.endpoint import call, say


def relay(seen):
    first, _, rest = seen.first_user.partition(" ")
    if seen.results:
        return say(f"({seen.results[0]})")
    if first == "end":
        return say("end")
    if first == "write":
        return call("files__write", path="out.txt", content="x")
    return call("delegate", agent=first, task=rest)


@pytest.fixture
def crew(place, model, join):
    join(more="[limits]\nparallel = 1\nhops = 3")
    for name in "abcd":
        place.agent(name)
    return model(relay)


async def test_nested_work_is_in_the_graph_and_needs_no_second_slot(crew, open_team):
    team = await open_team()
    assert (await team.ask("a b c end"))["answer"] == "(((end)))"
    state = team.run.state
    deepest = list(state.tasks.values())[-1]
    assert [task.agent for task in state.lineage(deepest)] == ["c", "b", "a", "orchestrator"]
    assert deepest.chain == ("orchestrator", "a", "b")


async def test_the_hop_limit_stops_for_a_person_even_under_yes(crew, open_team):
    team = await open_team()
    (waiting,) = (await team.ask("a b c d end", yes=True))["waiting"]
    assert waiting["kind"] == "limit" and "orchestrator → a → b → c → d" in waiting["title"]
    assert (await team.decide("approve"))["answer"] == "((((end))))"


async def test_a_cycle_stops_for_a_person_and_a_rejection_goes_back(crew, open_team):
    team = await open_team()
    (waiting,) = (await team.ask("a b a end", yes=True))["waiting"]
    assert waiting["kind"] == "limit" and "cycle" in waiting["title"]
    shown = await team.decide("reject")
    assert shown["status"] == "completed" and "rejected" in shown["answer"] and len(shown["tasks"]) == 2


async def test_a_callee_has_only_the_tools_that_all_its_delegators_have(place, crew, open_team):
    place.agent("a", tools=["files__read"])
    team = await open_team()
    assert "Denied" in (await team.ask("a b c write", yes=True))["answer"]
    assert not (place.root / "out.txt").exists()
    await team.ask("b c write", yes=True)
    assert place.read("out.txt") == "x"


async def test_the_chain_travels_to_a_remote_agent(crew, peer, join, open_team):
    helper = await peer()
    join(helper=helper.url)
    assert "helper: hi" in (await (await open_team()).ask("a b helper hi"))["answer"]
    assert list(helper.messages[0].metadata["podium.chain"]) == ["orchestrator", "a", "b"]
