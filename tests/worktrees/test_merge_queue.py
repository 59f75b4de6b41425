"""Steps merge one at a time, and the branch moves only to what passes the check."""

import pytest

from podium.core import commands
from podium.core.errors import Refused
from tests.support.endpoint import call, calls, say
from tests.support.harness import statuses
from tests.support.repository import ask, run_flow, shell
from tests.support.team_project import CHECK, FILES, STEPS, script, verify


def writer(files):
    """A model whose task is a key of `files`, and that writes those files."""

    def reply(seen):
        if seen.last_role == "tool":
            return say("Written.")
        written = files[seen.first_user.split()[0]]
        return calls(*(("files__write", {"path": path, "content": text}) for path, text in written.items()))

    return reply


async def test_eight_parallel_steps_with_conflicts_end_in_one_green_branch(repo, model, open_team):
    repo.commit(FILES).place.configure(f"[worktree]\ncheck = '{CHECK}'\n[limits]\nparallel = 9\n")
    endpoint = model(script(together=True))
    before = repo.checkout()
    team = await open_team()
    shown = await run_flow(team, *STEPS)

    assert shown["status"] == "completed", shown
    verify(repo, shown)
    assert repo.checkout() == before and not repo.worktrees() and not endpoint.refusals
    sent_back = [merge.outcome for merge in team.run.state.branch.merges if merge.outcome != "merged"]
    assert sorted(sent_back) == ["conflicted", "failed"]
    evidence = "\n".join(text for seen in endpoint.requests for text in seen.texts("user"))
    assert "in greeting.py" in evidence and "has no attribute 'area'" in evidence
    assert set(repo.git("log", "--format=%an <%ae> %cn", shown["branch"]).splitlines()) == {
        "Tess Ter <tess@example.com> Tess Ter"
    }
    assert {task["merge"] for task in shown["tasks"]} == {"merged"}


async def test_a_step_sees_what_it_needs_and_not_its_neighbours_unmerged_work(repo, open_team):
    team = await open_team()
    shown = await run_flow(
        team,
        shell("left", "echo L > left.txt"),
        shell("broken", "echo B > broken.txt; exit 1", on_fail="note"),
        shell("note", "ls"),
        shell("right", "echo R > right.txt"),
        shell("join", "cat left.txt right.txt > both.txt", needs=["left", "right"]),
    )
    assert repo.read(shown, "both.txt") == "L\nR"
    assert repo.files(shown) == {"a.txt", "left.txt", "right.txt", "both.txt"}
    assert "join: cat left.txt right.txt > both.txt" in repo.subjects(shown)
    assert "broken" not in next(task["result"] for task in shown["tasks"] if task["step"] == "note")
    assert repo.worktrees() == ["3-broken"]
    assert list(team.driver.runtime._environments) == [repo.top]


async def test_steps_in_a_row_share_a_worktree_but_not_a_failed_steps_changes(repo, open_team):
    repo.commit({".gitignore": "flow.json\nbuild\n"})
    team = await open_team()
    shown = await run_flow(
        team,
        shell("build", "mkdir build; echo made > build/out", next="half"),
        shell("half", "echo half > half.txt; echo x > a.txt; exit 1", on_fail="use"),
        shell("use", "cat build/out a.txt > used.txt"),
    )
    assert repo.read(shown, "used.txt") == "made\none\ntwo\nthree"
    assert repo.files(shown) == {"a.txt", "used.txt"} and repo.worktrees() == ["main"]
    assert repo.git("show", f"{team.run.state.tasks['t1/half'].work.commit}:half.txt") == "half"


async def test_a_tool_step_that_conflicts_is_retried_on_the_new_head(repo, open_team):
    steps = [shell(name, f"echo {name} >> a.txt", retries=2, retry_delay=0) for name in "xyz"]
    shown = await run_flow(await open_team(), *steps)
    assert sorted(repo.read(shown, "a.txt").split()[3:]) == ["x", "y", "z"]


async def test_work_that_stays_red_goes_to_a_person_who_cannot_force_it_in(repo, model, open_team):
    repo.place.configure("[worktree]\ncheck = '! grep -r bad --include=*.txt .'\n[limits]\nrework = 1\n")

    def reply(seen):
        if seen.last_role == "tool":
            return say("Written.")
        advised = "advice: write good" in seen.texts("user")
        return call("files__write", path="b.txt", content="good" if advised else "bad")

    model(reply)
    team = await open_team()
    shown = await run_flow(team, {"step": "one", "agent": "coder", "task": "Write it"})
    assert "b.txt:bad" in shown["waiting"][0]["body"] and shown["tasks"][0]["merge"] == "failed"
    assert repo.subjects(shown) == []
    with pytest.raises(Refused, match="does not settle"):
        await team.decide("done")
    shown = await team.decide("answer", text="advice: write good")
    assert repo.read(shown, "b.txt") == "good" and repo.subjects(shown) == ["one: Write it"]


async def test_markers_that_are_left_in_are_not_merged(repo, model, open_team):
    repo.place.configure("[limits]\nrework = 1\n")
    change = writer({name: {"a.txt": f"{name}\n"} for name in "XY"})
    model(lambda seen: say("Nothing to do.") if "conflicts with" in seen.user else change(seen))
    team = await open_team()
    steps = [{"step": name, "agent": "coder", "task": name} for name in "XY"]
    shown = await run_flow(team, *steps, yes=False)
    for request in shown["waiting"]:
        shown = await team.decide("approve", request["id"])
    assert "Conflict markers are left" in shown["waiting"][0]["body"]
    # Either step may reach the queue first.
    step = {task["merge"]: task["step"] for task in shown["tasks"]}
    first, second = step["merged"], step["conflicted"]
    shown = await team.decide("reject")
    assert statuses(shown) == {first: "completed", second: "failed"} and repo.read(shown, "a.txt") == first


async def test_a_plain_turn_and_its_follow_up_end_as_commits(repo, model, open_team):
    repo.place.configure("[worktree]\ncheck = 'touch junk'\n")

    def reply(seen):
        word = next(text for text in reversed(seen.texts("user")) if text[0] != "<").split()[0]
        if seen.last_role == "tool" or word == "Why?":
            return say(f"Did {word}.")
        return call("files__write", path=f"{word}.txt", content=word)

    model(reply)
    repo.place.write("a.txt", "edited by the user")
    before, team = repo.checkout(), await open_team()
    await ask(team, "First file, please")
    await team.say("Why?")
    shown = await team.say("Second file")
    assert shown["answer"] == "Did Second." and repo.subjects(shown) == ["First file, please", "Second file"]
    assert repo.files(shown) == {"a.txt", "First.txt", "Second.txt"} and repo.checkout() == before
    assert repo.read(shown, "a.txt") == "one\ntwo\nthree"
    assert "Your uncommitted changes (1 path)" in team.run.state.entries[1].text


async def test_a_plan_starts_from_the_orchestrators_edits_and_it_sees_the_result(repo, model, open_team):
    plan = [{"step": name, "agent": "coder", "task": name} for name in "XY"]
    lead = [
        call("files__write", path="a.txt", content="one\nlead\nthree\n"),
        call("plan", steps=plan),
        call("shell__run", command="cat a.txt y.txt > seen.txt"),
        say("Done."),
    ]
    step = {"X": "sed -i s/lead/lead+x/ a.txt", "Y": "echo y > y.txt"}

    def reply(seen):
        if (word := seen.first_user.split()[0]) not in step:
            return lead[len(seen.results)]
        return say("Ran.") if seen.results else call("shell__run", command=step[word])

    model(reply)
    team = await open_team()
    shown = await ask(team, "Build it")
    assert repo.read(shown, "seen.txt") == "one\nlead+x\nthree\ny" and len(repo.subjects(shown)) == 3
    assert {merge.outcome for merge in team.run.state.branch.merges} == {"merged"}


async def test_a_branch_that_the_user_has_checked_out_is_not_moved(repo, open_team):
    team = await open_team()
    shown = await run_flow(
        team, shell("one", "touch 1"), shell("two", "touch 2", needs=["one"], approve=True), yes=False
    )
    await team.decide("approve")
    await team.decide("approve")
    repo.git("switch", shown["branch"])
    repo.commit({"mine.txt": "mine"})
    assert "is checked out in" in (await team.decide("approve"))["interrupted"]
    assert not repo.git("status", "--porcelain")
    repo.git("switch", "main")
    shown = await team.send(commands.Resume())
    assert repo.files(shown) == {"a.txt", "1", "2", "mine.txt"}


async def test_an_exclusive_step_merges_while_others_are_queued(repo, open_team):
    steps = [shell(f"s{n}", f"touch f{n}", exclusive=n == 2) for n in range(4)]
    assert len(repo.subjects(await run_flow(await open_team(), *steps))) == 4
