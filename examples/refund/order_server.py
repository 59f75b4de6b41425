"""An order book in SQLite, as an MCP server on stdio. It needs no package, so any Python 3.9 can start it."""

import inspect
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
RETURN_DAYS = 30
REVIEW_CENTS = 50_000


class Declined(Exception):
    pass


def verify(book: sqlite3.Connection, order: int) -> Any:
    """Check that an order exists, was delivered in the last 30 days and has not been refunded."""
    row = _order(book, order)
    days = row["days_since_delivery"]
    if days is None:
        raise Declined(f"Order {order} has not been delivered yet.")
    if days > RETURN_DAYS:
        raise Declined(f"Order {order} was delivered {days} days ago; returns close after {RETURN_DAYS}.")
    if book.execute("SELECT 1 FROM payments WHERE order_id = ?", (order,)).fetchone():
        raise Declined(f"Order {order} has been refunded already.")
    return {"order": order, "customer": row["customer"], "item": row["item"]}


def risk(book: sqlite3.Connection, order: int) -> Any:
    """Fail if a person should look at this refund: a large sum, or a customer with chargebacks."""
    row = _order(book, order)
    if row["cents"] > REVIEW_CENTS:
        raise Declined(f"{_money(row['cents'])} is over the {_money(REVIEW_CENTS)} that needs no review.")
    if row["chargebacks"]:
        raise Declined(f"{row['customer']} has {row['chargebacks']} earlier chargebacks.")
    return {"order": order, "risk": "low"}


def quote(book: sqlite3.Connection, order: int) -> Any:
    """What a refund comes to, in cents: the price and the shipping."""
    row = _order(book, order)
    cents = row["cents"] + row["shipping_cents"]
    return {"order": order, "cents": cents, "amount": _money(cents)}


def pay(book: sqlite3.Connection, order: int, cents: int) -> Any:
    """Send the refund. Like a bank transfer, it pays each time that it is called."""
    if not 0 < cents <= (due := quote(book, order)["cents"]):
        raise Declined(f"A refund of order {order} must be between 1 and {due} cents.")
    payment = book.execute("INSERT INTO payments (order_id, cents) VALUES (?, ?)", (order, cents))
    return {"payment": payment.lastrowid, "order": order, "amount": _money(cents)}


def notify(book: sqlite3.Connection, order: int, text: str) -> Any:
    """Leave a message for the order's customer."""
    customer = _order(book, order)["customer"]
    book.execute("INSERT INTO messages (order_id, text) VALUES (?, ?)", (order, text))
    return f"Told {customer}: {text}"


TOOLS = {tool.__name__: tool for tool in (verify, risk, quote, pay, notify)}


def _order(book: sqlite3.Connection, order: int) -> Any:
    row = book.execute("SELECT * FROM orders WHERE id = ?", (order,)).fetchone()
    if row is None:
        raise Declined(f"There is no order {order}.")
    return row


def _money(cents: int) -> str:
    return f"${cents / 100:,.2f}"


def open_book() -> sqlite3.Connection:
    book = sqlite3.connect(FOLDER / "orders.db", timeout=60)
    book.row_factory = sqlite3.Row
    if not book.execute("SELECT 1 FROM sqlite_master").fetchone():
        book.executescript(f"BEGIN; {(FOLDER / 'orders.sql').read_text()} COMMIT;")
    return book


def describe(name: str) -> dict[str, Any]:
    parameters = list(inspect.signature(TOOLS[name]).parameters.values())[1:]
    fields = {each.name: {"type": "integer" if each.annotation is int else "string"} for each in parameters}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return {"name": name, "description": TOOLS[name].__doc__, "inputSchema": schema}


def call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        if name not in TOOLS:
            raise Declined(f"There is no tool '{name}'.")
        with closing(open_book()) as book, book:
            value, failed = TOOLS[name](book, **arguments), False
    except (Declined, TypeError, OverflowError, sqlite3.Error) as error:
        value, failed = str(error), True
    text = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"name": "orders", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        return {"result": {"tools": [describe(name) for name in TOOLS]}}
    if method == "tools/call":
        return {"result": call(params["name"], params.get("arguments") or {})}
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": f"There is no method '{method}'."}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
