"""SIGKILL in a run with worktrees: no commit is lost or merged twice, and the checkout stays as it is."""

import os
import random
import shutil

import pytest

from tests.drivers.safety.launcher import KILLED, commits
from tests.support import team_project
from tests.support.endpoint import Endpoint
from tests.support.harness import ScratchWorkspace
from tests.support.repository import Repository

SOAK_KILLS = int(os.environ.get("PODIUM_MERGE_KILLS", "8"))
pytestmark = [pytest.mark.slow, pytest.mark.timeout(600 + 20 * SOAK_KILLS)]


def see_through(folder, launcher, cue):
    """Run the eight steps, resuming after each kill. Returns the kills, and those that met a merge."""
    place = ScratchWorkspace(folder)
    repo = Repository(place).init(team_project.FILES | {".gitignore": "flow.json\npodium.toml\nready\n"})
    place.configure(f"[worktree]\nsetup = 'touch ready'\ncheck = 'test -e ready && {team_project.CHECK}'\n")
    place.write("flow.json", {"steps": team_project.STEPS})
    place.write("greeting.py", "# stashed")
    repo.git("stash")
    place.write("shapes.py", "# being edited")
    before, heads, kills, merging = repo.checkout(), set(), 0, 0
    with Endpoint(team_project.script()) as endpoint:
        place.env |= endpoint.env()
        # All eight must start from one commit, so the model is out of reach until each has its worktree.
        command = ("run", "--worktree", "--flow", "flow.json", "--max-calls", "0")
        launcher.podium(place, *command, "--yes", code=3)
        command = ("resume", "last", "--yes", "--max-calls", "500")
        while (done := launcher.podium(place, *command, code=None, **cue(place, kills))).code == KILLED:
            kills += 1
            shown = launcher.show(place)
            merging += any(task["merge"] in ("queued", "merging") for task in shown["tasks"])
            heads.add(repo.git("rev-parse", shown["branch"]))
            assert repo.checkout() == before
    assert done.code == 0, done
    shown = launcher.show(place)
    team_project.verify(repo, shown)
    assert heads <= set(repo.git("rev-list", shown["branch"]).split())
    assert repo.checkout() == before and not repo.worktrees() and not endpoint.refusals
    repo.git("fsck")
    return kills, merging


@pytest.mark.parametrize("moment", [("merge.started", "after"), ("merge.finished", "before")], ids=" ".join)
def test_a_kill_on_either_side_of_the_branchs_move(tmp_path, launcher, moment):
    assert see_through(tmp_path, launcher, lambda _, kills: {} if kills else {"kill": moment}) == (1, 1)


def test_a_soak_of_random_kills(tmp_path, launcher):
    chance, kills, merging, runs = random.Random(SOAK_KILLS), 0, 0, 0

    def cue(place, so_far):
        moment = (commits(place) + chance.randint(1, 24), chance.uniform(0, 0.05))
        return {"kill_in": moment} if kills + so_far < SOAK_KILLS else {}

    while kills < SOAK_KILLS:
        runs += 1
        more, in_merges = see_through(tmp_path / str(runs), launcher, cue)
        kills, merging = kills + more, merging + in_merges
        shutil.rmtree(tmp_path / str(runs))
    print(f"{kills} kills in {runs} runs, {merging} of them with a merge queued or under way")
