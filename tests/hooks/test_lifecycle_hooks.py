"""Hooks on prompts, at starts and stops, and around compaction."""

import json

from podium.core import commands
from podium.core import events as ev
from tests.support.endpoint import call, say
from tests.support.harness import eventually, statuses
from tests.support.hooks import hook, inputs, install, says, sent

REFUSE_PLUMS = {"hooks": [{"command": "if grep -q plum; then echo 'No plum here.' >&2; exit 2; fi"}]}


async def test_a_blocked_prompt_never_reaches_a_model_by_any_route(place, model, open_team):
    install(place, UserPromptSubmit=REFUSE_PLUMS)
    place.write("fruit.txt", "a plum")
    endpoint = model([call("ask_user", question="Which?"), "Fine.", "Fine."])
    team = await open_team()
    shown = await team.ask("Read @fruit.txt")
    assert shown["status"] == "failed" and "No plum here." in shown["answer"]
    assert (await team.say("@coder eat the plum"))["status"] == "failed" and not endpoint.requests
    await team.say("Ask me")
    await team.run.submit(commands.Steer(task=team.run.state.root.id, text="or a plum"))
    assert (await team.decide("answer", text="the plum"))["answer"] == "Fine."
    assert (await team.say("@coder hello"))["status"] == "completed"
    step = {"step": "eat", "agent": "coder", "task": "Eat {{ input.fruit }}"}
    assert statuses(await team.flow(step, given={"fruit": "plum"})) == {"eat": "failed"}
    assert len(endpoint.requests) == 3 and "plum" not in sent(endpoint) and not endpoint.refusals


async def test_a_prompt_that_was_cancelled_before_its_hook_ended_is_screened_later(place, model, open_team):
    held = {"hooks": [{"command": "if ! test -e ../once; then touch ../once; sleep 300; fi"}]}
    install(place, UserPromptSubmit=[held, REFUSE_PLUMS])
    endpoint = model(["Fine."])
    team = await open_team()
    await team.begin("a plum")
    await eventually((place.root.parent / "once").exists)
    await team.send(commands.Cancel())
    assert (await team.say("Hello"))["answer"] == "Fine."
    assert "plum" not in sent(endpoint)


async def test_start_hooks_give_every_agent_context_once_and_again_after_a_summary(place, model, open_team):
    install(
        place,
        SessionStart=[hook("echo On branch seven.", "startup"), hook("echo After the summary.", "compact")],
        UserPromptSubmit=hook(says({"additionalContext": "It is Tuesday.", "sessionTitle": "x"})),
        SubagentStart=hook(says({"additionalContext": "Write tests."}), "coder"),
        SubagentStop=hook(),
        TaskCompleted=hook(),
        PreCompact=hook("test -e ../allowed || { echo Not yet. >&2; exit 2; }", "manual"),
        PostCompact=hook(),
        SessionEnd=hook(),
    )
    endpoint = model(
        [call("delegate", agent="coder", task="Code"), "Coded.", "One.", "Two.", "Summary.", "Three."]
    )
    team = await open_team()
    await team.ask("Go")
    await team.say("More")
    first, coder, _, second = endpoint.requests
    assert "On branch seven." in first.user and "It is Tuesday." in first.user
    assert "On branch seven." in coder.user and "Write tests." in coder.user and "Tuesday" not in coder.user
    assert json.dumps(second.messages).count("On branch seven.") == 1
    assert [each["prompt"] for each in inputs(place, "UserPromptSubmit")] == ["Go", "More"]
    (stop,) = inputs(place, "SubagentStop")
    assert (stop["agent_type"], stop["last_assistant_message"]) == ("coder", "Coded.")
    assert inputs(place, "TaskCompleted")[0]["task_description"] == "Code"
    assert sum("sessionTitle" in each.text for each in team.run.state.entries) == 1

    compact = commands.Say(turn=ev.Turn(compact=True))
    await team.send(compact)
    assert "Not yet." in team.run.state.root.result and len(endpoint.requests) == 4
    (place.root.parent / "allowed").touch()
    await team.send(compact)
    assert "Summary." in inputs(place, "PostCompact")[0]["compact_summary"]
    await team.say("Last")
    assert (
        "On branch seven." in endpoint.requests[-1].user
        and "After the summary." in endpoint.requests[-1].user
    )
    await team.run.close()
    assert [each["source"] for each in inputs(place, "SessionStart")] == ["startup", "compact"]
    assert len(inputs(place, "SessionEnd")) == 1 and not endpoint.refusals


async def test_a_stop_hook_reads_the_transcript_and_sends_work_back(place, model, open_team):
    script = """
input=$(tee -a ../hook-input.jsonl)
path=$(sed 's/.*"transcript_path":"\\([^"]*\\)".*/\\1/' <<<"$input")
cp "$path" ../transcript.jsonl
grep '"role":"assistant"' "$path" | tail -1 | grep -q DONE || { echo "Keep going." >&2; exit 2; }
"""
    install(place, Stop={"hooks": [{"command": script}]})
    endpoint = model([call("files__list"), "Half.", "DONE", "DONE again"])
    team = await open_team()
    assert (await team.ask("Go"))["answer"] == "DONE"
    assert "Keep going." in endpoint.requests[-1].user
    await team.say("More")
    assert [each["stop_hook_active"] for each in inputs(place)] == [False, True, False]
    lines = [json.loads(line) for line in (place.root.parent / "transcript.jsonl").read_text().splitlines()]
    assert lines[1]["message"]["content"][0]["name"] == "Glob"
    assert lines[2]["message"]["content"][0]["type"] == "tool_result"
    assert not list((place.home / "hooks").iterdir())


async def test_sending_back_is_bounded_and_a_guard_then_fails_the_task(place, model, open_team):
    place.env["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"] = "2"
    install(place, Stop=hook("exit 2"), SubagentStop=hook("echo Tests fail. >&2; exit 2", onFailure="block"))
    endpoint = model(lambda seen: say("Again."))
    team = await open_team()
    assert (await team.ask("Go"))["status"] == "completed" and len(endpoint.requests) == 3
    assert any("sent the answer back 2 times" in each.text for each in team.run.state.entries)
    shown = await team.flow({"step": "code", "agent": "coder", "task": "Code", "retries": 2})
    assert statuses(shown) == {"code": "failed"} and "Tests fail." in shown["answer"]
    assert len(endpoint.requests) == 6


async def test_what_start_hooks_export_reaches_every_command_without_its_keys(place, model, open_team):
    place.write("first.sh", "export STAGE='a; b' MY_API_KEY=$'plum\\'s';export PATH=\"$PATH:/more\"\n# end")
    place.write("second.sh", "echo noise\nexport LATER=$STAGE!\nif then")
    writes = [hook(f'cat {name}.sh >> "$CLAUDE_ENV_FILE"') for name in ("first", "second")]
    flood = hook('head -c 40000 /dev/zero > "$CLAUDE_ENV_FILE"')
    install(place, SessionStart=[*writes, flood], PreToolUse=hook('test -z "$CLAUDE_ENV_FILE" || exit 2'))
    show = 'echo "[$LATER|$MY_API_KEY|${PATH##*:}|$#]"'
    job = [call("shell__run", command=show, background=True), call("shell__output", job="j2", wait=30)]
    endpoint = model([call("shell__run", command=show), *job, "Done."])
    team = await open_team()
    await team.ask("Go", yes=True)
    for seen in (endpoint.requests[1], endpoint.requests[3]):
        assert "[a; b!||/more|0]" in seen.results[-1] and "noise" not in seen.results[-1]
    first, _, third = team.run.state.hooks["SessionStart"]
    assert "MY_API_KEY" in first.message and "plum" not in first.model_dump_json()
    assert "more than 32,000 bytes" in third.error
