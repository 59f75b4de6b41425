import json

import pytest

import podium
from podium.client.fork import fork
from podium.client.inbox import decidable
from podium.core import commands
from podium.core.errors import UsageError
from tests.core.flows.kit import agent, read, task, waiting, word, write
from tests.support.endpoint import call
from tests.support.harness import statuses

REFUNDS = [{"id": "T-1", "cents": 5}, {"id": "T-2", "cents": 900}, {"id": "T-3", "cents": 7}]
PAY = write("pay", "{{ item.cents }}", "paid/{{ item.id }}", for_each=REFUNDS, approve="item.cents > 100")
SUM = {"type": "object", "properties": {"cents": {"type": "integer"}}}


def paid(place):
    return {path.name: path.read_text() for path in place.root.glob("paid/*")}


@pytest.fixture
async def team(place, open_team):
    place.configure('[permissions]\nallow = ["files__write"]')
    return await open_team()


async def with_yes(team, run=None):
    """As `podium resume --yes`."""
    run = run or team.run.id
    await team.run.close("Closed.")
    team.run = await team.driver.attach(run, assume_yes=True)
    return await team.send(commands.Resume())


async def test_a_condition_asks_about_one_item_by_name_and_its_data_can_be_edited(place, team):
    (request,) = (await team.flow(PAY))["waiting"]
    assert paid(place) == {"T-1": "5", "T-3": "7"}
    assert request["title"].endswith("for T-2?") and "item.cents > 100" in request["why"]
    assert request["data"] == json.loads(request["body"]) == {"path": "paid/T-2", "content": 900}
    with pytest.raises(UsageError, match="lacks 'path'"):
        await team.decide("approve", arguments={"content": 450})
    shown = await team.decide("approve", arguments=request["data"] | {"content": 450}, text="Half", by="ann")
    assert paid(place)["T-2"] == "450"
    (entry,) = shown["decisions"]
    assert (entry["by"], entry["action"], entry["why"]) == (
        "ann",
        "edited and approved",
        "Half; content: 900 → 450",
    )


async def test_a_condition_that_is_false_passes_and_one_that_breaks_fails_the_step(place, team):
    steps = write("a", "x", approve="input.n > 1"), write("b", "x", approve="input.n > 'x'")
    shown = await team.flow(*steps, write("c", "x", approve="no"), given={"n": 1})
    assert statuses(shown) == {"a": "completed", "b": "failed", "c": "completed"}


async def test_an_edit_of_a_result_fits_its_schema_and_reaches_every_later_step(place, team):
    place.write("quote", {"cents": 900})
    steps = [
        read("quote", schema=SUM),
        {"step": "review", "needs": ["quote"], "approve": "steps.quote.data.cents > 100"},
        write("out", "{{ steps.quote.data.cents }} {{ steps.review.data.cents }}", needs="review"),
    ]
    path = place.write("f.json", {"steps": steps})
    async with podium.Session(place.root, env=place.env) as session:
        run = await session.start(flow=path)
        (request,) = (await run.result()).waiting
        assert request.data == json.loads(request.body) == {"cents": 900}
        with pytest.raises(UsageError, match="'half' is not of type 'integer'"):
            await run.approve(arguments={"cents": "half"})
        await run.approve(arguments={"cents": 45}, why="Agreed")
        await run.result()
    assert place.read("out") == "45 45"


async def test_a_list_an_item_and_the_input_can_be_edited(place, model, open_team):
    endpoint = model(lambda seen: "Fine.")
    team = await open_team()
    await team.flow(agent("a", task="{{ item }}", for_each=["x", "y"], approve=True))
    with pytest.raises(UsageError, match="array"):
        await team.decide("approve", arguments={"items": "z"})
    await team.decide("approve", arguments={"items": ["z"]})
    await team.flow(agent("a", task="{{ item }}", for_each=["x"], approve="index == 0"))
    await team.decide("approve", arguments={"item": "w"})
    await team.flow(agent("a", task="{{ input.to }}", approve=True), given={"to": "x"})
    await team.decide("approve", arguments={"to": "v"})
    assert [word(seen) for seen in endpoint.requests] == ["z", "w", "v"]


async def test_retry_and_yes_leave_a_rejection_to_a_person_who_is_shown_it(place, team):
    await team.flow(PAY)
    await team.decide("reject", text="Fraud", by="ann")
    await team.send(commands.Retry(task="pay"))
    (request,) = (await with_yes(team))["waiting"]
    assert request["why"].startswith("ann rejected this before: Fraud.") and "T-2" not in paid(place)
    assert not decidable(team.run.state) and decidable(team.run.state, approving=False)
    assert (await team.decide("approve"))["status"] == "completed" and paid(place)["T-2"] == "900"


@pytest.mark.parametrize("gate", ["checkpoint", "approval"])
async def test_a_fork_from_any_point_keeps_the_rejection(place, open_team, gate):
    team = await open_team()
    await team.flow(write("pay", "900", "paid/T-2", approve=gate == "checkpoint"))
    await team.decide("reject", text="Fraud")
    source, last = team.run.id, team.run.state.seq
    for at in range(2, last + 1):
        shown = await with_yes(team, await fork(team.session, source, at))
        assert not paid(place), at
        assert shown["status"] == "failed" or "Fraud" in shown["waiting"][0]["why"]


async def test_manual_review_and_another_step_do_not_get_round_a_rejection(place, team):
    pay = write("pay", 900, "paid/T-2")
    await team.flow(read("risk", approve=True, on_fail="manual_review", next="pay"), pay)
    await team.decide("reject", text="Fraud")
    assert waiting(await with_yes(team)) == [("manual_review", "checkpoint")]
    await team.flow(pay | {"approve": True, "on_fail": "again"}, pay | {"step": "again"})
    await team.decide("reject", text="Fraud")
    assert waiting(await with_yes(team)) == [("again", "approval")] and not paid(place)


async def test_an_agent_that_repeats_a_rejected_call_waits_for_a_person(place, model, open_team):
    model(
        lambda seen: call("files__write", path="paid/T-2" if len(seen.results) != 1 else "note", content="x")
    )
    team = await open_team()
    await team.ask("Pay")
    await team.decide("reject", text="Fraud")
    (request,) = (await with_yes(team))["waiting"]
    assert "Fraud" in request["why"] and place.read("note") == "x" and not request["rules"]
    await team.send(commands.Configure(mode="edit", approve_waiting=True))
    assert not paid(place)


async def test_a_new_plan_cannot_drop_a_rejected_checkpoint(model, open_team):
    def script(seen):
        step = {"step": f"s{len(seen.results)}", "agent": "writer", "task": "pay it"}
        return call("plan", steps=[step | {"approve": not seen.results}])

    model(script)
    team = await open_team()
    await team.ask("Go")
    shown = await team.decide("reject", text="Fraud")
    assert waiting(shown) == waiting(await with_yes(team)) == [("s1", "checkpoint")]
    assert task(shown, "s0")["status"] == "failed"


async def test_an_edit_elsewhere_does_not_change_the_arguments_that_were_shown(place, team):
    place.write("quote", {"cents": 5})
    review = {"step": "review", "needs": ["quote"], "approve": True}
    pay = write("pay", "{{ steps.quote.data.cents }}", needs="quote", approve=True)
    ids = {each["step"]: each["id"] for each in (await team.flow(read("quote"), review, pay))["waiting"]}
    await team.decide("approve", ids["review"], arguments={"cents": 900})
    await team.decide("approve", ids["pay"])
    assert place.read("pay") == "5"
