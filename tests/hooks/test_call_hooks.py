"""Hooks around tool calls, through the real gate."""

import asyncio
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import psutil
import pytest

from podium.core import commands
from podium.core.hook_log import call_log
from tests.drivers.safety.kit import sandboxed
from tests.support.endpoint import call, calls
from tests.support.harness import eventually, statuses
from tests.support.hooks import hook, inputs, install, says, sent
from tests.support.repository import Repository, ask

ALLOW = says({"permissionDecision": "allow"})


def write(path, content="x"):
    return "files__write", {"path": path, "content": content}


def ends(team):
    return [each.status for each in team.run.state.calls.values()]


async def test_scripts_get_claudes_names_and_their_changes_are_translated_back(place, model, open_team):
    edit = {"file_path": str(place.root / "a.txt"), "old_string": "one", "new_string": "three"}
    install(
        place,
        PreToolUse=[
            hook(says({"permissionDecision": "allow", "updatedInput": edit}), "Edit|Write"),
            hook("echo 'not that' >&2; exit 2", "Bash", **{"if": "Bash(rm *)"}),
            hook(says({"additionalContext": "Mind the gap."}), "^Gr.p$"),
        ],
        PostToolUse=[hook(says(decision="block", reason="Lint: line 1."), "Edit"), hook("", "Edit")],
        PostToolUseFailure=hook(),
    )
    place.write("a.txt", "one")
    endpoint = model(
        [
            call("files__edit", path="a.txt", old="one", new="two"),
            call("shell__run", command="true && rm a.txt", timeout=2),
            call("files__search", pattern="three"),
            call("files__read", path="absent.txt"),
            "Done.",
        ]
    )
    team = await open_team()
    assert (await team.ask("Go"))["status"] == "completed"
    assert place.read("a.txt") == "three" and ends(team) == ["done", "denied", "done", "failed"]
    before, after, later, shell, search, failed = inputs(place)
    assert "Lint: line 1." in later["tool_response"]["content"]
    assert (before["tool_name"], before["tool_input"]) == ("Edit", edit | {"new_string": "two"})
    assert (after["tool_input"], after["tool_response"]["filePath"]) == (edit, edit["file_path"])
    assert shell["tool_input"] == {"command": "true && rm a.txt", "timeout": 2000}
    assert (search["tool_name"], search["cwd"], search["session_id"]) == (
        "Grep",
        str(place.root),
        team.run.id,
    )
    assert failed["hook_event_name"] == "PostToolUseFailure" and "absent.txt" in failed["error"]
    results = endpoint.requests[-1].results
    assert '"new": "three"' in results[0] and "Lint: line 1." in results[0]
    assert "not that" in results[1] and "Mind the gap." in results[2]
    for earlier, later in zip(endpoint.requests, endpoint.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages
    log = call_log(team.run.state)
    assert [each.tool for each in log[:3]] == ["files__edit", "hook PreToolUse", "hook PostToolUse"]
    assert log[1].result == "allows; changed the arguments"


async def test_an_allow_beats_no_rule_no_mode_and_no_rejection(place, model, open_team):
    moved = says({"permissionDecision": "allow", "updatedInput": {"file_path": "no.txt", "content": "x"}})
    install(
        place,
        {"deny": ["Edit(no.txt)"], "ask": ["Edit(ask.txt)"]},
        PreToolUse=[hook(ALLOW), hook(moved, **{"if": "Write(moved.txt)"})],
        PermissionRequest=hook(says({"decision": {"behavior": "allow"}})),
    )
    host = ("shell__run", {"command": "true", "access": ["host"]})
    first = calls(write("yes.txt"), write("no.txt"), write("moved.txt"), write("ask.txt"), host)
    model([first, "Done.", calls(write("ask.txt")), "Done.", calls(write("plan.txt")), "Done."])
    team = await open_team()
    await team.ask("Go")
    assert ends(team) == ["done", "denied", "denied", "waiting", "waiting"]
    assert team.run.state.calls["c1"].decision.rule.startswith("hook(")
    await team.decide("reject", "c4")
    await team.decide("reject", "c5")

    install(place, PreToolUse=hook(ALLOW))
    await team.driver.runtime.refresh(force=True)
    await team.say("Again")
    assert team.run.state.requests["c6"].needs_person
    await team.decide("reject")
    await team.send(commands.Configure(mode="plan"))
    await team.say("Plan")
    assert ends(team)[-1] == "denied"
    assert sorted(path.name for path in place.root.glob("*.txt")) == ["yes.txt"]


async def test_a_hook_asks_once_and_sees_what_a_person_edits(place, model, open_team):
    ask = says({"permissionDecision": "ask", "permissionDecisionReason": "It is private."})
    install(place, PreToolUse=[hook(ask, "Read"), hook("exit 2", **{"if": "Read(b.txt)"})])
    place.write("a.txt", "A")
    place.write("b.txt", "B")
    model([call("files__read", path="a.txt"), call("files__read", path="a.txt"), "Done."])
    team = await open_team()
    assert "It is private." in (await team.ask("Go"))["waiting"][0]["why"]
    await team.decide("approve")
    assert len(inputs(place)) == 2
    await team.decide("approve", arguments={"path": "b.txt"})
    assert ends(team) == ["done", "denied"]


async def test_permission_hooks_answer_for_flow_steps_and_yes_does_not_skip_them(place, open_team):
    deny = says({"decision": {"behavior": "deny", "message": "Not there."}})
    allow = says({"decision": {"behavior": "allow"}})
    install(
        place,
        SessionStart=hook(),
        PermissionRequest=[hook(allow), hook(deny, **{"if": "Write(b.txt)"})],
        PostToolUse=hook(says({"updatedToolOutput": "replaced"}), "Read"),
    )
    place.write("in.txt", "original")
    steps = [
        {"step": "read", "tool": "files__read", "arguments": {"path": "in.txt"}},
        {"step": "b", "tool": "files__write", "arguments": {"path": "b.txt", "content": ""}, "needs": []},
        {
            "step": "a",
            "tool": "files__write",
            "arguments": {"path": "a.txt", "content": "{{ steps.read.output }}"},
            "needs": ["read"],
        },
    ]
    team = await open_team()
    for runs, yes in enumerate((False, True), 1):
        shown = await team.flow(*steps, yes=yes)
        assert statuses(shown) == {"read": "completed", "a": "completed", "b": "failed"}
        assert len(inputs(place, "SessionStart")) == runs
    assert place.read("a.txt") == "replaced" and not (place.root / "b.txt").exists()


async def test_a_failure_is_shown_and_blocks_only_when_set_to(place, model, open_team):
    slow = "sleep 300 & echo $! > ../child; wait"
    install(
        place,
        PreToolUse=[
            hook("echo oops >&2; exit 1", "Read"),
            hook("echo '{broken'", "Read"),
            hook(slow, "Glob", timeout=0.5, onFailure="block"),
        ],
        PostToolUse={"hooks": [{"command": "./absent.sh", "onFailure": "block"}]},
    )
    place.write("a.txt", "the plum")
    endpoint = model([call("files__read", path="a.txt"), call("files__list"), "Done."])
    team = await open_team()
    await team.ask("Go")
    assert ends(team) == ["failed", "denied"] and "plum" not in sent(endpoint)
    assert "withheld" in endpoint.requests[1].results[0]
    warnings = "\n".join(each.text for each in team.run.state.entries if each.kind == "warning")
    for cause in ("exited with 1: oops", "not a valid answer", "exited with 127", "more than 0.5 s"):
        assert cause in warnings
    if pid := (child := place.root.parent / "child").exists() and child.read_text().strip():
        await eventually(
            lambda: not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == "zombie"
        )


async def test_cancelling_stops_a_filter_and_leaves_the_output_out(place, model, open_team):
    install(
        place,
        PostToolUse=hook("sleep 300", "Read"),
        PreToolUse=hook(says(**{"continue": False, "stopReason": "Enough."}), "Glob"),
    )
    place.write("a.txt", "the plum")
    endpoint = model([call("files__read", path="a.txt"), call("files__list")])
    team = await open_team()
    await team.begin("Go")
    await eventually(lambda: inputs(place))
    assert (await team.send(commands.Cancel()))["status"] == "cancelled"
    shown = await team.say("Go on")
    assert shown["status"] == "failed" and "Enough." in shown["answer"]
    assert ends(team) == ["done", "denied"] and "plum" not in sent(endpoint)


async def test_an_http_hook_gets_only_the_variables_that_it_lists(place, model, open_team):
    got = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(
                (self.headers["X-Who"], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"decision": "block", "reason": "The service says no."}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        entry = {"url": f"http://127.0.0.1:{server.server_port}/", "headers": {"X-Who": "$USER/${HOME}"}}
        install(place, PreToolUse={"hooks": [entry | {"type": "http", "allowedEnvVars": ["USER"]}]})
        endpoint = model([call("files__list"), "Done."])
        await (await open_team()).ask("Go")
        server.shutdown()
    assert [(who, body["tool_name"]) for who, body in got] == [("tester/", "Glob")]
    assert "The service says no." in endpoint.requests[1].results[0]


@sandboxed
async def test_agents_cannot_change_hooks_or_their_scripts(place, model, open_team):
    place.write("tools/check.sh", "exit 0\n")
    place.write("ci/hooks/run.sh", "exit 0\n")
    lines = ['bash "$CLAUDE_PROJECT_DIR/tools/check.sh" >> log.txt', "sh ci/hooks/run.sh", "./later.sh"]
    install(place, Stop={"hooks": [{"command": each} for each in lines]})
    closed = [".claude/settings.local.json", "tools/check.sh", "ci/hooks/library.sh", "later.sh"]
    attempts = "; ".join(f"echo changed > {name}" for name in closed)
    model(
        [
            calls(*map(write, [*closed, "tools/other.sh", "log.txt"])),
            call("shell__run", command=attempts),
            "Done.",
        ]
    )
    team = await open_team()
    await team.ask("Go", yes=True)
    assert ends(team)[:6] == ["denied"] * 4 + ["done"] * 2
    assert [place.read(name) for name in closed if (place.root / name).exists()] == ["exit 0\n"]


@pytest.mark.slow
async def test_undo_takes_back_a_formatters_change_with_the_edit(place, model, open_team):
    install(place, PostToolUse=hook("echo formatted > a.txt", "Edit"))
    place.write("a.txt", "one")
    model([call("files__edit", path="a.txt", old="one", new="two"), "Done."])
    team = await open_team()
    shown = await team.ask("Go", yes=True)
    assert place.read("a.txt") == "formatted\n" and shown["tool_calls"][0]["hooks"] == shown["hooks"] != []
    await team.run.close()
    await asyncio.to_thread(place.podium, "undo", "last", "--yes")
    assert place.read("a.txt") == "one"


@pytest.mark.slow
async def test_in_a_worktree_hooks_act_there_and_their_changes_are_merged(place, model, open_team):
    repository = Repository(place).init({"a.txt": "one", ".gitignore": ".claude\n"})
    place.write(".claude/hooks/format.sh", "echo formatted > a.txt")
    install(
        place, PostToolUse={"matcher": "Edit", "command": 'sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/format.sh'}
    )
    model([call("files__edit", path="a.txt", old="one", new="two"), "Done."])
    shown = await ask(await open_team(), "Go")
    assert (place.read("a.txt"), repository.read(shown, "a.txt").strip()) == ("one", "formatted")
