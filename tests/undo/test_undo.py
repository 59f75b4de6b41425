import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.errors import UsageError
from podium.undo.snapshots import Bounds, Snapshots, Span

START = "mkdir -p src/deep empty; echo one > a; echo two > src/b; echo three > src/deep/c; ln -s a link"
EDITS = [
    "echo new > a",
    "rm -rf a",
    "chmod 755 a",
    "chmod 700 src",
    "rm -rf src",
    "rm -rf empty",
    "mkdir -p x/y/z; echo made > x/y/made",
    "rm -rf a; mkdir a; echo in > a/in",
    "rm -rf src; echo flat > src",
    "rm -f link; ln -s src link",
    "rm -rf moved; mv src moved; ln -s moved src",
    "printf '\\0\\377' > src/b",
    "echo odd > 'new\nline 日本'",
]


@pytest.mark.parametrize("command", EDITS)
def test_undo_puts_everything_back_and_twice_is_harmless(bench, command):
    bench.sh(START)
    original = bench.state()
    bench.call(command)
    plan = bench.undo()
    assert plan.changes
    assert not plan.unrecoverable
    assert bench.state() == original
    bench.snapshots.apply(plan, "run")
    assert not bench.undo().changes
    assert bench.state() == original


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.sampled_from(EDITS), min_size=2, max_size=5))
def test_a_run_can_be_rewound_to_its_middle_and_then_its_start(new_bench, commands):
    bench = new_bench()
    bench.sh(START)
    states = []
    for command in commands:
        states.append(bench.state())
        bench.call(f"({command}) 2>/dev/null || true")
    for point in (len(commands) // 2, 0):
        bench.snapshots.apply(bench.snapshots.plan(bench.spans[point:]), "run")
        assert bench.state() == states[point]


def test_the_plan_shows_a_diff_and_changes_nothing(bench):
    bench.sh("seq 5000 > long; echo gone > gone")
    bench.call("sed 's/^4000$/x/' long > t; mv t long; rm gone; mkdir d e; printf '\\033[2J' > d/new")
    state, plan = bench.state(), bench.plan()
    assert [change[:2] for change in plan.changes] == [
        ("d/new", "delete"),
        ("e/", "delete"),
        ("gone", "recreate"),
        ("long", "restore"),
    ]
    assert "@@ -3997,7 +3997,7 @@\n 3997\n 3998\n 3999\n-x\n+4000\n 4001\n" in plan.diff()
    assert "--- /dev/null\n+++ b/gone\n@@ -0,0 +1,1 @@\n+gone\n" in plan.diff()
    assert "-\\x1b[2J" in plan.diff()
    assert bench.state() == state
    assert list(bench.snapshots.changed(bench.spans[0])) == ["d/new", "gone", "long"]


def test_the_users_other_edits_stay(bench):
    bench.sh(START)
    bench.call("mkdir made; echo run > made/f")
    bench.sh("echo mine > a; echo mine > src/b")
    bench.call("echo run > a")
    bench.sh("echo mine > made/mine")
    bench.undo()
    assert [bench.text(path) for path in ("a", "src/b", "made/mine")] == ["mine"] * 3
    assert not (bench.root / "made/f").exists()


@pytest.mark.parametrize("edit", ["echo mine > a", "rm a", "chmod 700 a", "rm a; mkdir a; touch a/mine"])
def test_a_later_edit_stops_the_whole_undo_even_after_the_diff(bench, edit):
    bench.sh(START)
    bench.call("echo run > a; echo run > src/b")
    plan = bench.plan()
    bench.sh(edit)
    state = bench.state()
    assert [conflict.path for conflict in bench.plan().conflicts] == ["a"]
    with pytest.raises(UsageError, match="nothing was changed:\n  a: "):
        bench.snapshots.apply(plan, "run")
    assert bench.state() == state


@pytest.mark.parametrize("only", [None, ["a"]])
def test_an_edit_between_two_calls_is_a_conflict(bench, only):
    bench.call("echo run > a", only)
    bench.sh("echo mine >> a")
    bench.call("echo run >> a")
    assert "between two" in bench.plan().conflicts[0].why


@pytest.mark.parametrize("only", [None, ["a", "scratch"]])
def test_overlapping_calls_see_each_others_work_half_done(bench, only):
    bench.sh(START)
    original = bench.state()
    outer = bench.take()
    bench.sh("echo half >> a; touch scratch")
    bench.call("echo inner >> a; rm scratch", only)
    bench.sh("echo rest >> a")
    bench.spans.insert(0, Span(outer, bench.take()))
    bench.undo()
    assert bench.state() == original


def test_a_file_tools_target_is_covered_even_if_ignored(bench):
    bench.sh("printf '*.log\\nbuild/\\n' > .gitignore; mkdir build; echo 1 > a.log; echo 1 > build/b")
    bench.sh("ln -s a.log link")
    original = bench.state()
    bench.call("echo 2 > link", ["link"])
    bench.call("echo 2 > build/b", ["build/b"])
    bench.call("mkdir -p new/deep; echo 2 > new/deep/c", ["new/deep/c"])
    bench.call("echo three > a.log")
    assert not bench.undo().unrecoverable
    assert bench.state() == original


def test_what_was_not_stored_is_named_and_left_alone(bench):
    bench.snapshots = Snapshots(bench.paths, bounds=Bounds(file_bytes=100))
    bench.sh("mkdir -p sub .git/logs; printf '*.log\\n!keep.log\\n\\\\\\n' > sub/.gitignore; seq 99 > big")
    bench.sh("echo 1 | tee .env sub/a.log sub/keep.log top.log .git/logs/HEAD grows >/dev/null; mkfifo pipe")
    bench.call("for f in big .env sub/*.log top.log .git/logs/HEAD; do echo 2 >> $f; done; seq 99 > grows")
    bench.call("mkdir node_modules __pycache__; touch node_modules/x __pycache__/y")
    bench.call("echo 2 > ../outside", ["../outside"])
    plan = bench.undo()
    assert [change.path for change in plan.changes] == ["grows", "sub/keep.log", "top.log"]
    assert {line.split(":")[0] for line in plan.unrecoverable} == {
        *(".env", ".git", "big", "node_modules", "sub/a.log", str(bench.root.parent / "outside"))
    }
    assert bench.text(".git/logs/HEAD") == bench.text(".env") == "1\n2"


def test_changing_what_is_ignored_loses_no_file(bench):
    bench.sh("mkdir was now; touch was/a now/b was.txt now.txt; printf 'was/\\nwas.txt\\n' > .gitignore")
    original = bench.state()
    bench.call("printf 'now/\\nnow.txt\\n' > .gitignore")
    assert [change.path for change in bench.undo().changes] == [".gitignore"]
    assert bench.state() == original


def test_a_link_out_of_the_workspace_is_never_followed(bench):
    bench.sh(START + "; mkdir ../outside; echo theirs > ../outside/f")
    bench.call("rm a src/b; ln -s ../outside/f a")
    bench.sh("mv src kept; ln -s ../outside src")
    with pytest.raises(UsageError, match="src is no longer a folder"):
        bench.undo()
    bench.sh("rm src; mv kept src")
    bench.undo()
    assert (bench.text("a"), bench.text("../outside/f")) == ("one", "theirs")
    assert os.listdir(bench.root.parent / "outside") == ["f"]


def test_a_full_disk_changes_nothing(bench, monkeypatch):
    bench.sh(START)
    bench.call("echo run > a; echo run > src/b; touch new")
    state, room = bench.state(), [True]

    def fsync(_):
        if not room:
            raise OSError(28, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(UsageError, match=r"No space left on device\. Nothing was changed"):
        bench.undo()
    assert bench.state() == state


def test_the_only_copy_of_ignored_data_outlives_an_undo(bench):
    bench.sh("echo data/ > .gitignore; mkdir -p data/raw; echo 1 > data/raw/a; echo 2 > data/b; echo old > b")
    bench.call("mv data/b b; mv data dataset")
    kept = bench.snapshots.apply(bench.plan(), "run")
    assert bench.text("b") == "old" and not (bench.root / "dataset").exists()
    assert [(kept / name).read_text() for name in ("dataset/raw/a", "b")] == ["1\n", "2\n"]
    assert not any(path.stat().st_mode & 0o077 for path in (kept, kept / "b"))
    bench.snapshots.drop("run")
    assert not kept.exists()


def test_the_configuration_of_a_nested_workspace_is_restored(bench):
    bench.sh("mkdir -p app/.podium/flows; echo steps > app/.podium/flows/a.yaml")
    original = bench.state()
    bench.call("rm -r app")
    assert not bench.undo().unrecoverable and bench.state() == original


def test_a_new_folder_goes_with_the_caches_in_it(bench):
    bench.sh("mkdir -p old/__pycache__; touch old/__pycache__/a.pyc")
    original = bench.state()
    bench.call("mkdir -p new/__pycache__; touch new/b.py new/__pycache__/b.pyc; ln -s ../old new/.mypy_cache")
    bench.undo()
    assert bench.state() == original
