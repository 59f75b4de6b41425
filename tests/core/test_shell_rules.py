import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core import shell_parse
from podium.core.policy import Policy, suggest_rules

quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def shell(*patterns):
    return [f"shell__run({pattern})" for pattern in patterns]


ALLOW = shell("ls*", "git log*", "git diff*", "head*", "echo *", "find*", "npm run test*", "pwd", "./bin/*")
READING = Policy(allow=ALLOW)
GUARDED = Policy(allow=["shell__run"], deny=shell("rm *", "git push*"))


def judge(policy, command):
    return policy.judge("shell__run", command, default="ask")


ALLOWED = [
    "ls",
    "  ls   -la  ",
    "git log 2>&1 | head",
    "git log HEAD~2 >/dev/null 2>&1",
    "ls &>/dev/null || echo none >&2",
    "ls; pwd\nls &",
    "(ls && pwd) | head -3",
    "{ ls; pwd; }",
    'echo "at $(pwd)" `pwd` $HOME ${HOME}',
    "head <(ls)",
    "echo",
    "echo 'a; touch x' \"b && c\" '$(touch x)'",
    'echo "two\nlines" 日本語',
    "ls *.py ~ {a,b} # && touch x",
    "'ls' \\\n  -l",
    "npm run test:unit",
    "find . -name '*.py'",
    "./bin/check --all",
]


@pytest.mark.parametrize("command", ALLOWED)
def test_runs_unasked_when_every_part_is_allowed(command):
    assert judge(READING, command).action == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("ls && touch x", "ls; touch x", "ls | touch x", "ls & touch x", "ls\ntouch x", "(touch x)"),
        *("ls $(touch x)", "ls `touch x`", 'ls "$(touch x)"', "ls <(touch x)", "ls >(touch x)"),
        *("lsof", "ls.sh", "ls/../x", "./ls", "/tmp/ls", "git difftool", 'git diff""tool', "git diff{tool,}"),
        *("pwd -P", "ls > x", "ls >> x", "head < x", "ls >&x", "ls >/dev/null.x", "pwd >/dev/null -P"),
        *("PATH=. ls", "PATH=.; ls", "export PATH=.; ls", "$X", "l$X", "l?", "eval ls", "ls() { pwd; }"),
        *("ls 'open", "ls &&", "", "# ls", "ls\0", "ls\rpwd", "ls \ud800", "head <<E\n`touch x`\nE"),
        *("echo a\n\\touch x", "ls\n\\\ntouch x", "ls\\\nof", "ls ${x:-`touch x`}", "ls ${x@P}", "ls $((x))"),
        *("ls `ls \\`touch x\\``", "ls `ls '`; touch x; `'`", "((x)); ls", "for PATH in .; do ls; done"),
        *("find . -delete", "find . -exec touch x \\;", "env ls", "bash -c ls", "ls; {}", "{ls; }", "!ls"),
        *("git log --output=x", "git diff --output x"),
    ],
)
def test_asks_about_anything_else(command):
    verdict = judge(READING, command)
    assert (verdict.action, verdict.rule) == ("ask", "default")


def test_the_verdict_names_the_rules_or_the_part_that_lacks_one():
    assert judge(READING, "git log | head | head").rule == "shell__run(git log*), shell__run(head*)"
    assert judge(READING, "ls && touch x").why == "No rule allows `touch x`."
    assert "redirects" in judge(READING, "ls > x").why


@pytest.mark.parametrize(
    "command",
    [
        *("rm", "rm -rf x", "ls && rm x", "r\\m x", '"rm" x', "r''m x", "$'rm' x", "/bin/rm x", "r\\\nm x"),
        *("A=1 rm x", ">f rm x", "env A=1 rm x", "env -S 'rm x'", "sudo -u bob rm x", "ls | xargs -n 1 rm"),
        *("timeout 5 nice -n 3 rm x", "command rm x", "time rm x", "flock f rm x", "uv run rm x", "! rm x"),
        *("bash -c 'ls; rm x'", 'sh -ec "rm $X"', "sudo bash -c \"sh -c 'rm x'\"", "eval 'rm x'"),
        *("find . -exec rm {} +", "find . -exec ls {} \\; -execdir sh -c 'rm x' \\;", "trap 'rm x' EXIT"),
        *("echo $(rm x)", "echo `rm x`", "X=$(rm x)", "ls >$(rm x)", "ls ${x:-`rm x`}", "f() { rm x; }"),
        *("for f in *; do rm $f; done", "if true; then rm x; fi", "rm x; 'open", "echo a\n\\rm x"),
        *("cat <<E\n`rm x`\nE", "cat <<E\n$(rm x)\nE", "sh <<'E'\nrm x\nE", "echo 'rm x' | sh"),
        *("git push", "git  'push' -f", "git -C repo --no-pager push", "git >/dev/null push"),
    ],
)
def test_a_deny_rule_hits_any_part_however_it_is_spelled(command):
    assert judge(GUARDED, command).action == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("echo rm x", "grep 'rm -rf' f", "git rm x", "rmdir x", "command -v rm", "sudo grep rm f"),
        *("git commit -m push", "A=1 make > log", "for f in *; do wc $f; done", "bash -c 'ls -l'"),
        *("cat > notes <<'E'\nrm x\n`rm x`\nE", "[ -f x ] && ls", "find . -exec wc {} +"),
    ],
)
def test_a_deny_rule_leaves_other_commands_alone(command):
    assert judge(GUARDED, command).action == "allow"


@pytest.mark.parametrize("command", ["$X -rf x", "sudo $X", "cat f | sh", "eval $X", "/bin/r? x", "ls 'open"])
def test_a_bare_rule_allows_everything_unless_a_deny_rule_cannot_be_checked(command):
    assert judge(Policy(allow=["shell__run"]), command).action == "allow"
    verdict = judge(GUARDED, command)
    assert verdict.action == "ask"
    assert "cannot be checked" in verdict.why


def test_an_ask_rule_hits_one_part_of_an_allowed_command():
    policy = Policy(allow=shell("git *"), ask=shell("git push"))
    assert judge(policy, "git add . && git push origin").rule == "shell__run(git push)"
    assert judge(policy, "git add .").action == "allow"


def test_every_part_must_be_idempotent():
    policy = Policy(idempotent=shell("make*", "ls*"))
    assert policy.is_idempotent("shell__run", "make && ls")
    assert not policy.is_idempotent("shell__run", "make && ./deploy")
    assert not policy.is_idempotent("shell__run", "ls >> log")


@pytest.mark.parametrize(
    ("command", "patterns"),
    [
        ("git log -5 2>&1 | head -3", ["git log*", "head -3"]),
        ("git push origin main", ["git push origin main"]),
        ("python -c 'print(1)'", ["python -c 'print(1)'"]),
        ("rm *.tmp", ["rm [*].tmp"]),
        ("sudo git log", ["sudo git log"]),
        ("ls > x", []),
        ("eval ls", []),
    ],
)
def test_suggestions_are_narrow(command, patterns):
    assert list(suggest_rules("shell__run", command)) == shell(*patterns)


def test_a_saved_glob_is_not_a_wildcard():
    policy = Policy(allow=suggest_rules("shell__run", "rm *.tmp"))
    assert judge(policy, "rm *.tmp").action == "allow"
    assert judge(policy, "rm -rf src a.tmp").action == "ask"


@pytest.mark.parametrize(
    "command",
    ["ls " + "$(ls " * 3000 + ")" * 3000, "sudo " * 5000 + "ls", "ls " + "x" * 300_000, "eval " * 5000],
    ids=["nested", "wrapped", "long", "evaluated"],
)
def test_oversized_commands_ask(command):
    assert judge(READING, command).action == judge(GUARDED, command).action == "ask"


def test_the_parser_loads_only_for_a_shell_command():
    code = (
        "import sys; from podium.core.policy import Policy;"
        "Policy(allow=['shell__run(ls*)']).judge('files__read', 'a', default='allow');"
        "sys.exit('tree_sitter' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


TOKENS = [*" \n\t;&|()<>{}[]$`'\"\\#=*!~-", "&&", "$(", "${", "<<", "\\\n", "2>&1", " ", " ", "ls ", "echo "]
noise = st.lists(st.sampled_from([*TOKENS, "rm ", "x", "sudo ", "sh -c ", "find ", "-exec "]), max_size=12)
commands = st.one_of(noise.map("".join), st.sampled_from(ALLOWED), st.text(max_size=20))
RANK = {"allow": 0, "ask": 1, "deny": 2}


@quick
@given(
    commands, st.sampled_from([ALLOW, ["shell__run"], []]), st.sampled_from(["rm*", "ls", "*x*", "e?ho *"])
)
def test_adding_a_deny_rule_never_allows_more(command, allow, pattern):
    before, after = judge(Policy(allow), command), judge(Policy(allow, deny=shell(pattern)), command)
    assert RANK[after.action] >= RANK[before.action]
    assert "\n" not in after.why


@quick
@given(st.sampled_from(ALLOWED), st.sampled_from(["\n", "\n\n", " ;", "&&", "||", "|", " & "]), st.booleans())
def test_an_allowed_command_does_not_carry_another(allowed, joint, first):
    if "#" in allowed and not first:
        joint = "\n"
    command = f"touch x{joint}{allowed}" if first else f"{allowed}{joint}touch x"
    assert judge(READING, command).action == "ask"


@quick
@given(commands)
def test_suggested_rules_allow_the_call(command):
    suggested = suggest_rules("shell__run", command)
    script = shell_parse.parse(command)
    assert bool(suggested) == bool(script.parts and not script.doubt)
    assert judge(Policy(allow=suggested), command).action == ("allow" if suggested else "ask")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@settings(quick, max_examples=5000)
@given(st.lists(st.sampled_from([*TOKENS, "other", "other "]), max_size=9))
def test_bash_itself_runs_no_other_program_in_an_allowed_command(tmp_path_factory, tokens):
    command = "echo " + "".join(tokens)
    if judge(Policy(allow=shell("echo *")), command).action != "allow":
        return
    folder = tmp_path_factory.mktemp("bash")
    # With an empty PATH every program but a builtin lands in the handler.
    prelude = 'PATH=/nonexistent; command_not_found_handle() { : > "$MARK"; }\n'
    environment = {"PATH": os.environ["PATH"], "MARK": str(folder / "ran"), "HOME": str(folder)}
    subprocess.run(
        ["bash", "-c", prelude + command], cwd=folder, env=environment, capture_output=True, input=b""
    )
    assert not list(folder.iterdir())
