"""Which commands need `git` access, and the wider rules that an approval offers."""

import pytest

from podium.core.access import writes_git
from podium.core.policy import Policy, suggest_wide_rules
from podium.workspace.tool_aliases import translate


@pytest.mark.parametrize(
    "command",
    [
        "git add -A && git commit -m 'x'",
        "git commit -m \"$(cat <<'EOF'\nFix it\n\nBecause.\nEOF\n)\"",
        "git commit -F - <<EOF\nFix it\nEOF",
        "cd sub; git -c user.name=A -C . checkout -b fix",
        "git stash",
        "git branch fix",
        "git tag -a v1 -m One",
        "env A=1 /usr/bin/git apply --index fix.patch",
    ],
)
def test_commands_that_write_to_git(command):
    assert writes_git(command)


@pytest.mark.parametrize(
    "command",
    [
        "git",
        "git -C",
        "git status",
        "git log --grep commit",
        "git stash list",
        "git branch -a",
        "git tag -l 'v*'",
        "git apply fix.patch",
        "echo git commit",
    ],
)
def test_commands_that_do_not(command):
    assert not writes_git(command)


@pytest.mark.parametrize(
    ("command", "patterns"),
    [
        ("pytest -q tests/a.py | tail -5", ["pytest *", "tail *"]),
        ("python3 -m pytest -x", ["python3 -m pytest *"]),
        ("uv run python manage.py test", ["uv run python manage.py *"]),
        ("npm run build", ["npm run build *"]),
        ("git push origin main", ["git push *"]),
        ("python -c 'print(1)'", ["python -c 'print(1)'"]),
        ("uv run --with x y", ["uv run --with x y"]),
        ("python", ["python"]),
        ("rm -rf build", ["rm -rf build"]),
        ("sudo make install", ["sudo make install"]),
        ("ls > out", []),
    ],
)
def test_the_wider_rule_names_the_program_and_allows_the_call(command, patterns):
    rules = suggest_wide_rules("shell__run", command)
    assert rules == tuple(f"shell__run({pattern})" for pattern in patterns)
    assert (Policy(allow=rules).judge("shell__run", command, default="ask").action == "allow") == bool(rules)


def test_access_rules_as_users_write_them():
    assert translate(" Access( Git, NETWORK )") == ["access(git)", "access(network)"]
    assert translate("access(internet)") is None
