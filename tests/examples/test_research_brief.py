import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.core.flows.kit import run_saved
from tests.examples.kit import install
from tests.support.endpoint import call

FACTS = {"concurrency": "SQLite has one writer at a time.", "backups": "A SQLite backup is one file."}


class Library(BaseHTTPRequestHandler):
    """A SearXNG-style search and the pages that it finds. Neither search is answered until both are made."""

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/search":
            topic = parse_qs(url.query)["q"][0]
            self.server.searches.append(topic)
            self.server.together.wait()
            found = {"title": topic, "url": f"{self.server.origin}/{topic}", "content": "Read on."}
            kind, body = "application/json", json.dumps({"results": [found]})
        else:
            kind, body = "text/plain", f"Fact: {FACTS[url.path[1:]]}"
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        """Keep the test's output clean."""


@pytest.fixture
def library(place):
    install(place, "research-brief")
    with ThreadingHTTPServer(("127.0.0.1", 0), Library) as server:
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.searches, server.together = [], threading.Barrier(2, timeout=60)
        place.configure(f'{place.read("podium.toml")}search_url = "{server.origin}"\nallow_private = true\n')
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def script(seen):
    """Every fact and address that it gives comes from what it was sent."""
    asked = seen.first_user
    if asked.startswith("What is"):
        return "144"
    if "verdict" in seen.tools:
        return call("verdict", accept=True)
    if asked.startswith("Compare") and not seen.results:
        steps = [{"step": topic, "agent": "researcher", "task": f"Find out: {topic}"} for topic in FACTS]
        return call(
            "plan", steps=[*steps, {"step": "brief", "agent": "writer", "task": "Write", "needs": [*FACTS]}]
        )
    if asked.startswith("Compare"):
        return re.search(r"Brief:[^<]*", seen.results[0])[0].strip()
    if asked.startswith("Find out"):
        if not seen.results:
            return call("web__search", query=asked.splitlines()[0].split()[-1])
        url = re.search(r"http://\S+", seen.results[0])[0]
        return (
            f"{re.search('Fact: .*', seen.results[1])[0]} ({url})"
            if seen.results[1:]
            else call("web__fetch", url=url)
        )
    findings = list(enumerate(re.findall(r"Fact: (.*?) \((http\S+)\)", asked.partition("<memory")[0]), 1))
    claims = " ".join(f"{fact} [{number}]" for number, (fact, _) in findings)
    return "\n".join([f"Brief: {claims}", *(f"[{number}] {url}" for number, (_, url) in findings)])


def brief(library):
    return (
        "Brief: SQLite has one writer at a time. [1] A SQLite backup is one file. [2]\n"
        f"[1] {library.origin}/concurrency\n[2] {library.origin}/backups"
    )


async def test_searches_run_side_by_side_and_the_brief_cites_what_was_fetched(library, model, open_team):
    model(script)
    team = await open_team()
    await team.ask("Compare SQLite and Postgres")
    shown = await team.decide("approve")
    assert (shown["status"], shown["answer"]) == ("completed", brief(library))


async def test_the_fixed_flow_fans_out_and_saves_the_brief(place, library, model, open_team):
    model(script)
    shown = await run_saved(await open_team(), "brief", {"topic": "SQLite", "questions": [*FACTS]})
    assert (shown["status"], place.read("brief.md")) == ("completed", f"{brief(library)}\n")


async def test_a_question_that_needs_no_search_is_answered_in_one_call(library, model, open_team):
    endpoint = model(script)
    shown = await (await open_team()).ask("What is 12 times 12?")
    assert (shown["answer"], len(endpoint.requests), library.searches) == ("144", 1, [])
    assert "Answer directly, with no search" in endpoint.requests[0].system
