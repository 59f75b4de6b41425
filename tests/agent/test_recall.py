"""Memory as a run sees it."""

import json

import pytest

from podium.core import model_context
from podium.reports import summary
from tests.support.endpoint import call, say


def stored_bytes(place):
    return b"".join(path.read_bytes() for path in place.home.rglob("*") if path.is_file())


def test_a_fact_is_recalled_by_a_later_process_from_a_paraphrase(place, model):
    del place.env["PODIUM_EMBEDDER"]
    endpoint = model(
        [call("remember", text="We deploy every Tuesday morning."), "Noted.", "On Tuesdays.", "Paris."]
    )
    place.podium("run", "Keep this in mind, please")
    later = place.podium("run", "When do releases go out?")
    assert "Tuesday morning" in endpoint.requests[2].user and "recalled from memory" in later.stderr
    place.podium("run", "What is the capital of France?")
    assert "Tuesday" not in endpoint.requests[3].user


async def test_a_finished_task_is_recalled_into_later_runs_visibly(model, open_team):
    endpoint = model(["The gateway listens on 8443.", "8443."])
    team = await open_team()
    await team.ask("Find the port of the payment gateway")
    await team.run.close()
    await team.ask("Which port does the payment gateway use?")
    assert "listens on 8443" in endpoint.requests[1].user
    (recall,) = [entry for entry in team.run.state.entries if entry.kind == "recall"]
    assert "orchestrator in run" in recall.attachments[0].label


async def test_forgetting_erases_the_text_from_the_runs_that_recalled_it(place, model, open_team):
    endpoint = model([call("recall", query="vault code"), say("I know it.")])
    team = await open_team()
    item = await team.driver.runtime.memory.add("The vault code is zebra-quartz.")
    await team.ask("What is the vault code?")
    await team.run.close()
    assert json.dumps(endpoint.requests[1].body).count("zebra-quartz") == 2

    place.podium("memory", "forget", item.id)
    state = await summary.load(team.driver.journal, team.run.id)
    messages = state.threads["main"].messages
    blobs = {key: await team.driver.journal.blob(state.id, key) for key in model_context.blob_keys(messages)}
    assert model_context.FORGOTTEN in model_context.expand(messages, blobs)[0].content
    assert b"zebra-quartz" not in stored_bytes(place)


@pytest.mark.parametrize("embedder", ["/no/such/folder", "none"])
async def test_with_no_embedder_the_run_goes_on_by_keyword(place, model, open_team, embedder):
    place.env["PODIUM_EMBEDDER"] = embedder
    endpoint = model(["Tuesday."])
    team = await open_team()
    await team.driver.runtime.memory.add("The deploy day is Tuesday.")
    assert (await team.ask("Which is the deploy day?"))["status"] == "completed"
    assert "is Tuesday" in endpoint.requests[0].user


@pytest.mark.slow
def test_a_fork_does_not_recall_what_its_source_went_on_to_do(place, model):
    endpoint = model(["Renamed it to zebra.", "Not yet.", "Done."])
    place.podium("memory", "add", "-", stdin="The gateway module is in src/")
    place.podium("run", "Rename the gateway module")
    place.podium("fork", "last", "--at", "2", "--message", "Rename the gateway module, carefully")
    place.podium("resume", "last")
    assert "src/" in endpoint.requests[1].user and "zebra" not in endpoint.requests[1].user
    last = str(len(place.podium("events", "last").stdout.splitlines()))
    place.podium("fork", "last", "--at", last, "--message", "Rename the gateway module now")
    place.podium("resume", "last")
    assert "module now" in endpoint.requests[2].user and "zebra" not in endpoint.requests[2].user
