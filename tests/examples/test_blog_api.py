import subprocess
import sys

import pytest

from tests.core.flows.kit import run_saved, task, waiting
from tests.examples.kit import install
from tests.support.endpoint import call

STORE = """
import sqlite3
from contextlib import closing


class Store:
    def __init__(self, path):
        self.path = path
        self._run("CREATE TABLE IF NOT EXISTS posts (id INTEGER PRIMARY KEY AUTOINCREMENT, title, body)")

    def _run(self, sql, *values):
        with closing(sqlite3.connect(self.path)) as db, db:
            cursor = db.execute(sql, values)
            return [dict(zip(("id", "title", "body"), row)) for row in cursor], cursor

    def add(self, title, body):
        return self.get(self._run("INSERT INTO posts VALUES (NULL, ?, ?)", title, body)[1].lastrowid)

    def get(self, id):
        return next(iter(self._run("SELECT * FROM posts WHERE id = ?", id)[0]), None)

    def all(self):
        return self._run("SELECT * FROM posts ORDER BY id")[0]

    def remove(self, id):
        return self._run("DELETE FROM posts WHERE id = ?", id)[1].rowcount > 0
"""
WRONG_API = """
import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer


def make_server(store, port=0):
    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, value=None):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"" if value is None else json.dumps(value).encode())

        def post(self):
            match = re.fullmatch(r"/posts/([0-9]+)", self.path)
            return match and store.get(int(match[1]))

        def do_GET(self):
            found = store.all() if self.path == "/posts" else self.post()
            self.reply(*((404, {"error": "not found"}) if found is None else (200, found)))

        def do_DELETE(self):
            post = self.post()
            self.reply(*((204,) if post and store.remove(post["id"]) else (404, {"error": "not found"})))

        def do_POST(self):
            try:
                given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if not given["title"].strip():
                    raise ValueError("blank title")
            except (ValueError, KeyError, TypeError) as error:
                return self.reply(400, {"error": str(error)})
            self.reply(200, store.add(given["title"], given.get("body", "")))

    return HTTPServer(("127.0.0.1", port), Handler)
"""
PLAN = [
    {
        "step": "store",
        "agent": "coder",
        "task": "Write store.py",
        "check": "python3 -B -m unittest check_store",
    },
    {
        "step": "api",
        "agent": "coder",
        "task": "Write api.py",
        "needs": ["store"],
        "check": "python3 -B -m unittest check_api",
    },
]


def script(seen):
    """The coder answers a new post with 200, and mends that only when it is shown the failing assertion."""
    if seen.first_user.startswith("Build"):
        return "The blog API is written." if seen.results else call("plan", steps=PLAN)
    if "verdict" in seen.tools:
        return call("verdict", accept=True)
    if seen.last_role == "tool":
        return "It is written, and it works."
    if "200" in seen.user and "201" in seen.user and "FAILED" in seen.user:
        return call("files__edit", path="api.py", old="200, store.add", new="201, store.add")
    name = "store.py" if seen.first_user.startswith("Write store.py") else "api.py"
    return call("files__write", path=name, content=STORE if name == "store.py" else WRONG_API)


def assert_mended(place, shown):
    assert (shown["status"], task(shown, "store")["round"], task(shown, "api")["round"]) == (
        "completed",
        0,
        1,
    )
    checks = [(each["step"], each["status"]) for each in shown["tool_calls"] if each["tool"] == "shell__run"]
    assert checks == [("store:check", "done"), ("api:check", "failed"), ("api:check", "done")]
    tests = [sys.executable, "-m", "unittest", "check_store", "check_api"]
    done = subprocess.run(tests, cwd=place.root, capture_output=True, text=True)
    assert done.returncode == 0 and "Ran 5 tests" in done.stderr


async def test_a_wrong_first_attempt_is_caught_by_its_check_and_mended(place, model, open_team):
    install(place, "blog-api")
    endpoint = model(script)
    team = await open_team()
    assert waiting(await team.ask("Build the blog API in SPEC.md")) == [("orchestrator", "approval")]
    assert "python3 -B -m unittest check_api" in endpoint.requests[0].system
    assert_mended(place, await team.decide("approve"))


@pytest.mark.slow
async def test_the_fixed_flow_does_the_same_without_asking(place, model, open_team):
    install(place, "blog-api")
    model(script)
    assert_mended(place, await run_saved(await open_team(), "blog-api"))
