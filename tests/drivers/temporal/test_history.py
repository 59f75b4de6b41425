"""The history commands, through the real command, on Postgres with each driver."""

import json

import pytest

from tests.support import cluster
from tests.support.endpoint import call
from tests.support.harness import ScratchWorkspace

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


@pytest.fixture(params=["postgres", "temporal"])
def recorded(request, place, model, trial, workers):
    """The id of a run that wrote a.txt, and has a large attachment among its blobs."""
    model(lambda seen: "Written." if seen.results else call("files__write", path="a.txt", content="new"))
    if request.param == "temporal":
        cluster.join(place, trial)
        workers.start(place, "only")
    else:
        place.env["PODIUM_DATABASE_URL"] = trial.variables["PODIUM_DATABASE_URL"]
    place.write("a.txt", "old")
    place.write("notes.txt", "plum " * 9000)
    place.podium("run", "--yes", "Write the zebra from @notes.txt")
    return place.show()["id"]


def test_a_run_is_found_exported_forked_undone_and_deleted(tmp_path, place, recorded):
    def found(*options):
        return [each["id"] for each in json.loads(place.podium("runs", "--json", *options).stdout)]

    shown, events = place.show(), place.events()
    assert found("--search", "ZEBRA") == [recorded] and found("--search", "giraffe") == []
    assert [each["seq"] for each in events] == list(range(1, len(events) + 1))
    assert "Written." in place.podium("export", recorded, "--format", "html").stdout

    offline = ScratchWorkspace(tmp_path / "offline")
    exported = offline.write("run.json", place.podium("export", recorded, "--format", "json").stdout)
    offline.podium("import", exported)
    assert offline.show()["tool_calls"] == shown["tool_calls"] and len(offline.events()) == len(events)

    place.podium("undo", recorded, code=3)
    place.podium("undo", recorded, "--yes")
    assert place.read("a.txt") == "old"

    fork = place.podium("fork", recorded, "--at", 2).stdout.strip()
    place.podium("delete", recorded)
    place.podium("show", recorded, code=2)
    assert place.podium("resume", fork, "--yes").stdout == "Written.\n" and place.read("a.txt") == "new"
    assert "plum plum" in place.podium("export", fork, "--format", "json").stdout

    copy = place.podium("import", exported).stdout.strip()
    assert set(found()) == {fork, copy} and place.show(copy)["answer"] == "Written."
    assert "viewing only" in place.podium("resume", copy, code=2).stderr
