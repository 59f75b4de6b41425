"""Loading hooks: where they come from, trust, and naming what cannot be honoured."""

import json
import random
from pathlib import Path

import pytest

from podium.hooks import verdict
from podium.hooks.process import Failed, Reply
from podium.workspace.hooks.scripts import find_scripts, programs
from podium.workspace.hooks.specs import MATCHED, Hook
from podium.workspace.workspace import Workspace


def load(place):
    return Workspace.load(place.root, place.env)


def one(command, event="Stop"):
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def own(place, settings):
    path = Path(place.env["HOME"], ".claude/settings.json")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(settings))


def test_every_source_is_read_in_order_and_each_hook_waits_for_trust(place):
    own(place, one("echo own"))
    place.write(
        ".claude/settings.json", "\ufeff" + json.dumps(one("echo shared"), indent=1).replace("\n", "\r\n")
    )
    place.write(".claude/settings.local.json", one("echo own"))
    place.write("podium.toml", '[[hooks.stop]]\ncommand = "echo toml"\n')
    workspace = load(place)
    assert workspace.hooks == () and not workspace.problems
    assert "run outside the sandbox, on Stop: echo toml (podium.toml)" in workspace.withheld
    place.trust()
    assert [hook.command for hook in load(place).hooks] == ["echo own", "echo toml", "echo shared"]

    place.write(".claude/settings.json", one("echo changed"))
    assert [hook.command for hook in load(place).hooks] == ["echo own", "echo toml"]
    place.write(".claude/settings.local.json", {"disableAllHooks": True})
    assert [hook.command for hook in load(place).hooks] == ["echo own"]
    place.trust()
    assert load(place).hooks == ()


@pytest.mark.slow
def test_a_plugins_hooks_wait_for_trust_and_get_its_variables(place):
    place.write("kit/.claude-plugin/plugin.json", {"name": "kit"})
    place.write("kit/hooks/hooks.json", one('bash "${CLAUDE_PLUGIN_ROOT}/hooks/stop.sh"'))
    place.podium("plugin", "add", "kit")
    assert load(place).hooks == ()
    place.trust()
    (hook,) = load(place).hooks
    assert hook.name == "kit:stop.sh" and hook.scripts == (
        Path(hook.variables["CLAUDE_PLUGIN_ROOT"], "hooks/stop.sh"),
    )


@pytest.mark.parametrize(
    ("event", "group", "runs", "words"),
    [
        ("FileChanged", {"command": "x"}, False, "no such event"),
        ("PreTooluze", {"command": "x"}, False, "Did you mean 'PreToolUse'"),
        ("Stop", {"type": "prompt", "prompt": "x"}, False, "this one is 'prompt'"),
        ("Stop", "x", False, "Write the event's hooks as"),
        ("Stop", {"command": "x", "timeout": "5"}, False, "number of seconds"),
        ("Stop", {"command": "x", "if": "Bash"}, False, "only for the events of a tool call"),
        ("Stop", {"command": "x", "shell": "powershell"}, False, "with bash"),
        ("PreToolUse", {"command": "x", "matcher": "(Bash"}, False, "not a regular expression"),
        ("PreToolUse", {"command": "x", "matcher": "Bash(git:*)"}, True, "names only"),
        ("PreToolUse", {"command": "x", "matcher": "Edit|Wirte"}, True, "Did you mean 'Write'"),
        ("PreToolUse", {"command": "x", "matcher": "Bash."}, True, "Did you mean 'Bash'"),
        ("Stop", {"command": "x", "timout": 5}, True, "Did you mean 'timeout'"),
        ("Stop", {"command": "x", "async": True}, True, "foreground"),
        ("SessionStart", {"command": "x", "matcher": "resume"}, True, "never runs"),
        ("SessionEnd", {"command": "x", "onFailure": "block"}, True, "cannot block"),
        ("PostToolUse", {"command": "x", "matcher": "Task"}, True, "SubagentStop"),
        ("Stop", {"command": "node_modules/.bin/tsc"}, True, "agents can write node_modules"),
        ("Stop", {"command": "python3 scripts/stop.py"}, True, "Move it to .claude/hooks/"),
    ],
)
def test_what_cannot_be_honoured_is_named(place, event, group, runs, words):
    place.write(".claude/settings.json", {"hooks": {event: [group]}})
    workspace = load(place)
    (problem,) = workspace.problems
    assert words in problem.message and problem.line > 1
    assert bool(workspace.withheld) == runs != problem.message.startswith("Skipped")


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ('"$CLAUDE_PROJECT_DIR"/a/b.sh --flag src/x.py', ["a/b.sh"]),
        ("cd x && FOO=1 uv run --script tools/t.py | tee -a logs/out.txt", ["tools/t.py"]),
        ("ruff check src/app.py 2>/dev/null; python -m mypy src/app.py", []),
        ("if true; then node ${CLAUDE_PROJECT_DIR:-.}/h.mjs; fi", ["h.mjs"]),
        ("bash -c './one.sh > out/two.sh'", ["one.sh"]),
        ('"$(git rev-parse --show-toplevel)/bin/guard"', ["bin/guard"]),
    ],
)
def test_scripts_are_told_from_the_files_that_they_work_on(command, found):
    root, words = Path("/work"), programs(command, None)
    assert find_scripts(words, {"CLAUDE_PROJECT_DIR": "/work"}, root, None) == [root / each for each in found]


def test_any_answer_is_read_or_called_a_failure_and_exit_2_always_blocks():
    rng = random.Random(21)
    names = ["decision", "reason", "continue", "behavior", "hookSpecificOutput", "permissionDecision"]
    names += ["updatedInput", "additionalContext", "systemMessage", "interrupt", "message", "hookEventName"]

    def value(depth):
        if depth and rng.random() < 0.4:
            return {rng.choice(names): value(depth - 1) for _ in range(3)}
        return rng.choice(["allow", "block", "deny", "", None, False, True, 3, ["x"]])

    for _ in range(3000):
        hook, code = Hook(rng.choice([*MATCHED]), "", "", ""), rng.choice([0, 1, 2])
        reply = Reply(code, json.dumps({rng.choice(names): value(2) for _ in range(2)}))
        try:
            found = verdict.read(hook, reply)
        except Failed:
            assert (code, hook.point) != (2, "PreToolUse")
        else:
            assert isinstance(found.reason, str) and (found.decision != "block" or found.reason)
            assert (code, hook.point) != (2, "PreToolUse") or found.decision == "block"
