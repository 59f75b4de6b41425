import csv
import json
import re
import signal
import sqlite3
from contextlib import closing, contextmanager

import psutil
import pytest

from tests.core.flows.kit import order, run_saved, task, waiting
from tests.examples.kit import install, rows
from tests.support.endpoint import call
from tests.support.harness import wait_for

REVIEW, PAYMENT = [("manual_review", "checkpoint")], [("pay", "approval")]


@pytest.fixture(autouse=True)
def example(place):
    install(place, "refund")


def clerks(seen):
    """Each agent follows its instructions: its tools in order, then their result or the reason to fail."""
    given = {"order": int(re.search(r'"order": (\d+)', seen.first_user)[1])}
    tools = list(dict.fromkeys(re.findall(r"`(orders__\w+)`", seen.system)))
    last = re.sub(r"</?tool_output>", "", seen.results[-1]).strip() if seen.results else "{}"
    if last.startswith("Error"):
        return call("fail", reason=last)
    if len(seen.results) == len(tools):
        return last
    amount = {"cents": json.loads(last)["cents"]} if seen.results else {}
    return call(tools[len(seen.results)], **given, **amount)


async def test_the_tool_flow_takes_each_branch_on_the_right_data(place, open_team):
    team = await open_team()

    async def refund(number):
        return await run_saved(team, "refund-tools", {"order": number})

    assert waiting(await refund(1001)) == PAYMENT and rows(place, "payments") == []
    shown = await team.decide("approve")
    assert shown["answer"] == "Told Customer A: We have refunded $44.00 for your kettle."
    assert (shown["status"], shown["usage"]["model_calls"]) == ("completed", 0)

    assert waiting(await refund(1002)) == REVIEW
    assert waiting(await team.decide("approve")) == PAYMENT
    assert (await team.decide("reject"))["status"] == "failed"
    await refund(1002)
    await team.decide("approve")
    assert (await team.decide("approve"))["status"] == "completed"

    assert "2 earlier chargebacks" in (await refund(1003))["waiting"][0]["why"]
    shown = await team.decide("reject")
    assert (shown["status"], task(shown, "pay")["status"]) == ("failed", "skipped")

    for number, reason in {1001: "refunded already", 1004: "75 days ago", 1005: "not been delivered"}.items():
        shown = await refund(number)
        assert order(shown) == ["verify", "decline"] and reason in shown["answer"]
    shown = await refund(7)
    assert shown["status"] == "failed" and "There is no order 7" in shown["answer"]
    assert rows(place, "payments") == [(1001, 4400), (1002, 89900)]


async def test_the_agent_flow_takes_each_branch_on_the_right_data(place, model, open_team):
    endpoint = model(clerks)
    team = await open_team()

    async def refund(number):
        return await run_saved(team, "refund", {"order": number})

    assert waiting(await refund(1001)) == PAYMENT
    assert "$44.00" in (await team.decide("approve"))["answer"]

    assert waiting(await refund(1002)) == REVIEW
    assert waiting(await team.decide("approve")) == PAYMENT
    assert "The user approved going on" in endpoint.requests[-1].first_user
    assert (await team.decide("approve"))["status"] == "completed"

    assert waiting(await refund(1003)) == REVIEW
    assert (await team.decide("reject"))["status"] == "failed"

    shown = await refund(1004)
    assert (shown["status"], task(shown, "risk")["status"]) == ("failed", "skipped")
    assert rows(place, "payments") == [(1001, 4400), (1002, 89900)]


def kill(process):
    process.kill()
    process.communicate()


def follow(process, until):
    """Read the events that the process prints, up to the first for which `until` holds."""
    return next((event for line in process.stdout if until(event := json.loads(line))), None)


@contextmanager
def held_payments(place):
    """While this holds the order book's write lock, the server can read but a payment waits."""
    with closing(sqlite3.connect(place.root / "orders.db")) as book:
        book.execute("BEGIN IMMEDIATE")
        yield


def finish(place):
    """Resume to the end. Of a call in doubt, a person looks in the order book and says what is there."""
    while place.podium("resume", "last", "--yes", code=(0, 3)).returncode:
        for request in place.show()["waiting"]:
            table = {"pay": "payments", "confirm": "messages"}[request["step"]]
            place.podium("resolve", "last", request["id"], "done" if rows(place, table) else "retry")


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("flow", ["refund-tools", "refund"])
@pytest.mark.parametrize("paid", [False, True])
def test_a_kill_in_mid_payment_pays_exactly_once(place, model, flow, paid):
    model(clerks)
    place.podium("run", "--flow", flow, "--input", '{"order": 1001}', code=3)
    (request,) = place.show()["waiting"]
    place.podium("approve", "last")
    with held_payments(place):
        process = place.spawn("resume", "last", "--json")
        assert follow(process, lambda event: event["type"] == "call.started")
        wait_for(lambda: server_is_paying(process))
        process.send_signal(signal.SIGSTOP)
        if not paid:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
    wait_for(lambda: bool(rows(place, "payments")) == paid)
    kill(process)

    place.podium("resume", "last", "--yes", code=3)
    assert waiting(place.show()) == [("pay", "unknown_outcome")]
    assert len(rows(place, "payments")) == paid
    place.podium("resolve", "last", request["id"], "done" if paid else "retry")
    place.podium("resume", "last")
    assert rows(place, "payments") == [(1001, 4400)]


def server_is_paying(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return any(file.path.endswith("orders.db") for child in children for file in child.open_files())


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("after", range(3, 46, 8))
def test_a_kill_at_any_point_pays_exactly_once(place, after):
    process = place.spawn("run", "--flow", "refund-tools", "--input", '{"order": 1002}', "--yes", "--json")
    assert follow(process, lambda event: event["seq"] == after)
    kill(process)
    finish(place)
    assert rows(place, "payments") == [(1002, 89900)] and len(rows(place, "messages")) == 1


async def test_each_row_of_the_tickets_takes_its_branch(place, model, open_team):
    def triage(seen):
        action = "reply" if "arrive" in seen.first_user else "refund" if seen.texts("assistant") else "Refund"
        return json.dumps({"action": action, "reason": "It is broken."})

    model(triage)
    team = await open_team()
    small, large, risky, late, question = csv.DictReader(place.read("tickets.csv").splitlines())

    assert waiting(await run_saved(team, "refund-ticket", small)) == PAYMENT
    assert (await team.decide("approve"))["answer"] == "Told Customer A: We have refunded $44.00."

    (review,) = (await run_saved(team, "refund-ticket", large))["waiting"]
    assert review["data"]["cents"] == 89900 and "It is broken." in review["body"]
    assert waiting(await team.decide("approve", arguments=review["data"] | {"cents": 45000})) == PAYMENT
    assert "$450.00" in (await team.decide("approve"))["answer"]

    assert "chargebacks" in (await run_saved(team, "refund-ticket", risky))["waiting"][0]["why"]
    assert (await team.decide("reject"))["status"] == "failed"
    assert "75 days ago" in (await run_saved(team, "refund-ticket", late))["answer"]
    assert "A colleague will answer" in (await run_saved(team, "refund-ticket", question))["answer"]
    assert rows(place, "payments") == [(1001, 4400), (1002, 45000)]
