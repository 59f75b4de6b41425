import pytest

from tests.serve.a2a.kit import answer, receiver, served, spans, state
from tests.support import cluster
from tests.support.endpoint import call
from tests.support.harness import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


async def test_a_server_fronts_a_cluster_whose_worker_reports_each_span_once(place, model, tmp_path):
    model([call("files__write", path="a.txt", content="x"), "Done.", "Again."])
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
    operations = sorted(span.name.split()[0] for span in spans(posts))
    assert operations == ["chat"] * 3 + ["execute_tool"] + ["invoke_agent"] * 2
