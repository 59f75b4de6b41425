import time

import pytest

from podium.core import commands
from podium.core.errors import Refused
from podium.core.limits import MAX_PLAN_STEPS, MAX_PROMPT_CHARS
from tests.drivers.safety.kit import ends, restart, shell, waits
from tests.support.endpoint import call, calls, refuse, say
from tests.support.harness import eventually, statuses

PRICED = '[model_options."openai/mock"]\nprice_in = 1000\nprice_out = 2000'


def wide(count):
    return [{"step": f"s{index}", "agent": "writer", "task": "go"} for index in range(count)]


def endless(seen):
    return call("files__list", glob=f"*.{len(seen.results)}")


def honest(seen):
    """Endless, and billed by size as a provider would."""
    return endless(seen).using(usage=(seen.size // 4, 20))


async def test_parallel_tasks_share_one_hard_limit_on_calls(model, open_team):
    endpoint = model(lambda _: "ok")
    team = await open_team()
    shown = await team.flow(*wide(12), calls=3, yes=True)
    assert (shown["status"], waits(shown), len(endpoint.requests)) == ("waiting", ["limit"], 3)
    assert waits(await team.decide("approve")) == ["limit"] and len(endpoint.requests) == 6
    for wrong in ("6", "many", "inf"):
        with pytest.raises(Refused):
            await team.decide("answer", text=wrong)
    assert waits(await team.decide("answer", text="7")) == ["limit"] and len(endpoint.requests) == 7
    team = await restart(team, open_team)
    shown = await team.send(commands.Configure(limits={"calls": 12}))
    assert shown["status"] == "completed" and shown["usage"]["model_calls"] == len(endpoint.requests) == 12


@pytest.mark.parametrize(("topic", "limit"), [("tokens", 12_000), ("cost", 12)])
async def test_parallel_tasks_stay_under_tokens_and_cost(place, model, open_team, topic, limit):
    place.write("podium.toml", PRICED)
    model(honest)
    team = await open_team()
    usage = (await team.flow(*wide(8), **{topic: limit}))["usage"]
    spent = usage["cost"] if topic == "cost" else usage["tokens_in"] + usage["tokens_out"]
    assert limit / 2 < spent <= limit
    assert usage["cost"] == pytest.approx(usage["tokens_in"] / 1000 + usage["tokens_out"] / 500)
    shown = await team.decide("reject")
    assert shown["status"] == "failed" and shown["usage"] == usage


async def test_a_limit_that_only_reservations_reach_asks_nobody(model, open_team):
    """Each request is reckoned at over 500 tokens and billed 120."""
    model(lambda _: "ok")
    shown = await (await open_team()).flow(*wide(8), tokens=4000)
    assert shown["status"] == "completed"


async def test_a_cost_limit_says_that_it_cannot_count_an_unpriced_model(model, open_team):
    model(["ok"])
    team = await open_team()
    assert (await team.ask("go", cost=1))["usage"]["cost"] is None
    assert any("price" in entry.text and entry.kind == "warning" for entry in team.run.state.entries)


@pytest.mark.slow
async def test_the_time_limit_stops_work_in_hand_and_can_be_raised(model, open_team, monkeypatch):
    endpoint = model([say("never", fault="hang"), "ok"])
    team = await open_team()
    await team.begin("go", seconds=600, yes=True)
    await eventually(lambda: endpoint.requests)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 600)
    assert waits(await team.settled()) == ["limit"]
    assert (await team.decide("approve"))["answer"] == "ok"


async def test_a_task_stops_after_its_turns_and_takes_advice(place, model, open_team):
    place.write("podium.toml", "[limits]\nturns = 3")
    endpoint = model(lambda seen: "ok" if "Stop now" in seen.user else endless(seen))
    team = await open_team()
    assert waits(await team.ask("go", yes=True)) == ["limit"] and len(endpoint.requests) == 3
    assert waits(await team.decide("approve")) == ["limit"] and len(endpoint.requests) == 6
    assert (await team.decide("answer", text="Stop now"))["answer"] == "ok"


async def test_going_in_circles_stops_one_task_and_fails_only_its_dependants(model, open_team):
    endpoint = model(lambda seen: call("files__list") if seen.first_user == "LOOP" else "ok")
    team = await open_team()
    loop, after, side = wide(3)
    shown = await team.flow(loop | {"task": "LOOP"}, after | {"needs": ["s0"]}, side, yes=True)
    assert "same call" in shown["waiting"][0]["title"] and len(endpoint.requests) == 4 + 1
    shown = await team.decide("reject")
    assert (shown["status"], statuses(shown)) == (
        "failed",
        {"s0": "failed", "s1": "skipped", "s2": "completed"},
    )


async def test_the_same_call_with_new_results_is_no_circle(model, open_team):
    model([*[calls(shell("echo x >> n; wc -l n"))] * 5, "ok"])
    assert (await (await open_team()).ask("go", yes=True))["status"] == "completed"


async def test_a_limit_outlives_the_task_that_reached_it(model, open_team):
    model(lambda _: "ok")
    team = await open_team()
    first = (await team.flow(*wide(2), calls=0))["waiting"][0]["step"]
    assert waits(await team.send(commands.Cancel(task=first))) == ["limit"]
    assert sorted(statuses(await team.decide("approve")).values()) == ["cancelled", "completed"]


@pytest.mark.slow
def test_resume_raises_a_limit_and_says_what_was_spent(place, model, launcher):
    place.write("podium.toml", PRICED)
    model([call("files__list"), "ok"])
    done = launcher.podium(place, "run", "go", "--max-calls", "1", "--yes", code=3)
    assert "limit of 1 model call\n" in done.stderr and "$0.1400" in done.stderr
    launcher.podium(place, "resume", "last", "--yes", code=3)
    assert launcher.podium(place, "resume", "last", "--max-calls", "2").stdout == "ok\n"


async def test_what_is_too_large_is_refused_clearly(place, model, open_team):
    with (place.root / "big.txt").open("w") as file:
        file.truncate(33 << 20)
    model([calls(("plan", {"steps": wide(MAX_PLAN_STEPS + 1)}), ("files__read", {"path": "big.txt"})), "ok"])
    team = await open_team()
    with pytest.raises(Refused, match="the limit is 2,000,000"):
        await team.ask("x" * (MAX_PROMPT_CHARS + 1))
    shown = await team.ask("go", yes=True)
    assert ends(shown) == ["failed", "failed"]
    assert (
        str(MAX_PLAN_STEPS) in shown["tool_calls"][0]["result"]
        and "32 MiB" in shown["tool_calls"][1]["result"]
    )


async def test_a_reply_is_bounded_by_the_budget_and_half_of_one_is_never_the_answer(model, open_team):
    endpoint = model([say("The first half", finish="length", usage=(1500, 1200)), say("The whole answer.")])
    team = await open_team()
    shown = await team.ask("go", tokens=4000)
    assert 256 <= endpoint.requests[0].body["max_tokens"] <= 4000 - endpoint.requests[0].size // 4
    assert (shown["status"], shown["answer"], shown["usage"]["tokens_out"]) == ("waiting", "", 1200)
    assert [request["kind"] for request in shown["waiting"]] == ["limit"]
    assert (await team.decide("answer", text="100000"))["answer"] == "The whole answer."
    assert endpoint.requests[1].body["max_tokens"] == 8192 and not endpoint.requests[1].texts("assistant")


def wordy(seen):
    """Writes all that it may of a reply of 12,000 tokens."""
    allowed = seen.body.get("max_tokens", 12_000)
    whole = allowed >= 12_000
    return say(
        "Whole." if whole else "Part", finish="" if whole else "length", usage=(100, min(allowed, 12_000))
    )


async def test_a_model_with_no_known_output_limit_stays_in_the_budget(model, open_team):
    model(wordy)
    team = await open_team()
    shown = await team.ask("go", tokens=11_500)
    assert waits(shown) == ["limit"] and shown["usage"]["tokens_in"] + shown["usage"]["tokens_out"] <= 11_500
    assert (await team.decide("answer", text="100000"))["answer"] == "Whole."


async def test_a_dearer_fallback_is_held_to_the_cost_limit(place, model, open_team):
    cheap = '[model_options."openai/mock"]\nprice_in = 1\nprice_out = 1\n'
    place.write("podium.toml", cheap + PRICED.replace("mock", "spare"))
    place.agent("careful", fallback=["openai/spare"])
    model(lambda seen: refuse(401) if seen.model == "mock" else wordy(seen))
    shown = await (await open_team()).flow({"step": "s", "agent": "careful", "task": "go"}, cost=5)
    assert waits(shown) == ["limit"] and 0 < shown["usage"]["cost"] <= 5


@pytest.mark.parametrize("steps", [1, 6])
async def test_a_provider_that_counts_more_than_the_estimate_is_believed(place, model, open_team, steps):
    place.write("podium.toml", "[limits]\nparallel = 1")
    model(lambda seen: (endless(seen) if steps == 1 else say("ok")).using(usage=(9000, 20)))
    shown = await (await open_team()).flow(*wide(steps), tokens=25_000)
    assert waits(shown) == ["limit"] and shown["usage"]["tokens_in"] == 18_000
