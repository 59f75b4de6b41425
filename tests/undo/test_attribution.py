"""Whose a change was, when other runs and the user work in the same folder."""

import pytest

from podium.core.errors import UsageError


def test_a_file_that_another_run_wrote_during_a_command_stays(bench):
    with bench.calling("make"):
        bench.sh("echo a > mine")
        with bench.calling(only=["new/theirs"], run="b"):
            bench.sh("mkdir new; echo b > new/theirs")
    assert list(bench.snapshots.changed(bench.spans[0])) == ["mine"]
    plan = bench.undo()
    assert [change.path for change in plan.changes] == ["mine"] and not plan.left
    assert bench.text("new/theirs") == "b"


def test_a_write_that_has_not_ended_when_the_command_does_is_not_the_commands(bench):
    with bench.calling("make"):
        before = bench.snapshots.begin("b", ["theirs"])
        bench.sh("echo b > theirs")
    assert not bench.plan().changes
    bench.snapshots.end("b", before, ["theirs"])
    assert not bench.plan().changes


def test_a_file_that_both_wrote_is_left_unless_it_is_named(bench):
    bench.sh("echo 0 > f")
    with bench.calling("echo a >> f"):
        bench.sh("echo a >> f")
        with bench.calling(only=["f"], run="b"):
            bench.sh("echo b >> f")
    assert bench.undo().left == ["f: another run or step also wrote it while a command ran"]
    assert bench.undo(only=(".",)).left and bench.text("f") == "0\na\nb"
    bench.undo(only=("f",))
    assert bench.text("f") == "0"


def test_of_two_commands_at_once_a_change_goes_to_the_one_that_names_the_file(bench):
    with bench.calling("sleep 1; echo a > a.txt; ./more"):
        bench.sh("echo a > early")
        with bench.calling("echo b > b.txt", run="b"):
            bench.sh("echo a > a.txt; echo b > b.txt; echo who > unnamed")
    theirs = bench.snapshots.plan(bench.others)
    assert [change.path for change in theirs.changes] == ["b.txt"]
    plan = bench.undo()
    assert [change.path for change in plan.changes] == ["a.txt", "early"]
    assert [line.split(":")[0] for line in plan.left] == ["b.txt", "unnamed"]
    assert sorted(bench.state()) == ["b.txt", "unnamed"]


def test_only_a_commands_changes_are_marked_as_perhaps_the_users(bench):
    bench.call("echo 1 > written", ["written"])
    with bench.calling("make"):
        bench.sh("echo 1 > saved; mkdir d; echo 1 > d/built")
    assert {change.path: change.doubt for change in bench.plan().changes} == {
        "written": "",
        "saved": "it changed while a command ran, so the change may be yours",
        "d/built": "it changed while a command ran, so the change may be yours",
    }
    bench.undo(only=("d",))
    assert sorted(bench.state()) == ["saved", "written"]
    bench.undo(keep=("saved",))
    assert sorted(bench.state()) == ["saved"]
    with pytest.raises(UsageError, match=r"did not change 'savd'\. Did you mean 'saved'"):
        bench.plan(keep=("savd",))


def test_a_conflict_can_be_kept_and_the_rest_undone(bench):
    bench.call("echo run > a; echo run > b")
    bench.sh("echo mine > a")
    assert bench.plan().conflicts
    bench.undo(keep=("a",))
    assert sorted(bench.state()) == ["a"]
