import asyncio
import json
from pathlib import Path

from starlette.responses import Response

from podium.storage.paths import Paths
from podium.team import agent_cards
from tests.support.endpoint import say
from tests.support.harness import eventually, statuses

GOLDEN = Path(__file__).parents[2] / "golden" / "agent-card-v1.json"


def step(name, agent="helper", task="hi", **more):
    return {"step": name, "agent": agent, "task": task, **more}


def member(team, name):
    return next(each for each in team.driver.runtime.registry.members() if each.name == name)


async def test_work_is_spread_over_the_least_loaded_replicas(peer, join, open_team):
    replicas = [await peer(), await peer()]
    join(more="[limits]\nparallel = 4", helper={"urls": [each.url for each in replicas]})
    team = await open_team()
    told = []
    team.driver.runtime.subscribe(told.append)
    await team.begin_flow(*(step(f"s{n}", task="slow") for n in range(6)))
    await eventually(lambda: sum(len(each.messages) for each in replicas) == 4 and told)
    assert [len(each.messages) for each in replicas] == [2, 2]
    assert (member(team, "helper").load, member(team, "helper").queue) == (4, 2)
    version = team.driver.runtime.registry.version
    for each in replicas:
        each.release.set()
    assert (await team.settled())["status"] == "completed"
    await eventually(lambda: member(team, "helper").load == 0)
    assert team.driver.runtime.registry.version == version


async def test_a_send_that_did_not_land_fails_over(peer, join, open_team, dead_url):
    busy, good = await peer(), await peer("good")
    refusal = Response(status_code=503, headers={"Retry-After": "60"})
    busy.intercept = lambda scope: refusal if scope["method"] == "POST" else None
    join(helper={"urls": [dead_url, busy.url, good.url]})
    shown = await (await open_team()).flow(step("a"))
    assert shown["answer"] == "good: hi" and len(shown["tool_calls"]) == 1 and len(busy.posts) == 1


async def test_a_capability_fails_over_to_another_agent(peer, join, open_team):
    spare, gone = await peer("spare", tags=["Sums"]), await peer("gone", tags=["sums"])
    join(spare=spare.url, gone=gone.url)
    team = await open_team()
    await team.driver.runtime.registry.introduce()
    await gone.stop()
    shown = await team.flow(step("a", "sums"))
    assert (shown["answer"], shown["tasks"][0]["agent"]) == ("spare: hi", "spare")
    assert [(each["agent"], each["status"]) for each in shown["tool_calls"]] == [
        ("gone", "failed"),
        ("spare", "done"),
    ]
    assert member(team, "gone").health == "down"
    assert len((await team.flow(step("a", "sums")))["tool_calls"]) == 1


async def test_an_agent_that_is_down_fails_its_step_and_says_what_was_tried(
    join, open_team, dead_url, impatient
):
    join(helper=dead_url)
    shown = await (await open_team()).flow(step("a"))
    assert shown["status"] == "failed"
    assert f"Nothing was delivered to helper. {dead_url}" in shown["tasks"][0]["result"]


async def test_an_endpoint_is_replaced_in_mid_run(peer, join, open_team):
    old, new = await peer("old"), await peer("new", binding="HTTP+JSON")
    join(helper=old.url)
    team = await open_team()
    await team.flow(step("a", next="b"), step("b", approve=True))
    await old.stop()
    join(helper=new.url)
    assert (await team.decide("approve"))["answer"] == "new: hi"


async def test_a_draining_agent_finishes_its_task_and_gets_no_more(peer, join, open_team):
    first, second = await peer("first", tags=["sums"]), await peer("second", tags=["sums"])
    join(second=second.url, first=first.url)
    team = await open_team()
    await team.flow(step("a", "first", "ask Who?", next="b"), step("b", "sums", next="c"), step("c", "first"))
    join(second=second.url, first={"url": first.url, "draining": True})
    shown = await team.decide("answer", text="Ada")
    assert statuses(shown) == {"a": "completed", "b": "completed", "c": "failed"}
    assert first.heard == ["ask Who?", "Ada"] and "draining" in shown["tasks"][2]["result"]
    assert "agent:first" not in team.driver.runtime.inventory.about


async def test_routing_does_not_wait_for_a_health_check(model, team_with):
    model(["Four."])
    helper, team = await team_with()
    helper.intercept = lambda scope: lambda *_: asyncio.Event().wait()
    assert (await team.ask("2 + 2?"))["answer"] == "Four."
    assert member(team, "helper").health == "unknown"


async def test_checks_are_shared_and_cached(team_with, open_team):
    helper, team = await team_with(tags=["sums"])
    registry = team.driver.runtime.registry
    await asyncio.gather(*(registry.search("sums") for _ in range(5)))
    later = await open_team()
    assert (member(later, "helper").health, member(later, "helper").capabilities) == (
        "healthy",
        ("helper-skill", "sums"),
    )
    await later.ask("@sums hi")
    assert len(helper.requests) - len(helper.posts) == 1


async def test_failure_rate_and_latency_are_kept_for_local_and_remote_agents(model, team_with):
    model(lambda seen: say("Done."))
    _, team = await team_with()
    await team.flow(step("a"), step("b", task="fail why"), step("c", "writer"))
    assert (member(team, "helper").failure_rate, member(team, "writer").failure_rate) == (0.5, 0)
    assert member(team, "writer").latency > 0 and member(team, "coder").latency is None


async def test_an_executor_is_told_of_the_colleagues_that_fit_its_task(place, model, open_team):
    endpoint = model(["Done."])
    for number in range(30):
        place.agent(f"filler{number}", description="Files reports.")
    place.agent("zoologist", description="Knows about penguins.")
    await (await open_team()).flow(step("a", "writer", "Write reports on a penguin"))
    system = endpoint.requests[0].system
    assert "- zoologist [" in system and "- writer [" not in system and system.count("- filler") < 8


def test_a_stored_card_is_read_and_one_of_another_version_is_not(place):
    paths, url = Paths.find(place.root, place.env), "http://127.0.0.1:1"
    golden = json.loads(GOLDEN.read_text())
    agent_cards.save_cached(
        paths, url, agent_cards.CardCheck(agent_cards.Card(golden["card"], golden["path"]))
    )
    (file,) = (place.home / "cards").iterdir()
    assert json.loads(file.read_text()) == golden and file.stat().st_mode & 0o777 == 0o600
    assert agent_cards.load_cached(paths, url).card.capabilities == ("add", "sums")
    for text in (json.dumps(golden | {"version": 2}), "[", "[]"):
        file.write_text(text)
        assert agent_cards.load_cached(paths, url).card is None


def test_a_card_with_fields_of_the_wrong_type_is_still_read():
    odd = {"name": 1, "skills": [3, {"id": "a\x1b[2J", "tags": "x"}], "capabilities": [], "url": None}
    card = agent_cards.Card(
        odd | {"securitySchemes": {"k": {"type": "apiKey", "in": "query", "name": "key"}}}, "/"
    )
    assert (card.name, card.capabilities, card.offers("streaming")) == ("", ("a",), False)
    assert card.key_place() == ("query", "key")
