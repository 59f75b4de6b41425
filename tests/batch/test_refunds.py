"""The refund example on a file of tickets, with every kind of trouble along the way."""

import json
import os
import re
import threading
from collections import Counter

import pytest

from tests.examples.kit import install, rows
from tests.support.endpoint import refuse
from tests.support.harness import wait_for

ROWS = int(os.environ.get("PODIUM_BATCH_ROWS", "30"))
FIRST = 2000
REFUSED, FRAUD, LARGE = FIRST + 4, FIRST + 6, FIRST + 9
COMMAND = ("batch", "rows.csv", "--flow", "refund-ticket", "--out", "out.csv")


def wants_refund(order):
    return order % 3 != 1


def cents(order):
    return 90_000 if order in (FRAUD, LARGE) else order


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_refund_is_paid_once_or_not_at_all(place, batches, model):
    def triage(seen):
        order = int(re.search(r"about order (\d+)", seen.first_user)[1])
        if order == REFUSED and refusing.is_set():
            return refuse(400, "The prompt was blocked by the content filter (content_filter).")
        action = "refund" if re.search("退款|money back", seen.first_user) else "reply"
        wrong = order % 5 == 0 and not seen.texts("assistant")
        return json.dumps({"action": action.title() if wrong else action, "reason": "As asked."})

    (refusing := threading.Event()).set()
    model(triage)
    orders = range(FIRST, FIRST + ROWS)
    install(place, "refund")
    book = "".join(f"INSERT INTO orders VALUES ({n}, 'C', 'Cup', {cents(n)}, 0, 3, 0);\n" for n in orders)
    place.write("orders.sql", place.read("orders.sql") + book)
    settings = place.read("podium.toml").replace('ask = ["orders__pay"]\n', "")
    place.configure(settings.replace("allow = [", 'allow = ["orders__pay", '))
    texts = (("Where is it?", "什么时候到？"), ("I want my money back.", "杯子坏了，请退款。"))
    lines = "".join(f"{n};{texts[wants_refund(n)][n % 2]}\r\n" for n in orders)
    place.write("rows.csv", f"\ufeffTickets;\r\nOrder;Text\r\n{lines}")

    assert "budget" in place.podium(*COMMAND, "--max-calls", ROWS // 2, code=3).stderr
    done = batches.statuses().count("completed")
    assert done >= ROWS // 5 and "pending" in batches.statuses()

    paid = len(rows(place, "payments"))
    process = place.spawn(*COMMAND)
    wait_for(lambda: len(rows(place, "payments")) > paid + 1)
    process.kill()
    process.communicate()

    while place.podium(*COMMAND, code=(1, 3)).returncode == 3:
        waiting = json.loads(place.podium("inbox", "--json").stdout)
        assert waiting
        for request in waiting:
            order, which = int(request["run_title"].split()[0]), (request["run"], request["id"])
            if request["kind"] == "unknown_outcome":
                table = "payments" if request["step"] == "pay" else "messages"
                place.podium("resolve", *which, "done" if order in dict(rows(place, table)) else "retry")
            else:
                verb, person = {FRAUD: ("reject", "bo"), LARGE: ("approve", "ann")}[order]
                place.podium(verb, *which, env={"USER": person, "LOGNAME": person})
    failed = [int(row["Order"]) for row in batches.results() if row["status"] != "completed"]
    assert failed == [REFUSED, FRAUD]

    refusing.clear()
    place.podium(*COMMAND, "--retry-failed", "--yes", code=1)
    assert batches.statuses() == ["failed" if n == FRAUD else "completed" for n in orders]
    assert sorted(rows(place, "payments")) == [
        (n, cents(n)) for n in orders if wants_refund(n) and n != FRAUD
    ]
    assert Counter(order for order, _ in rows(place, "messages")) == Counter(set(orders) - {FRAUD})
    runs = {int(row["Order"]): row["run"] for row in batches.results()}
    audit = {(each["run"], each["by"]) for each in json.loads(place.podium("audit", "--json").stdout)}
    assert {(runs[FRAUD], "bo"), (runs[LARGE], "ann")} <= audit
