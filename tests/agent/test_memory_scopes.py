"""Callers, batch rows and flows share one workspace, and no request holds another's text."""

import json
import random
import re

import pytest

from podium.batch.job import Job, open_batch
from podium.batch.runner import Runner
from podium.client.erase_scope import erase_scope
from podium.core.errors import UsageError
from podium.drivers.base import RunOptions
from podium.serve.a2a.config import read_tools
from tests.memory.test_store import holders
from tests.serve.a2a.kit import TOKENS, Rejected, answer, served
from tests.support.endpoint import call

OWNER = re.compile(r"owner([a-z]+\d*)x")


def clerk(seen):
    """Each request names its owner and a way to use memory. Every text that is stored names the owner."""
    owner, way = OWNER.search(seen.first_user)[0], re.search(r"way-(\w+)", seen.first_user)[1]
    steps = {
        "task": [call("files__list", path=".")],
        "remember": [call("remember", text=f"The refund ticket of {owner} is open")],
        "recall": [call("recall", query="refund ticket")],
        "delegate": [call("delegate", agent="writer", task=f"Refund ticket of {owner} way-remember")],
    }[way]
    return steps[0] if not seen.results else f"Settled the refund ticket of {owner}."


@pytest.mark.parametrize("rows", [6, pytest.param(200, marks=[pytest.mark.slow, pytest.mark.timeout(600)])])
async def test_no_request_holds_the_text_of_another_caller_or_row(place, model, open_team, rows):
    endpoint, dice, ways = model(clerk), random.Random(rows), ["task", "remember", "recall", "delegate"]
    session = (await open_team()).session
    await session.runtime.memory.add("A refund ticket takes five days")

    async def batch(name, **options):
        lines = (f"owner{name}{n}x,{dice.choice(ways)}\n" for n in range(rows // 2))
        source = place.write(f"{name}.csv", "id,way\n" + "".join(lines))
        prompt = "Refund ticket of {{ input.id }} way-{{ input.way }}"
        job = Job(str(source), str(place.root / f"{name}-out.csv"), prompt=prompt, options=options)
        async with open_batch(session, job) as opened:
            await Runner(opened, lambda *_: None).run()
        assert place.read(f"{name}-out.csv").count("completed") == rows // 2

    await batch("plain")
    async with served(place, tokens=TOKENS) as anyone:
        for way in ways:
            for name in TOKENS:
                assert name in answer(
                    await anyone.named(name).send(f"Refund ticket of owner{name}x way-{way}")
                )
    await batch("scoped", scope="{{ input.id }}", task_memory=True)

    bodies = [json.dumps(seen.body) for seen in endpoint.requests]
    assert {len(set(OWNER.findall(body))) for body in bodies} == {1}
    assert any("five days" in body for body in bodies)
    assert any("ownerannx is open" in seen.first_user for seen in endpoint.requests)
    assert len(await session.runtime.memory.list()) == 1

    erased, runs = await erase_scope(session, "ann", runs=True)
    assert erased and len(runs) == len(ways)
    assert holders(place.home, b"ownerannx") == [] and holders(place.home, b"ownerbobx")


async def test_a_replaced_fact_takes_the_answers_that_used_it(model, open_team):
    endpoint = model([call("files__list", path="."), "You owe twenty-five as the fee.", "Five."])
    team = await open_team()
    memory = team.driver.runtime.memory
    fact = await memory.add("The fee is 25")
    await team.ask("What is the fee?")
    await team.run.close()
    assert re.search(r"user, \d{4}-\d\d-\d\d, id", endpoint.requests[0].user)
    assert len(await memory.list("task")) == 1
    await memory.add("The fee is 5", replaces=fact.id)
    await team.ask("What is the fee?")
    assert "is 5" in endpoint.requests[2].user and "twenty-five" not in endpoint.requests[2].user


@pytest.mark.parametrize("asks", [False, True])
async def test_a_flow_uses_task_memories_only_if_it_asks(place, model, open_team, asks):
    endpoint = model(lambda seen: call("files__list", path=".") if not seen.results else "Done.")
    team = await open_team()
    memory = team.driver.runtime.memory
    await memory.add("Task: refund the order\nResult: zebra", kind="task")
    steps = [{"step": "a", "agent": "writer", "task": "refund the order"}]
    path = place.write("flow.json", {"flow": "f", "task_memory": asks, "steps": steps})
    await (await team.session.start(flow=str(path))).result()
    assert ("zebra" in endpoint.requests[0].user) is asks
    await team.session.close()
    assert len(await (await open_team()).driver.runtime.memory.list("task")) == 1 + asks


async def test_a_run_keeps_its_scope(model, open_team):
    model(["Done."])
    session = (await open_team()).session
    run = await session.start("Hello", scope=" ann ")
    await run.result()
    with pytest.raises(UsageError, match="has the scope 'ann'"):
        await session.carry_on(run.id, None, RunOptions(scope="bob"))


async def test_a_caller_has_only_its_own_tools(place, model):
    endpoint = model(lambda seen: "Done." if seen.results else call("files__read", path="a.txt"))
    place.write("a.txt", "plum")
    tools = read_tools(["Ann=web, files__list"], ["files", "web"])
    assert tools == {"ann": ("files__list", "web__*")}
    async with served(place, tokens=TOKENS, tools=tools) as anyone:
        task = await anyone.named("ann").send("Read it")
        await anyone.named("bob").send("Read it")
    assert ["plum" in seen.results[0] for seen in endpoint.requests if seen.results] == [False, True]
    assert "shell__run" not in json.dumps(endpoint.requests[0].body["tools"])
    async with served(place, tokens=TOKENS, tools={"ann": ()}) as anyone:
        with pytest.raises(Rejected, match="tools have changed"):
            await anyone.named("ann").send("Again", contextId=task["contextId"])
    with pytest.raises(UsageError, match="not a server"):
        read_tools(["ann=fils"], ["files"])


@pytest.mark.slow
def test_the_commands_work_in_a_scope(place):
    place.podium("memory", "add", "Ann pays 20", "--scope", "ann")
    assert [
        i["scope"] for i in json.loads(place.podium("memory", "list", "--scope", "ann", "--json").stdout)
    ] == ["ann"]
    assert "Ann" not in place.podium("memory", "search", "pays").stdout
    assert "cannot name a scope" in place.podium("memory", "add", "x", "--scope", "user", code=2).stderr
    assert "nothing in that scope" in place.podium("memory", "erase", "--scope", "Ann").stderr
    assert place.podium("memory", "erase", "--scope", "ann").stdout == "Erased 1 item.\n"
