import asyncio
import json
import re

import pytest

from podium.client.delete import delete
from podium.client.inbox import live_runs
from podium.core.errors import UsageError
from podium.reports import audit
from tests.support.endpoint import call, refuse, say

ASK = "Ticket {{ input.id }}"


def rows(place, count):
    place.write("rows.csv", "id,amount\n" + "".join(f"{n:03},{n}\n" for n in range(count)))


def two_calls(seen):
    return say("Done.") if seen.results else call("files__list")


async def test_each_row_is_a_run_and_repeating_does_nothing(place, batches, model):
    endpoint = model(lambda seen: say(f"={seen.user}"))
    place.write("rows.csv", "id,status\n007,new\n007,new\n退款,@x\n")
    assert (await batches.run(prompt=ASK)).exit_code == 0
    first = batches.results()
    assert list(first[0]) == ["id", "input.status", "run", "status", "answer", "cost"]
    assert [row["answer"] for row in first] == ["'=Ticket 007", "'=Ticket 007", "'=Ticket 退款"]
    assert len({row["run"] for row in first}) == 3 and first[2]["input.status"] == "'@x"
    (place.root / "out.csv").unlink()
    await batches.run(prompt=ASK)
    assert batches.results() == first and len(endpoint.requests) == 3
    with pytest.raises(UsageError, match="give another --out"):
        await batches.run(prompt="Other {{ input.id }}")


async def test_rows_run_side_by_side_up_to_the_bound(place, batches, model):
    model(lambda seen: "Done.")
    rows(place, 7)
    running = []
    await batches.run(prompt=ASK, parallel=3, report=lambda _, now: running.append(now.counts["running"]))
    assert max(running) == 3


@pytest.mark.parametrize(("budget", "least"), [({"max_calls": 13}, 6), ({"max_tokens": 20_000}, 1)])
async def test_a_budget_is_a_total_that_finishes_whole_rows(place, batches, model, budget, least):
    endpoint = model(lambda seen: two_calls(seen).using(usage=(1000, 20)))
    rows(place, 12)
    progress = await batches.run(prompt=ASK, **budget)
    done = progress.counts["completed"]
    assert progress.exit_code == 3 and least <= done < 10
    assert batches.statuses() == ["completed"] * done + ["pending"] * (12 - done)
    assert (await batches.run(prompt=ASK, **budget)).exit_code == 3
    assert len(endpoint.requests) == 2 * done
    assert (await batches.run(prompt=ASK)).exit_code == 0 and len(endpoint.requests) == 24


async def test_a_budget_too_small_for_one_row_begins_no_other(place, batches, model):
    endpoint = model(two_calls)
    rows(place, 6)
    progress = await batches.run(prompt=ASK, max_calls=0)
    assert progress.counts == {"waiting": 1, "pending": 5} and not endpoint.requests
    await batches.run(prompt=ASK, max_calls=1)
    async with batches.session() as session:
        run = await session.open(batches.results()[0]["run"])
    assert audit.decisions(run.state)[0].what == "calls 1"


async def test_a_costly_row_gets_more_than_its_share_but_never_more_than_the_total(place, batches, model):
    def script(seen):
        more = "002" in seen.first_user and len(seen.results) < 9
        return call("files__list", path="./" * len(seen.results) + ".") if more else "Done."

    endpoint = model(script)
    rows(place, 4)
    assert (await batches.run(prompt=ASK, max_calls=10)).exit_code == 3
    assert batches.statuses() == ["completed", "completed", "waiting", "completed"]
    assert len(endpoint.requests) == 10
    assert (await batches.run(prompt=ASK)).exit_code == 0 and len(endpoint.requests) == 13


async def test_a_retry_starts_at_the_step_at_fault(place, batches):
    rows(place, 3)
    batches.down.add("001")
    assert (await batches.run(flow=batches.flow(), yes=True)).exit_code == 1
    batches.down.clear()
    await batches.run(flow=batches.flow(), yes=True)
    assert batches.statuses() == ["completed", "failed", "completed"]
    assert (await batches.run(flow=batches.flow(), yes=True, retry_failed=True)).exit_code == 0
    assert sorted(batches.paid) == ["000", "001", "002"]


async def test_waiting_rows_are_in_the_inbox_and_a_rejection_stands(place, batches):
    rows(place, 2)
    flow = batches.flow(approve=True)
    assert (await batches.run(flow=flow)).exit_code == 3
    async with batches.session() as session:
        titles = {run.info.title for run in await live_runs(session.journal, None)}
        await (await session.open(batches.results()[0]["run"])).reject(why="Fraud")
    assert titles == {"000 (rows.csv, line 2)", "001 (rows.csv, line 3)"}
    for _ in range(2):
        await batches.run(flow=flow, yes=True, retry_failed=True)
    assert batches.statuses() == ["failed", "completed"]
    place.write("rows.csv", "id,amount\n000,99\n001,1\n")
    await batches.run(flow=flow, yes=True, retry_failed=True, rerun_edited=True)
    assert batches.statuses() == ["edited", "completed"] and batches.paid == ["001"]


async def test_edited_rows_are_noticed_and_moved_ones_keep_their_runs(place, batches):
    place.write("rows.csv", "id,amount\na,1\nb,2\nc,3\nd,4\n")
    flow = batches.flow()
    await batches.run(flow=flow, yes=True, parallel=1)
    place.write("rows.csv", "id,amount\nnew,9\nc,3\nD,4\nb,20\n")
    assert (await batches.run(flow=flow, yes=True)).exit_code == 1
    assert batches.statuses() == ["completed", "completed", "edited", "edited"]
    assert batches.paid == [*"abcd", "new"] and "no longer has 1 row" in str(batches.told)
    place.write("rows.csv", "id,amount\na,1\nb,20\nc,3\nd,4\nnew,9\n")
    for _ in range(2):
        assert (await batches.run(flow=flow, yes=True, rerun_edited=True)).exit_code == 0
    assert batches.paid == [*"abcd", "new", "b"]


async def test_a_row_edited_before_it_had_an_effect_runs_anew(place, batches):
    rows(place, 1)
    await batches.run(flow=batches.flow(approve=True))
    old = batches.results()[0]["run"]
    place.write("rows.csv", "id,amount\n000,5\n")
    await batches.run(flow=batches.flow(approve=True), yes=True)
    assert batches.results()[0]["run"] != old and batches.paid == ["000"]
    async with batches.session() as session:
        assert (await (await session.open(old, yes=True)).result()).status == "cancelled"


async def test_a_stopped_batch_carries_on(place, batches, model):
    endpoint = model(two_calls)
    rows(place, 6)
    work = asyncio.create_task(
        batches.run(prompt=ASK, parallel=2, report=lambda _, now: now.counts["completed"] and work.cancel())
    )
    await asyncio.wait([work])
    assert "pending" in batches.statuses() and "running" not in batches.statuses()
    assert (await batches.run(prompt=ASK)).exit_code == 0 and len(endpoint.requests) <= 14


async def test_a_fault_that_every_row_meets_stops_the_batch(place, batches, model):
    model(lambda seen: refuse(401, "Bad key."))
    rows(place, 20)
    progress = await batches.run(prompt=ASK, parallel=1)
    assert progress.counts == {"interrupted": 3, "pending": 17} and progress.fault and progress.exit_code == 1


async def test_a_row_that_does_not_fit_fails_alone_and_a_wrong_column_is_refused(place, batches, model):
    model(lambda seen: "Done.")
    place.write("rows.jsonl", '{"id": 1}\n{"other": 2}\n')
    with pytest.raises(UsageError, match="Its columns are: id, other"):
        await batches.run("rows.jsonl", prompt="{{ input.idd }}")
    await batches.run("rows.jsonl", "out.jsonl", prompt=ASK)
    found = [json.loads(line) for line in place.read("out.jsonl").splitlines()]
    assert [(row["id"], row["status"]) for row in found] == [(1, "completed"), (None, "failed")]


async def test_rows_share_no_memory_and_each_has_its_scope(place, batches, model):
    endpoint = model(lambda seen: "The order was refunded.")
    place.write("rows.csv", "id\nalpha refund\nbeta refund\n")
    await batches.run(prompt=ASK, parallel=1, scope="customer-{{ input.id[:4] }}")
    assert "alpha" not in json.dumps(endpoint.requests[1].body)
    async with batches.session() as session:
        runs = [await session.open(row["run"]) for row in batches.results()]
    assert [run.state.began.scope for run in runs] == ["customer-alph", "customer-beta"]


async def test_a_row_that_a_filter_stops_fails_alone_and_can_be_retried(place, batches, model):
    stopped = {"Ticket 000", "Ticket 001", "Ticket 002"}
    model(
        lambda seen: say("Half", finish="refusal") if any(n in seen.first_user for n in stopped) else "Done."
    )
    rows(place, 4)
    assert not (await batches.run(prompt=ASK, parallel=1)).fault
    assert batches.statuses() == ["failed"] * 3 + ["completed"]
    assert "content filter" in batches.results()[0]["answer"]
    stopped.clear()
    assert (await batches.run(prompt=ASK, retry_failed=True)).exit_code == 0


async def test_deleting_a_run_erases_its_row_which_is_still_never_repeated(place, batches):
    def stored():
        return b"".join(path.read_bytes() for path in (place.home / "batches").glob("*.db*"))

    place.write("rows.csv", "id,note\nAnna,asthma\nBoris,gout\nCarla,flu!\nDmitri,cold\n")
    flow = batches.flow()
    batches.down.add("Boris")
    await batches.run(flow=flow, yes=True, parallel=1)
    async with batches.session() as session:
        for row in batches.results()[:3]:
            await delete(session, row["run"])
    assert b"Dmitri" in stored() and not re.search(b"Anna|asthma|Boris|gout|Carla|flu!", stored())
    place.write("rows.csv", "id,note\nAnna,well\nBoris,gout\nKarla,flu!\nDmitri,cold\n")
    await batches.run(flow=flow, yes=True, retry_failed=True)
    assert batches.statuses() == ["edited", "failed", "edited", "completed"] and len(batches.paid) == 4
    assert batches.results()[1]["answer"] == "Its run was deleted."
    place.write("rows.csv", "id,note\nDmitri,cold\n")
    await batches.run(flow=flow, yes=True)
    assert not re.search(b"Anna|Boris|gout|Karla", stored())
