"""A short conversation through what providers are strict about, for a live or a scripted model."""

import json

from podium.core import commands
from podium.core.events import Turn
from tests.support.endpoint import Seen, call, say

WORDS = {"first.txt": "plum", "second.txt": "quince", "third.txt": "medlar"}
SAVE = "Read first.txt. Then use files__write to save the word in it as copy.txt."


async def tour(place, open_team, other: str) -> None:
    """Tool calls, an approval across a restart, a switch to the model `other` and back, and a compaction."""
    for name, word in WORDS.items():
        place.write(name, word)
    model, team = place.env["PODIUM_MODEL"], await open_team()
    shown = await team.ask(SAVE, cost=0.5)
    assert shown["status"] == "waiting", shown

    run_id = team.run.id
    await team.run.close()
    team = await open_team()
    team.run = await team.driver.attach(run_id, assume_yes=False)
    await team.run.submit(commands.Resume())
    await team.send(commands.Configure(model=other))
    shown = await team.decide("approve")
    assert shown["status"] == "completed" and "plum" in place.read("copy.txt"), shown

    await team.send(commands.Configure(model=model))
    shown = await team.say("Read second.txt and tell me the word in it.")
    assert "quince" in shown["answer"].lower(), shown

    await team.send(commands.Say(turn=Turn(compact=True)))
    shown = await team.say("Read third.txt and tell me the word in it.")
    assert "medlar" in shown["answer"].lower(), shown
    assert not [each for each in place.events(run_id) if each["type"] == "model.failed"]


def script(seen: Seen):
    """What a model would do on the tour."""
    if not seen.tools:
        return say("Notes.", reasoning="Sum up.")
    last = json.dumps(seen.messages[-1])
    if name := next((name for name in reversed(WORDS) if f"Read {name}" in last), None):
        return call("files__read", path=name).using(reasoning="Read it.", text="Reading.")
    if "plum" in last and len(seen.results) == 1:
        return call("files__write", path="copy.txt", content="plum").using(reasoning="Save it.")
    return say(f"It says: {seen.results[-1]}", reasoning="Answer.")
