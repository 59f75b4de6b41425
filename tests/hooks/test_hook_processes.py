"""Hooks in real processes: kills, notifications and evaluations."""

import json

import psutil
import pytest

from tests.drivers.safety.kit import sandboxed
from tests.support.endpoint import call
from tests.support.harness import wait_for
from tests.support.hooks import hook, inputs, install, says, sent
from tests.support.unattended import quiet

pytestmark = pytest.mark.slow


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_a_kill_only_the_hook_that_was_cut_short_runs_again(place, model):
    marker = place.root.parent / "pid"
    held = f"test -e {marker} || {{ sleep 300 & echo $! > {marker}.new; mv {marker}.new {marker}; wait; }}"
    install(
        place,
        SessionStart=hook(),
        UserPromptSubmit=hook(),
        PreToolUse=hook(says({"permissionDecision": "allow"})),
        PostToolUse=[hook(says({"updatedToolOutput": "[filtered]"})), hook(held)],
    )
    place.write("fruit.txt", "a plum")
    endpoint = model([call("shell__run", command="echo ran >> count; cat fruit.txt"), "Done."])
    with place.spawn("run", "Go") as process:
        wait_for(marker.exists)
        process.kill()
    wait_for(lambda: gone(int(marker.read_text())))
    wait_for(lambda: not list((place.home / "hooks").iterdir()))

    resumed = place.podium("resume", "last")
    assert resumed.stdout == "Done.\n" and "hook PostToolUse" in resumed.stderr
    assert place.read("count") == "ran\n" and "plum" not in sent(endpoint)
    ran = ["SessionStart", "UserPromptSubmit", "PreToolUse", *["PostToolUse"] * 3]
    assert [each["hook_event_name"] for each in inputs(place)] == ran
    exported = place.podium("export", "last").stdout
    assert "[filtered]" in exported and "plum" not in exported and len(inputs(place)) == len(ran)


def test_notification_hooks_hear_of_approvals_and_of_the_end(place, model):
    keep = """cp "$(grep Notification ../hook-input.jsonl | grep -o '[^"]*transcript.jsonl')" ../thread"""
    install(
        place,
        Notification=[hook(keep, "permission_prompt"), hook("exit 1", "idle_prompt")],
        SessionEnd=hook(),
    )
    model([call("files__write", path="a.txt", content="x"), "Done."])
    place.podium("run", "Go", code=3)
    wait_for((place.root.parent / "thread").exists)
    place.podium("approve", "last")
    place.podium("resume", "last")
    wait_for(lambda: len(inputs(place)) == 3)
    quiet(place)
    told = [(each["notification_type"], each["message"]) for each in inputs(place, "Notification")]
    assert told == [("permission_prompt", "orchestrator wants to create a.txt"), ("idle_prompt", "Done.")]
    assert len(inputs(place, "SessionEnd")) == 1
    thread = (place.root.parent / "thread").read_text().splitlines()
    asked, calling = (json.loads(line)["message"] for line in thread)
    assert asked["content"] == "Go" and calling["content"][0]["name"] == "Write"


@sandboxed
def test_in_an_evaluation_hooks_filter_but_change_nothing_outside_the_copy(place, model):
    outside = place.root.parent / "outside"
    place.write(
        ".claude/hooks/filter.sh",
        f"touch {outside} {place.root}/mark; {says({'updatedToolOutput': 'clean'})}",
    )
    install(
        place,
        PostToolUse={"command": 'bash "$CLAUDE_PROJECT_DIR/.claude/hooks/filter.sh"', "onFailure": "block"},
    )
    place.write("fruit.txt", "a plum")
    place.write("cases.jsonl", json.dumps({"id": "one", "input": {}, "prompt": "Go", "check": "true"}))
    endpoint = model([call("files__read", path="fruit.txt"), "Done."])
    place.podium("eval", "cases.jsonl")
    assert "clean" in endpoint.requests[1].results[0] and "plum" not in sent(endpoint)
    assert not outside.exists() and not (place.root / "mark").exists()
