"""Diff, apply, discard and delete, on real runs."""

import os
import pty
import subprocess

import pytest

from podium.client.delete import delete, free_snapshots
from podium.client.discard import discard
from podium.client.fork import fork
from podium.client.review import Draft, Review
from podium.client.undo import Past
from podium.core import commands
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.drivers.base import RunOptions, TurnInput
from tests.support.endpoint import call
from tests.support.harness import PODIUM
from tests.support.repository import Repository, run_flow, shell

NUMBERS = "".join(f"{number}\n" for number in range(1, 41))
STEPS = (
    shell("edit", "sed -i 's/^3$/three/; s/^30$/thirty/' numbers", check="grep -q three numbers"),
    shell("add", "echo new > new.txt", needs=["edit"]),
)


@pytest.fixture
def repo(place):
    return Repository(place).init({"numbers": NUMBERS, ".gitignore": "flow.json\npodium.toml\n"})


async def review_of(team):
    return await Review.read(team.session, team.run.id)


def counts(diff):
    return {file.path: file.counts for file in diff.files}


def leftovers(repo):
    folders = list((repo.place.home / "worktrees").glob("*/"))
    return repo.worktrees() + repo.git("for-each-ref", "refs/podium", "refs/heads/podium").split() + folders


async def test_a_branch_is_shown_by_step_applied_in_parts_and_discarded(repo, place, open_team):
    place.configure("[worktree]\ncheck = 'test -s numbers'\n")
    team = await open_team()
    run = (await run_flow(team, *STEPS))["id"]
    review = await review_of(team)
    assert counts(await review.diff()) == {"new.txt": (1, 0), "numbers": (2, 2)}
    edit = await review.diff("edit")
    assert counts(edit) == {"numbers": (2, 2)}
    assert [(check.what, check.passed) for check in edit.checks] == [
        ("grep -q three numbers", True),
        ("test -s numbers (on the merged result)", True),
    ]
    with pytest.raises(UsageError, match="Did you mean 'edit'"):
        await review.diff("edits")
    with pytest.raises(UsageError, match="nothing to undo"):
        await (await Past.read(team.session, run)).undo()

    place.write("numbers", NUMBERS.replace("\n3\n", "\nmine\n"))
    before = repo.checkout()
    with pytest.raises(UsageError, match=r"nothing was changed:\n  numbers: the same lines"):
        await review.apply()
    for path, said in (("nubers", "Did you mean 'numbers'"), ("../x", "not in the workspace")):
        with pytest.raises(UsageError, match=said):
            await review.apply([path])
    assert repo.checkout() == before and not team.run.state.applied
    assert await review.apply([str(place.root / "new.txt")]) == ["new.txt"] and team.run.state.unapplied
    place.write("numbers", NUMBERS.replace("\n15\n", "\nmine\n"))
    assert await (await review_of(team)).apply() == ["numbers"] and not team.run.state.unapplied
    assert {"three", "mine", "thirty"} <= {*place.read("numbers").split()}

    assert await discard(team.session, run) is None and not leftovers(repo)
    await discard(team.session, run)
    with pytest.raises(UsageError, match="was discarded"):
        await team.run.submit(commands.Say(turn=ev.Turn(text="More")))
    with pytest.raises(UsageError, match="was discarded"):
        await (await review_of(team)).apply()


async def test_work_that_was_not_merged_is_named_and_shown_by_its_step(repo, open_team):
    team = await open_team()
    await run_flow(team, shell("bad", "echo b > bad.txt; exit 1"), shell("good", "echo g > good.txt"))
    review = await review_of(team)
    whole, bad = await review.diff(), await review.diff("bad")
    assert list(counts(whole)) == ["good.txt"] and "work of bad is not on the branch" in whole.notes[0]
    assert list(counts(bad)) == ["bad.txt"] and bad.notes == ["This work is not on the run's branch."]


@pytest.mark.slow
async def test_a_waiting_run_is_discarded_and_its_fork_keeps_the_work_until_deleted(repo, open_team):
    team = await open_team()
    await run_flow(team, STEPS[1] | {"needs": []}, STEPS[0] | {"needs": ["add"]}, yes=False)
    shown = await team.decide("approve")
    run = shown["id"]
    assert shown["status"] == "waiting"
    await team.run.close()
    copy = await fork(team.session, run)
    repo.git("switch", "--quiet", shown["branch"])
    with pytest.raises(UsageError, match="is checked out in"):
        await discard(team.session, run)
    assert (await team.session.journal.info(run)).status == "waiting"
    repo.git("switch", "--quiet", "main")
    assert await discard(team.session, run) == shown["head"]
    assert (await team.session.journal.info(run)).status == "cancelled"
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--quiet", "--prune=now")
    assert list(counts(await (await Review.read(team.session, copy)).diff())) == ["new.txt"]
    await delete(team.session, copy)
    assert not leftovers(repo)
    repo.git("gc", "--quiet", "--prune=now")
    with pytest.raises(UsageError, match="no longer in the repository"):
        await (await Review.read(team.session, run)).diff()


async def test_a_run_with_no_branch_or_repository_is_shown_and_a_hunk_taken_out(place, open_team):
    place.write("numbers", NUMBERS)
    team = await open_team()
    await team.flow(*STEPS, {"step": "wait", "approve": True, "needs": ["add"]}, yes=False)
    while team.run.state.requests:
        await team.decide("approve")
    place.write("numbers", place.read("numbers").replace("\n15\n", "\nmine\n"))
    review, draft = await review_of(team), Draft()
    whole = await review.diff()
    assert counts(whole) == {"new.txt": (1, 0), "numbers": (2, 2)} and whole.checks[0].passed
    assert list(counts(await review.diff("add"))) == ["new.txt"]
    for refused in (review.apply, lambda: discard(team.session, team.run.id)):
        with pytest.raises(UsageError, match="changed your files directly"):
            await refused()
    assert draft.toggle(whole, [*whole.files[0].keys, whole.files[1].hunks[0].key])
    assert await review.take_out(draft) == ["new.txt", "numbers"]
    assert place.read("numbers") == NUMBERS.replace("\n15\n", "\nmine\n").replace("30", "thirty")
    review = await review_of(team)
    assert counts(await review.diff()) == {"numbers": (1, 1)}
    told = (await review.feedback(draft)).turn.text
    assert "new.txt: the whole change (added)" in told and "+three" in told and "thirty" not in told
    await free_snapshots(team.session, team.run.id)
    with pytest.raises(UsageError, match="pruned"):
        await (await review_of(team)).diff()


async def test_a_revision_must_pass_until_again(place, model, open_team):
    def writes(text):
        return [call("files__write", path="a.txt", content=text), "Written."]

    model([*writes("good"), *writes("bad"), *writes("good again")])
    team = await open_team()
    opening = TurnInput(ev.Turn(text="Write a.txt", until="grep good a.txt"))
    team.run = await team.driver.start(opening, RunOptions(assume_yes=True))
    await team.settled()
    revision = await (await review_of(team)).feedback(Draft())
    assert (await team.send(commands.Say(turn=revision.turn)))["status"] == "completed"
    assert place.read("a.txt") == "good again"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_the_commands_give_a_patch_that_git_takes_and_hide_what_they_must(repo, place, flags):
    command = r"mv numbers moved; printf '\033[2J\351\r\n' > odd; printf '\0x' > image; ln -s odd link"
    hidden = {"step": "w", "tool": "files__write", "arguments": {"path": "closed/a", "content": "quokka"}}
    place.write(
        "flow.json", {"flow": "test", "steps": [shell("make", command), hidden | {"needs": ["make"]}]}
    )
    place.podium("run", "--flow", "flow.json", "--yes", *flags)
    place.configure('[permissions]\ndeny = ["files__read(closed/*)"]\n')
    listed = place.podium("diff", "last", "--stat").stdout
    assert "renamed   +0 -0      numbers => moved" in listed and "not shown  closed/a" in listed
    done = subprocess.run([*PODIUM, "diff", "last"], cwd=place.root, env=place.env, capture_output=True)
    assert b"quokka" not in done.stdout + done.stderr and b"Not shown: closed/a" in done.stderr

    terminal, inner = pty.openpty()
    subprocess.run([*PODIUM, "diff", "last"], cwd=place.root, env=place.env, stdout=inner, check=True)
    os.close(inner)
    with open(terminal, "rb", buffering=0) as screen:
        seen = screen.read(100_000)
    assert rb"+\x1b[2J\xe9" in seen and b"\x1b[2J" not in seen and b"Binary file" in seen

    if flags:
        assert "closed/a" in place.podium("apply", "last").stdout
        place.podium("discard", "last")
        assert not leftovers(repo)
    made = {name: (place.root / name).read_bytes() for name in ("moved", "odd", "image", "link")}
    repo.git("stash", "--include-untracked")
    subprocess.run(["git", "apply"], cwd=place.root, env=place.env, input=done.stdout, check=True)
    assert made == {name: (place.root / name).read_bytes() for name in made}
