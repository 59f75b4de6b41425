import itertools

import pytest

from podium.core.errors import UsageError
from tests.support.endpoint import call, say
from tests.support.harness import statuses
from tests.support.repository import ask, run_flow

ANSWERS = ["bad\n", "good\nlong\nlonger\n", "good\n"]
STEP = {"step": "fix", "agent": "coder", "task": "FIX it", "best_of": 3, "check": "grep good b.txt"}


def attempts(other=None):
    order = itertools.count()

    def reply(seen):
        if not seen.first_user.startswith("FIX"):
            return other(seen)
        if seen.last_role == "tool":
            return say("Written.")
        text = "good\nreworked\n" if seen.results else ANSWERS[next(order)]
        return call("files__write", path="b.txt", content=text)

    return reply


def longest(seen):
    return seen.first_user.partition("+longer")[0].rpartition('attempt="')[2][0]


async def test_the_check_filters_and_the_smallest_diff_is_merged(repo, model, open_team):
    model(attempts())
    after = {"step": "after", "tool": "files__read", "arguments": {"path": "b.txt"}, "needs": ["fix"]}
    shown = await run_flow(await open_team(), STEP, after)
    assert (
        repo.read(shown, "b.txt") == "good" and len(repo.subjects(shown)) == 1 and "good" in shown["answer"]
    )
    ends = [status for step, status in statuses(shown).items() if step.endswith("]")]
    assert sorted(ends) == ["completed", "failed", "skipped"] and repo.worktrees() == ["main"]


async def test_a_reviewer_picks_in_a_plan(repo, model, open_team):
    def other(seen):
        if seen.first_user.startswith("Several"):
            assert "+bad" not in seen.first_user
            return call("verdict", accept=True, feedback=f"Attempt {longest(seen)}: it is thorough.")
        return call("plan", steps=[STEP | {"review": "reviewer"}])

    endpoint = model(attempts(other))
    shown = await ask(await open_team(), "Mend it")
    assert repo.read(shown, "b.txt") == "good\nlong\nlonger" and shown["answer"] == "Written."
    assert len(endpoint.requests) == 1 + 3 * 2 + 1


async def test_a_winner_that_is_not_accepted_is_reworked(repo, model, open_team):
    verdicts = iter([False, False, True])
    model(attempts(lambda seen: call("verdict", accept=next(verdicts), feedback="All need work.")))
    shown = await run_flow(await open_team(), STEP | {"review": "reviewer"})
    assert repo.read(shown, "b.txt") == "good\nreworked"


async def test_the_branchs_check_filters_too_and_nothing_is_merged_if_none_passes(repo, model, open_team):
    repo.place.configure("[worktree]\ncheck = 'test ! -e b.txt'\n")
    model(attempts())
    shown = await run_flow(await open_team(), STEP)
    assert shown["status"] == "failed" and "None of the 3 attempts passed" in shown["answer"]
    assert repo.subjects(shown) == []


async def test_it_is_refused_without_worktrees_before_anything_runs(repo, model, open_team):
    endpoint = model(attempts())
    with pytest.raises(UsageError, match="--worktree"):
        await (await open_team()).flow(STEP)
    assert not endpoint.requests
