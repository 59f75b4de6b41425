"""SIGKILL, or a full disk, at any moment of a branching run: nothing is lost, repeated or done unapproved."""

import itertools
import os
import random
import shutil

import pytest

from tests.drivers.safety.branching import Branching
from tests.drivers.safety.launcher import commits

SOAK_KILLS = int(os.environ.get("PODIUM_SOAK_KILLS", "25"))
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800 + 10 * SOAK_KILLS)]


def at_each_commit(folder, launcher, cue, step=1):
    """One fresh run for each commit, until a run is over before its cue. Returns the runs that were hit."""
    runs = []
    for number in itertools.count(1, step):
        run = Branching(folder / str(number), launcher)
        run.see_through(lambda number=number: cue(number))
        if commits(run.place) < number:
            break
        runs.append(run)
    return runs


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_every_commit(tmp_path, launcher, when):
    runs = at_each_commit(tmp_path, launcher, lambda number: {"kill": (number, when)})
    assert len(runs) > 30 and all(run.kills == 1 for run in runs)
    # The branches interleave differently each time, so no number is sure to fall inside a command.
    inside = Branching(tmp_path / "inside", launcher)
    event = "call.started" if when == "after" else "call.finished"
    inside.see_through(lambda: {} if inside.kills else {"kill": (f"{event} of an effect", when)})
    assert inside.kills == 1 and inside.doubts
    runs.append(inside)
    print(f"{len(runs)} boundaries, {sum(run.doubts for run in runs)} unknown outcomes")


def test_a_disk_that_fills_up_along_the_way(tmp_path, launcher):
    runs = at_each_commit(tmp_path, launcher, lambda number: {"full": number}, step=7)
    assert sum(run.kills for run in runs) > 4


def test_a_soak_of_random_kills(tmp_path, launcher):
    chance, kills, doubts, runs = random.Random(SOAK_KILLS), 0, 0, 0
    while kills < SOAK_KILLS:
        runs += 1
        run = Branching(tmp_path / str(runs), launcher)
        # Counting from a commit spreads the kills over the run, however fast the machine is.
        run.see_through(
            lambda run=run: {"kill_in": (commits(run.place) + chance.randint(1, 16), chance.uniform(0, 0.03))}
        )
        kills, doubts = kills + run.kills, doubts + run.doubts
        shutil.rmtree(tmp_path / str(runs))
    print(f"{kills} kills in {runs} runs, {doubts} unknown outcomes")
