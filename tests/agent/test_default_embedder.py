"""Whole runs with the default embedder, which the other end-to-end tests turn off."""

import pytest

from podium.search import embedder_download
from podium.search.embedder import DEFAULT
from tests.agent.test_main_job import diamond
from tests.support.endpoint import say
from tests.support.harness import statuses

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def default_embedder(place):
    del place.env["PODIUM_EMBEDDER"]
    if not embedder_download.cached(DEFAULT, place.env):
        embedder_download.download(DEFAULT, place.env)


def test_a_short_run_recalls_by_meaning_and_starts_no_chroma(place, model):
    endpoint = model(lambda seen: say("Noted."))
    place.podium("memory", "add", "We deploy every Tuesday morning")
    place.podium("run", "When do releases go out?")

    assert "every Tuesday morning" in str(endpoint.requests[0].body)
    assert not (place.home / "memory" / "chroma").exists()


def test_the_main_job(place, model):
    endpoint = model(diamond())
    place.write("notes.txt", "the secret is plum")
    place.podium("memory", "add", "The notes are in notes.txt")
    done = place.podium("run", "Build it", "--yes")

    assert done.stdout == "Merged.\n" and "keyword" not in done.stderr and not endpoint.refusals
    assert statuses(place.show()) == dict.fromkeys(["read", "left", "right", "join"], "completed")
    reader = next(seen for seen in endpoint.requests if "READ the notes" in seen.first_user)
    assert "The notes are in notes.txt" in str(reader.body)
