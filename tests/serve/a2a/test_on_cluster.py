import pytest

from podium.client.run import make_command
from podium.core.errors import UsageError
from tests.serve.a2a.kit import TOKENS, answer, receiver, served, spans, state
from tests.serve.mcp.kit import connected, from_terminal
from tests.support import cluster
from tests.support.endpoint import call
from tests.support.harness import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


async def test_a_server_fronts_a_cluster_whose_worker_reports_each_span_once(place, model, tmp_path):
    model(
        [
            call("files__write", path="a.txt", content="x"),
            "Done.",
            "Again.",
            call("files__write", path="b.txt", content="x"),
            "Written.",
            "Last.",
        ]
    )
    (servers := tmp_path / "servers").mkdir()
    options = {"approvers": frozenset({"local"})}
    with cluster.running(servers) as trial, cluster.Workers(tmp_path) as workers, receiver() as (url, posts):
        cluster.join(place, trial)
        place.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
        workers.start(place, "one")
        async with served(place, **options) as caller:
            task = await caller.send("Write")
            assert state(task) == "auth_required"
        async with served(place, **options) as caller:
            assert answer(await caller.decide(task, "approve")) == "Done."
            assert answer(await caller.send("More", contextId=task["contextId"])) == "Again."
            assert (await caller.rpc("ListTasks"))["totalSize"] == 2
        await eventually(lambda: len(spans(posts)) >= 6)
        reported = spans(posts)

        with pytest.raises(UsageError, match="cannot join a team on a cluster"):
            async with served(place, join_tokens=TOKENS):
                pass
        async with connected(place) as agent:
            run = (await agent("run", prompt="Write over MCP"))["id"]
        async with connected(place) as agent:
            await from_terminal(place, run, make_command("decide", choice="approve"))
            assert (await agent("wait", run=run))["answer"] == "Written."
            assert (await agent("follow_up", run=run, prompt="More"))["answer"] == "Last."
    operations = sorted(span.name.split()[0] for span in reported)
    assert operations == ["chat"] * 3 + ["execute_tool"] + ["invoke_agent"] * 2
