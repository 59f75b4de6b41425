"""Patches and three-way merges, against real git."""

import os
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.errors import UsageError
from podium.review import patch
from podium.review.versions import Edit, Version, combine
from podium.worktrees.git import Git

EVERYTHING = r"""
sed -i 's/^3$/three/' long; printf end >> long; mkdir moved; git mv other moved/other; echo 141 >> moved/other
rm -r d; echo flat > d; rm tool; mkdir tool; echo in > tool/in; chmod +x tool/in; printf '\0two' > image
rm link; echo 'diff --git a b' > link; ln -s ../out new-link; : > empty; printf 'a\r\n\351\r\n' > latin
echo odd > 'new
"line" \ 日本'; echo raw > "$(printf 'caf\351')"
"""
GIT = Git(os.getcwd(), {"PATH": os.environ["PATH"]})


@pytest.mark.parametrize("prefix", ["", "app/web/"])
def test_git_takes_the_patch_and_apply_gives_the_same_files(new_repository, prefix):
    repository = new_repository(prefix=prefix)
    repository.run(EVERYTHING)
    wanted, index = repository.state(repository.work), (repository.top / ".git/index").read_bytes()
    plan = repository.apply()
    assert repository.state() == wanted and plan.whole and "moved/other" in plan.paths
    assert (repository.top / ".git/index").read_bytes() == index
    assert not repository.apply().paths
    repository.user("git stash -qu")
    repository.user("git apply", stdin=b"".join(file.patch for file in repository.files()))
    assert repository.state() == wanted


@pytest.mark.parametrize("keep", ["git commit -qam mine", "git add -A", "true"])
def test_the_users_edits_are_merged_with_the_runs(repository, keep):
    repository.run("sed -i 's/^3$/run/' long; chmod +x long; git mv other renamed; echo more >> tool")
    repository.user(
        f"sed -i 's/^30$/mine/; s/^130$/mine/' long other; chmod 640 long; git mv tool kit; {keep}"
    )
    staged = repository.user("git diff --cached; git rev-parse HEAD")
    repository.apply()
    assert {"run", "mine"} <= {*repository.lines("long")} and "mine" in repository.lines("renamed")
    assert repository.lines("kit") == ["tool", "more"] and not {"other", "tool"} & repository.state().keys()
    assert (repository.root / "long").stat().st_mode & 0o777 == 0o750
    assert repository.user("git diff --cached; git rev-parse HEAD") == staged


@pytest.mark.parametrize(
    ("run", "user", "path", "why"),
    [
        ("sed -i 's/^3$/run/' long", "sed -i 's/^3$/mine/' long", "long", "same lines"),
        ("rm long", "echo mine >> long", "long", "would be deleted"),
        ("echo run >> long", "rm long", "long", "deleted or moved"),
        ("echo run > new", "echo mine > new; echo new > .gitignore", "new", "already a file"),
        ("git mv long new", "echo mine > new", "new", "already a file"),
        ("printf '\\0run' > image", "printf '\\0mine' > image", "image", "binary"),
        ("ln -sf tool link", "ln -sf other link", "link", "would be replaced"),
        ("rm -r d; echo run > d", "echo mine > d/deep/mine", "d", "holds other files"),
        ("mkdir new; echo run > new/f", "ln -s d new", "new/f", "new is not a folder"),
        ("echo run > new", "mkfifo new", "new", "not a regular file"),
    ],
)
def test_a_conflict_is_named(repository, run, user, path, why):
    repository.run(f"{run}; echo fine > fine")
    repository.user(user)
    conflicts = repository.plan().conflicts
    assert list(conflicts) == [path] and why in conflicts[path]


def test_a_file_saved_during_the_merge_is_not_overwritten(repository):
    repository.run("echo run >> long; echo run >> tool")
    plan = repository.plan()
    repository.user("echo saved > tool")
    before = repository.state()
    with pytest.raises(UsageError, match=r"changed just now\. Nothing was changed"):
        plan.write()
    assert repository.state() == before


def test_parts_are_applied_in_turn_and_a_later_turn_builds_on_them(repository):
    repository.run("sed -i 's/^3$/one/; s/^30$/two/' long; echo run >> tool; echo new > new")
    first = repository.files()[0].hunks[0].key
    assert not repository.apply([first], {"long"}).whole
    assert repository.user("git status --porcelain") == " M long\n"
    assert {"3", "two"} <= {*repository.lines("long")}
    assert repository.apply().whole and "one" in repository.lines("long")
    repository.user("sed -i 's/^15$/mine/' long; git add -A; git commit -qm applied")
    repository.run("sed -i 's/^one$/uno/' long; echo tool > tool; rm new")
    assert repository.apply().whole
    assert {"uno", "mine", "two"} <= {*repository.lines("long")} and repository.lines("tool") == ["tool"]
    assert "new" not in repository.state()
    repository.user(f"git reset -q --hard {repository.base}")
    assert repository.apply().paths == ["long"] and "uno" in repository.lines("long")


@pytest.mark.parametrize(
    "setup", ["git config core.autocrlf true", "echo '* text eol=crlf' > .gitattributes"]
)
def test_files_are_written_as_git_would_check_them_out(new_repository, setup):
    rot13 = "git config filter.rot.clean 'tr a-mn-z n-za-m'; git config filter.rot.smudge 'tr a-mn-z n-za-m'"
    start = f"git config core.safecrlf false; {setup}; {rot13}; echo 'coded filter=rot' >> .gitattributes"
    repository = new_repository(f"{start}; seq 9 | sed 's/$/\\r/' > long")
    repository.run("sed -i 's/^1/run/' long; echo plain > coded")
    repository.user("sed -i 's/^9/mine/' long")
    repository.apply()
    assert (repository.root / "coded").read_bytes() == b"plain\r\n"
    assert (repository.root / "long").read_bytes().split(b"\r\n")[::8] == [b"run", b"mine"]


@pytest.mark.parametrize("call", ["fsync", "replace", "unlink"])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_apply_that_is_killed_loses_nothing_and_can_be_finished(repository, call, count):
    repository.run(EVERYTHING)
    repository.user("sed -i 's/^120$/mine/; s/^20$/mine/' long other")
    plan = repository.plan()
    if not (child := os.fork()):
        real, left = getattr(os, call), iter(range(count - 1, -1, -1))

        def dying(*arguments, **options):
            real(*arguments, **options)
            if not next(left):
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            setattr(os, call, dying)
            plan.write()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    repository.apply()
    repository.user("sed -i 's/^120$/mine/; s/^20$/mine/' long moved/other", repository.work)
    assert repository.state() == repository.state(repository.work)


LINES = st.lists(
    st.sampled_from([b"a\n", b"b\r\n", b"\n", b"@@ -1 +1 @@\n", b"\\ x\n", b"c\rd\n"]), max_size=3
)


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.lists(st.tuples(LINES, LINES, st.booleans()), min_size=1, max_size=3), st.booleans())
def test_dropping_hunks_gives_the_file_with_only_the_others(spots, open_end):
    def text(choose):
        gaps = (b"".join(b"gap %d %d\n" % (at, n) for n in range(12)) for at in range(len(spots)))
        parts = (gap + b"".join(choose(*spot)) for gap, spot in zip(gaps, spots, strict=True))
        return Version(b"".join(parts) + b"end" * open_end)

    old, new = text(lambda old, new, keep: old), text(lambda old, new, keep: new)
    for file in patch.diff(GIT, {"f": Edit(old, new)}):
        changed = [keep for before, after, keep in spots if before != after]
        dropped = [hunk.key for hunk, keep in zip(file.hunks, changed, strict=True) if not keep]
        assert file.without(dropped) == ("f", text(lambda old, new, keep: new if keep else old))


def test_an_edit_between_two_others_is_left_out_of_their_sum():
    def lines(first, middle, last):
        return Version(f"{first}\n-\n-\n{middle}\n-\n-\n{last}\n".encode())

    edits = [Edit(lines(1, 2, 3), lines("a", 2, 3)), Edit(lines("a", "mine", 3), lines("a", "mine", "c"))]
    assert combine(GIT, edits) == (Edit(lines(1, "mine", 3), lines("a", "mine", "c")), True)
    edits[1] = Edit(lines("mine", 2, 3), lines("mine", 2, "c"))
    assert combine(GIT, edits) == (Edit(lines(1, 2, 3), lines("mine", 2, "c")), False)
