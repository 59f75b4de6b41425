"""Records what `podium demo team` plays: `python -m scripts.record_demo`.

Podium itself does the work, with real git, sandbox, checks and merge queue. Only the replies are scripted.
"""

import asyncio
import hashlib
import json
import re
import socket
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from podium.client import turn_input
from podium.client.review import Review
from podium.core import codec
from podium.core import events as ev
from podium.core.fold import fold
from podium.core.state import State
from podium.drivers.base import RunOptions
from podium.reports import portable
from podium.review.patch import Diff
from podium.tui.recording import TOUR, Scene, Tour
from scripts import demo_story as story
from tests.support.endpoint import Endpoint, Reply, Seen
from tests.support.harness import ScratchWorkspace, Team
from tests.support.repository import Repository

FOLDER = Path(__file__).parents[1] / "examples" / "recording"
_CALL_SECONDS = {"files__read": 0.2, "files__edit": 0.8, "files__write": 0.8, "shell__run": 1.0}


def reply(seen: Seen) -> Reply:
    (replies,) = (each for task, each in story.REPLIES.items() if seen.first_user.startswith(task))
    # No model counts tokens here, and this one has no price. Podium estimates the tokens.
    return replies[len(seen.texts("assistant"))].using(usage=None)


async def perform(place: ScratchWorkspace) -> tuple[str, dict[str, Diff]]:
    """Run the story. Returns its export, and its diffs by task, with the whole under the empty name."""
    async with place.driver() as driver:
        team = Team(place, driver)
        opening = await turn_input.message(driver.runtime, story.REQUEST)
        team.run = await driver.start(opening, RunOptions(worktree=True, mode="edit"))
        await team.settled()
        # The run settles again only when `csv` alone is left. So it merges last, and has the conflict.
        await team.decide("approve", by="you")
        shown = await team.decide("approve", by="you")
        state = team.run.state
        _check(state, shown["status"])
        review = await Review.read(team.session, state.id)
        changes = {"": await review.diff()} | {task.id: await review.diff(task.id) for task in review.steps()}
        return await portable.export(team.session.journal, state.id), changes


def _check(state: State, status: str) -> None:
    failed = [f"{call.tool}: {call.result}" for call in state.calls.values() if call.status != "done"]
    merges = [merge.outcome for merge in state.branch.merges] if state.branch else []
    if status != "completed" or failed or merges.count("conflicted") != 1:
        sys.exit(f"The run left the story. It is {status}, with merges {merges} and failed calls {failed}.")


def anonymous(text: str, place: ScratchWorkspace) -> str:
    """The export without this machine's folders. A blob's key is its hash, so keys change with them."""
    for folder, name in ((place.root, "/demo/spend"), (place.root.parent, "/demo")):
        text = text.replace(str(folder), name)
    for key, blob in json.loads(text)["blobs"].items():
        text = text.replace(key, hashlib.sha256(blob["text"].encode()).hexdigest())
    return text


def scenes(events: list[ev.Event]) -> Iterator[Scene]:
    """The events that are worth a look. Each caption stays until the next."""
    caption, state, conflicted = "You ask for three changes at once.", State(id=events[0].run), False
    for event, following in pairwise(events):
        fold(state, event)
        seconds, spotlight = 0.0, None
        match event, following:
            case ev.TurnStarted(), _:
                seconds = 1.8
            case _, ev.RequestAnswered() if not state.branch.merges:
                seconds, caption = 3.0, "The orchestrator makes a plan, and you approve it."
            case ev.TaskStarted(), _ if state.tasks[event.task].step == "readme":
                seconds, caption = 1.0, "Three steps work side by side, each in its own git worktree."
            case ev.RequestOpened(view="command"), _:
                seconds, caption = 1.8, "One step asks before it deletes a file. The others go on."
            case _, ev.RequestAnswered():
                seconds, caption = 2.6, "The others are merged. This one still waits for you."
            case ev.RequestAnswered(), _ if state.branch.merges:
                seconds, caption = 0.8, "You approved, so it goes on."
            case ev.CallFinished(), _:
                call = state.calls[event.call]
                seconds = _CALL_SECONDS.get(call.tool, 0) * (state.tasks[call.task].role != "merge")
                if seconds and conflicted:
                    seconds, caption = 1.6, "The coder keeps both changes, and tries them together."
                spotlight = event.seq if conflicted or call.tool != "files__read" else None
            case ev.TaskReopened(), _:
                conflicted, spotlight = True, state.entries[-1].seq
                seconds, caption = (
                    3.0,
                    "Two steps changed the same lines. The conflict goes back to the coder.",
                )
            case ev.TaskFinished(), _ if state.tasks[event.task].role == "step":
                seconds = 0.6
                if conflicted:
                    conflicted = False
                    seconds, caption = 1.6, "The tests pass on the merged result, so the branch moves."
        if seconds:
            yield Scene(event.seq, round(seconds, 1), caption, spotlight)
    yield Scene(len(events), 5.0, "The work is on a branch. Your checkout is untouched. Next: the review.")


def main(folder: Path = FOLDER) -> None:
    with tempfile.TemporaryDirectory(prefix="podium-") as scratch, Endpoint(reply) as endpoint:
        place = ScratchWorkspace(Path(scratch).resolve())
        place.env |= endpoint.env() | {"PODIUM_MODEL": "openai/scripted", "USER": "you"}
        Repository(place).init(story.FILES)
        place.trust()
        export, changes = asyncio.run(perform(place))
        export = anonymous(export, place)
    events = [codec.from_data(each) for each in json.loads(export)["events"]]
    tour = Tour(list(scenes(events)), changes)
    files = {"run.json": export, "tour.json": TOUR.dump_json(tour, indent=1).decode() + "\n"}
    local = (scratch, str(Path.home()), sys.prefix, socket.gethostname(), endpoint.origin)
    if found := [
        word for word in local if re.search(rf"(?<!\w){re.escape(word)}\b", "".join(files.values()))
    ]:
        sys.exit(f"The recording names this machine ({', '.join(found)}), so it was not saved.")
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    print(f"Recorded {len(events)} events, to play in {sum(each.seconds for each in tour.scenes):.0f} s.")


if __name__ == "__main__":
    main()
