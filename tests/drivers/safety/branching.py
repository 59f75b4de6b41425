"""A branching run whose effects are counted outside Podium, and a person who sees it through any crash."""

import asyncio
import json
from collections import Counter

from podium.journal.sqlite.journal import SqliteJournal
from podium.reports import summary
from podium.storage.paths import Paths
from tests.drivers.safety.launcher import KILLED
from tests.support.endpoint import Endpoint, call, calls, say
from tests.support.harness import ScratchWorkspace, statuses

PLAN = [
    {"step": "left", "agent": "hand", "task": "LEFT"},
    {"step": "right", "agent": "hand", "task": "RIGHT"},
    {"step": "join", "agent": "hand", "task": "JOIN", "needs": ["left", "right"]},
]
REPLIES = {
    "Build": [call("plan", steps=PLAN), say("Merged.")],
    "LEFT": [
        calls(
            ("shell__run", {"command": "sh mark.sh free"}),
            # Made twice, this edit would add two lines.
            ("files__edit", {"path": "list.txt", "old": "END", "new": "item\nEND"}),
        ),
        say("Left is done."),
    ],
    "RIGHT": [
        calls(
            ("shell__run", {"command": "sh mark.sh gated"}), ("shell__run", {"command": "sh mark.sh never"})
        ),
        say("Right is done."),
    ],
    "JOIN": [call("files__read", path="list.txt"), say("Joined.")],
}


def _turn(seen):
    return seen.first_user.split()[0], len(seen.texts("assistant"))


def _script(seen):
    word, turn = _turn(seen)
    return REPLIES[word][turn]


class Branching:
    def __init__(self, folder, launcher):
        self.place, self.launcher, self.endpoint = ScratchWorkspace(folder), launcher, Endpoint(_script)
        self.kills, self.doubts, self._approved, self._answered = 0, 0, False, []
        outside = folder / "outside"
        outside.mkdir()
        self._effects = outside / "effects"
        self._effects.touch()
        self.place.env |= self.endpoint.env()
        self.place.agent("hand")
        self.place.write("list.txt", "END")
        self.place.write("mark.sh", f'echo "$1" >> {self._effects}\n')
        self.place.configure(
            "[permissions]\n"
            'allow = ["shell__run(sh mark.sh free)", "files__edit(list.txt)"]\n'
            f"folders = [{json.dumps(str(outside))}]\n"
        )

    @property
    def effects(self):
        return Counter(self._effects.read_text().split())

    def see_through(self, cues=dict):
        """Give the commands that `show` suggests, each with `cues()`, until the run is over."""
        with self.endpoint:
            shown = None
            for _ in range(200):
                done = self.launcher.podium(self.place, *self._next(shown), code=None, **cues())
                assert done.code in (0, 3, KILLED) or "Work stopped before its next effect" in done.stderr, (
                    done
                )
                self.kills += done.code not in (0, 3)
                shown = self._look()
                if shown and shown["status"] == "completed":
                    self._check(shown)
                    return
        raise AssertionError(f"The run never ended: {shown}")

    def _look(self):
        assert self._approved or not self.effects["gated"], "it ran unapproved"
        state = asyncio.run(self._state())
        if state is None:
            assert not self.endpoint.requests
            return None
        shown = summary.as_data(state)
        assert shown["status"] in ("waiting", "interrupted", "completed"), shown
        replied = Counter({task.prompt.split()[0]: task.turns for task in state.tasks.values() if task.turns})
        self._answered.append((len(self.endpoint.requests), replied))
        return shown

    async def _state(self):
        """What `podium show` reads, without the cost of a process."""
        journal = await SqliteJournal.open(Paths.find(self.place.root, self.place.env))
        try:
            runs = await journal.runs(str(self.place.root))
            assert len(runs) <= 1
            return await summary.load(journal, runs[0].id) if runs else None
        finally:
            await journal.close()

    def _next(self, shown):
        if shown is None:
            return "run", "Build it"
        if not shown["waiting"]:
            return "resume", "last"
        request = shown["waiting"][0]
        word = request["body"].split()[-1]
        if request["kind"] == "unknown_outcome":
            assert request["body"].startswith("sh mark.sh"), "only a command can be in doubt"
            self.doubts += 1
            return "resolve", "last", request["id"], "done" if self.effects[word] else "retry"
        assert request["kind"] == "approval"
        self._approved |= word == "gated"
        return "reject" if word == "never" else "approve", "last", request["id"]

    def _check(self, shown):
        assert self.effects == {"free": 1, "gated": 1}
        assert self.place.read("list.txt") == "item\nEND"
        assert shown["answer"] == "Merged." and set(statuses(shown).values()) == {"completed"}
        assert Counter(each["status"] for each in shown["tool_calls"]) == {"done": 5, "rejected": 1}
        assert shown["usage"]["model_calls"] == 8 and not self.endpoint.refusals
        asked = [_turn(seen) for seen in self.endpoint.requests]
        for since, replied in self._answered:
            assert all(turn >= replied[word] for word, turn in asked[since:]), (
                "a stored reply was asked for again"
            )
        assert len(asked) <= 8 + 2 * self.kills
        assert {path.name for path in self.place.root.iterdir()} == {
            ".podium",
            "podium.toml",
            "list.txt",
            "mark.sh",
        }
