import json
import logging
import socket
import threading

import pytest

from podium.client.conversation import Conversation
from podium.core import commands
from podium.drivers.base import RunOptions
from podium.telemetry.log_file import start_logging
from podium.telemetry.otlp import destination
from podium.workspace.workspace import Workspace
from tests.serve.a2a.kit import SPAN, TRACE, attributes, receiver, served, spans
from tests.support.endpoint import KEY, call, refuse
from tests.support.harness import Team, eventually


@pytest.fixture
def lines(place):
    """`lines()` reads what has been logged about runs."""
    root = logging.getLogger()
    before = list(root.handlers)
    start_logging(Workspace.load(place.root, place.env))
    path = place.home / "logs" / "podium.jsonl"
    yield lambda: [entry for line in path.read_text().splitlines() if "kind" in (entry := json.loads(line))]
    root.handlers = before


async def test_a_request_is_one_tree_of_spans_under_the_callers_with_no_content(place, model, lines):
    model(
        [call("delegate", agent="coder", task="PRIVATE"), call("files__read", path="PRIVATE"), "PRIVATE", KEY]
    )
    with receiver() as (url, posts):
        place.configure(f'[tracing]\nendpoint = "{url}"\n')
        place.env["OTEL_EXPORTER_OTLP_HEADERS"] = "x-team=a%20b"
        async with served(place) as caller:
            caller.headers["traceparent"] = f"00-{TRACE}-{SPAN}-01"
            await caller.send(f"PRIVATE {KEY}")
            await eventually(lambda: len(spans(posts)) == 8)
    assert {(path, headers["x-team"]) for path, headers, _ in posts} == {("/v1/traces", "a b")}
    found = spans(posts)
    names = {span.span_id.hex(): span.name for span in found} | {SPAN: "caller"}
    assert {(span.name, names[span.parent_span_id.hex()]) for span in found} == {
        ("invoke_agent orchestrator", "caller"),
        ("chat mock", "invoke_agent orchestrator"),
        ("execute_tool delegate", "invoke_agent orchestrator"),
        ("invoke_agent coder", "execute_tool delegate"),
        ("chat mock", "invoke_agent coder"),
        ("execute_tool files__read", "invoke_agent coder"),
    }
    assert {span.trace_id.hex() for span in found} == {line["trace_id"] for line in lines()} == {TRACE}
    by_name = {span.name: attributes(span) for span in found}
    assert by_name["execute_tool files__read"]["error.type"] == "failed"
    assert by_name["chat mock"]["gen_ai.usage.input_tokens"] == 100
    assert by_name["chat mock"]["gen_ai.provider.name"] == "openai"
    assert sorted(line["span_id"] for line in lines()) == sorted(span.span_id.hex() for span in found)
    assert {line["kind"] for line in lines()} == {"turn", "task", "model", "tool"}
    written = str(found) + (place.home / "logs" / "podium.jsonl").read_text()
    assert "PRIVATE" not in written and KEY not in written


async def test_failed_rejected_and_cancelled_work_is_logged_once_with_a_code(place, model, open_team, lines):
    release = threading.Event()
    replies = [refuse(401), call("files__write", path="a", content="x")]
    endpoint = model(lambda seen: replies.pop(0) if replies else release.wait(60) and "Late.")
    team = await open_team()
    await team.ask("Go")
    await team.send(commands.Resume())
    await team.run.submit(commands.Decide(choice="reject"))
    await eventually(lambda: len(endpoint.requests) == 3)
    await team.send(commands.Cancel())
    release.set()
    reader = team.driver.runtime.run_log(team.driver.journal, team.run.id)
    await reader.catch_up()
    assert sorted((line["kind"], line["error"] or "") for line in lines()) == [
        *(("model", code) for code in ("", "401", "cancelled")),
        ("run", "interrupted"),
        ("tool", "rejected"),
        ("turn", "cancelled"),
    ]
    assert all(line["run"] == team.run.id and line.get("duration_ms", 0) >= 0 for line in lines())


async def test_a_secret_that_is_learnt_later_stays_out_of_the_log(place, open_team, lines):
    (await open_team()).driver.runtime.secrets.add('late"secret')
    logging.getLogger("podium").info('a late"secret', extra={"fields": {"kind": 'late"secret'}})
    assert (lines()[0]["message"], lines()[0]["kind"]) == ("a [redacted]", "[redacted]")


async def test_a_run_finishes_while_the_collector_is_silent(place, model):
    model(["One.", "Two."])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        place.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        async with place.driver() as driver:
            team = Team(place, driver)
            await team.ask("Go")
            with silent.accept()[0]:
                assert (await team.say("Again"))["answer"] == "Two."


def test_export_is_off_unless_asked_for(place):
    def url(**env):
        found = destination(Workspace.load(place.root, place.env | {f"OTEL_{k}": v for k, v in env.items()}))
        return found and found.url

    base = {"EXPORTER_OTLP_ENDPOINT": "http://a.invalid/"}
    assert url(**base) == "http://a.invalid/v1/traces"
    assert url(**base, EXPORTER_OTLP_TRACES_ENDPOINT="http://b.invalid/t") == "http://b.invalid/t"
    assert url(**base, SDK_DISABLED="true") is url(**base, EXPORTER_OTLP_PROTOCOL="grpc") is None
    place.write("podium.toml", '[tracing]\nendpoint = "http://untrusted.invalid"\n')
    assert url() is None


async def test_the_console_starts_the_log(place, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    conversation = await Conversation.open(place.root, place.env, RunOptions(), lambda: None)
    logging.getLogger("podium").info("opened")
    await conversation.close()
    assert "opened" in (place.home / "logs" / "podium.jsonl").read_text()
