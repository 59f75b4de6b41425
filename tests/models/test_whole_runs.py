"""Whole runs against each strict endpoint, which must refuse no request."""

import json
import threading

import pytest

from tests.support import crowd, provider_tour
from tests.support.endpoint import MODELS, calls, say
from tests.support.harness import wait_for

pytestmark = pytest.mark.slow
TURNS, NEW_TOOLS_AT, KILLED_AT = 50, 10, 30


@pytest.mark.parametrize("format", MODELS)
async def test_the_tour_that_live_providers_take(place, model, open_team, format):
    other = list(MODELS)[list(MODELS).index(format) - 1]
    endpoint = model(provider_tour.script, other)
    place.env |= endpoint.env(format)
    await provider_tour.tour(place, open_team, MODELS[other])
    assert not endpoint.refusals
    assert {seen.format for seen in endpoint.requests} == {format, other}
    assert "Notes." in endpoint.requests[-1].first_user


@pytest.mark.parametrize("format", MODELS)
def test_fifty_turns_with_large_reads_new_tools_a_compaction_and_a_kill(place, model, format):
    for page in range(TURNS):
        place.write(
            f"{page}.txt", f"page {page}\n" + "some words of a line\n" * (1500 if page % 5 == 0 else 9)
        )
    place.write("podium.toml", f'[model_options."{MODELS[format]}"]\nwindow = 60000\n')
    crowd.install(place, tools=100, skills=0, agents=0)
    reached, answered, summaries = threading.Event(), [], []

    def script(seen):
        if not seen.tools:
            summaries.append(seen)
            return say("NOTES so far.", reasoning="Sum up.")
        turn = len(answered)
        if turn == KILLED_AT and not reached.is_set():
            reached.set()
            return say("Lost to the kill.", reasoning="Hm.", fault="hang", after=2)
        answered.append(seen)
        if turn == TURNS:
            return say("All read.", reasoning="Done.")
        made = [("files__read", {"path": f"{turn}.txt"})]
        if turn == NEW_TOOLS_AT:
            made.append(("find_tools", {"query": "office__restore_ticket"}))
        # Masking cannot shorten the model's own words, so these force a summary.
        notes = f"On page {turn}: " + "a long remark " * 300
        return calls(
            *made, text=notes, reasoning=f"Page {turn}.", interleaved=True, usage=(seen.size // 4, 20)
        )

    endpoint = model(script, format, window=60_000)
    with place.spawn("run", "Read every page", "--max-tokens", 50_000_000) as process:
        try:
            wait_for(lambda: reached.is_set() or process.poll() is not None, 150)
            assert reached.is_set(), process.communicate()
        finally:
            process.kill()
    assert place.podium("resume", "last").stdout.strip() == "All read."
    assert not endpoint.refusals
    ended = [each["status"] for each in place.show()["tool_calls"]]
    assert ended == ["done"] * (TURNS + 1)
    assert "office__restore_ticket" in set(answered[NEW_TOOLS_AT + 1].tools) - set(answered[0].tools)
    assert summaries and "NOTES" in answered[-1].first_user
    # Reasoning is dropped only with an old prefix, so nearly every request holds that of the turn before.
    kept = sum(f'"Page {turn}."' in json.dumps(seen.body) for turn, seen in enumerate(answered[1:]))
    assert kept >= TURNS * 0.8
