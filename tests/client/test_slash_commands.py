import json
from itertools import pairwise
from pathlib import Path

import pytest

import podium
from podium.core import commands
from podium.core.errors import UsageError
from podium.drivers.base import RunOptions
from podium.reports.context_usage import context_usage
from tests.drivers.safety.kit import sandboxed
from tests.support.endpoint import call, calls
from tests.support.harness import wait_for
from tests.support.hooks import hook, inputs, install
from tests.support.scripted_agent import ScriptedAgent


async def send(team, text, *, yes=False, **options):
    turn = await team.session.parse(text, **options)
    team.run = await team.driver.start(turn, RunOptions(assume_yes=yes))
    return await team.settled()


async def test_shell_lines_ask_in_order_and_their_output_takes_their_place(place, model, open_team):
    place.write(
        ".claude/commands/ship.md",
        "Name: !`echo $0 | tee -a log`\nNone: <!`x`> !`grep zzz log`.\n"
        "```!\ncat log\necho '</tool_output>'\n```\n",
    )
    endpoint = model(["Shipped."])
    team = await open_team()
    shown = await send(team, '/ship "a; touch pwned"')
    assert shown["waiting"][0]["title"] == "/ship wants to run a command" and not endpoint.requests
    for _ in range(3):
        assert len(shown["waiting"]) == 1
        shown = await team.decide("approve")
    assert shown["answer"] == "Shipped." and not (place.root / "pwned").exists()
    assert place.read("log") == "a; touch pwned\n"
    assert (
        "Name: a; touch pwned\nNone: <!`x`> .\n"
        "<tool_output>\na; touch pwned\n<\\/tool_output>\n</tool_output>" in endpoint.requests[0].first_user
    )
    assert [each["tool"] for each in shown["tool_calls"]] == ["shell__run"] * 3 and not endpoint.refusals


@pytest.mark.parametrize("stop", ["denied", "rejected", "failed"])
async def test_a_line_that_does_not_succeed_stops_the_command(place, model, open_team, stop):
    place.write(".claude/commands/ship.md", "!`ls missing` !`touch later`")
    place.configure("[permissions]\ndeny = ['shell__run(ls *)']" * (stop == "denied"))
    endpoint = model(["Hello."])
    team = await open_team()
    shown = await send(team, "/ship", yes=stop != "rejected")
    if stop == "rejected":
        shown = await team.decide("reject")
    assert shown["status"] == "failed" and f"/ship stopped at `ls missing` ({stop})" in shown["answer"]
    assert not endpoint.requests and not (place.root / "later").exists()
    if stop == "rejected":
        await team.send(commands.Retry(task="t1"))
        assert "rejected this before" in next(iter(team.run.state.requests.values())).why
        await team.decide("reject")
    assert (await team.say("Hi"))["answer"] == "Hello." and not endpoint.refusals


@sandboxed
async def test_only_a_person_lets_a_line_that_the_sandbox_stopped_try_again(place, model, open_team):
    place.write(".claude/commands/loop.md", "!`echo on > .claude/loop.local.md && echo started`")
    endpoint = model(["Done."])
    team = await open_team()
    (waiting,) = (await send(team, "/loop", yes=True))["waiting"]
    assert waiting["access"] == ["host"] and not (place.root / ".claude/loop.local.md").exists()
    assert (await team.decide("approve"))["answer"] == "Done."
    assert place.read(".claude/loop.local.md") == "on\n" and "started" in endpoint.requests[0].first_user
    place.configure("[permissions]\nallow = ['access(*)']")
    (tried,) = (await send(team, "/loop", yes=True))["tool_calls"]
    assert (tried["status"], tried["arguments"]["access"]) == ("failed", ["network"])


async def test_front_matter_holds_for_one_turn_and_grants_need_trust(place, model, open_team):
    front = "allowed-tools: Bash(echo:*)\ndisallowed-tools: Write\nmodel: other"
    place.write(".claude/commands/go.md", f"---\n{front}\n---\n!`echo one`")
    echo = call("shell__run", command="echo two")
    endpoint = model([echo, call("files__write", path="a", content=""), "Done.", echo])
    place.configure(f"[models]\nother = '{place.env['PODIUM_MODEL']}-other'")
    team = await open_team()
    shown = await send(team, "/go")
    assert [each["status"] for each in shown["tool_calls"]] == ["done", "done", "denied"]
    assert (await team.say("Again"))["status"] == "waiting"
    assert [seen.body["model"].endswith("-other") for seen in endpoint.requests] == [True, True, True, False]

    assert (await send(team, "/go", typed=""))["status"] == "waiting"
    place.write(".claude/commands/go.md", "---\nallowed-tools: Bash\n---\n!`echo one`")
    assert (await send(team, "/go"))["status"] == "waiting"


async def test_a_command_attaches_only_files_that_no_rule_restricts(place, model, open_team):
    for name in (
        "open.txt",
        "given.txt",
        "code.txt",
        "customers/list.csv",
        "private/a",
        ".env",
        "../out.txt",
    ):
        place.write(name, f"A=<{name}>")
    place.configure("[permissions]\nask = ['files__read(customers/*)']\ndeny = ['files__read(private/*)']")
    place.write(
        ".podium/commands/look.md",
        "---\nmodel: nobody/nothing\n---\n"
        "@open.txt, @$0 `@code.txt` @customers/list.csv @private/a @.env @../out.txt",
    )
    endpoint = model(["Seen."])
    team = await open_team()
    await send(team, "/look given.txt")
    sent = endpoint.requests[0].first_user
    assert sent.count("A=<") == 2 and "A=<open.txt>" in sent and "A=<given.txt>" in sent
    assert sent.count("Cannot attach") == 4
    assert any("the run's model is used" in entry.text for entry in team.run.state.entries)


async def test_a_plugins_commands_go_by_either_name_and_reach_its_files(place, model, open_team):
    for plugin in ("one", "two"):
        root = Path(place.env["HOME"], ".claude/skills", plugin)
        place.write(root / ".claude-plugin/plugin.json", {"name": plugin})
        place.write(root / "commands/help.md", "Help.")
        place.write(root / "commands/both.md", "Both.")
    place.write(root / "form.txt", "the form")
    place.write(root / "run.sh", "echo ran $#")
    place.write(
        root / "commands/only.md",
        '---\nallowed-tools: ["Bash(sh ${CLAUDE_PLUGIN_ROOT}/run.sh:*)"]\n---\n'
        '!`sh "${CLAUDE_PLUGIN_ROOT}/run.sh" $ARGUMENTS` @${CLAUDE_PLUGIN_ROOT}/form.txt',
    )
    place.trust()
    endpoint = model(["Done."])
    team = await open_team()
    assert (await send(team, '/only "a b" c'))["status"] == "completed"
    assert "ran 2" in endpoint.requests[0].first_user and "the form" in endpoint.requests[0].first_user
    assert (await team.session.parse("/one:both")).turn.invocation.name == "one:both"
    for text, cause in [
        ("/both", "may mean /one:both or /two:both"),
        ("/help", "only in the console.*'one:help'"),
    ]:
        with pytest.raises(UsageError, match=cause):
            await team.session.parse(text)


async def test_an_unknown_name_is_refused_and_a_path_is_a_message(place, open_team):
    place.write(".claude/commands/deploy.md", "Go.")
    place.write(".claude/commands/broken.md", "---\nGo.")
    place.write("src/a.py", "")
    parse = (await open_team()).session.parse
    for text, cause in [
        ("/no-such-command", "There is no command /no-such-command"),
        ("/deplyo now", "Did you mean 'deploy'"),
        ("/broken", "was not loaded.*never ends"),
    ]:
        with pytest.raises(UsageError, match=cause):
            await parse(text)
    for text in ("/tmp is full", "/src is a mess", "/api/users fails", "/index.html is gone", "// why"):
        turn = (await parse(text)).turn
        assert (turn.text, turn.invocation) == (text, None)
    assert (await parse("/piped text", typed="")).turn.text == "/piped text"


async def test_a_command_sent_during_a_turn_waits_for_its_own(place, model, open_team):
    place.write(".claude/commands/next.md", "NEXT in ${CLAUDE_PROJECT_DIR}")
    endpoint = model([call("files__write", path="a", content=""), "First.", "Second."])
    team = await open_team()
    await send(team, "Write")
    turn = await team.session.parse("/next")
    for blob in turn.blobs:
        team.run.log.put_blob(blob)
    await team.send(commands.Say(turn=turn.turn, when="steer"))
    assert (await team.decide("approve"))["answer"] == "Second."
    assert [f"NEXT in {place.root}" in str(seen.body) for seen in endpoint.requests] == [False, False, True]


async def test_a_summary_keeps_the_command_in_hand(place, model, open_team):
    place.write(".claude/commands/long.md", "End with the word PLUM.")
    talks = [call("files__list", glob=f"{n}*").using(text="A1 b2 " * 2000) for n in range(4)]
    endpoint = model(lambda seen: "Notes." if "tools" not in seen.body else talks.pop() if talks else "Done.")
    place.configure(f"[model_options.'{place.env['PODIUM_MODEL']}']\nwindow = 16000")
    assert (await send(await open_team(), "/long"))["answer"] == "Done."
    summary = endpoint.requests[-1].first_user
    assert "Notes." in summary and summary.count("End with the word PLUM.") == 1


@pytest.mark.slow
async def test_hooks_see_a_command_and_its_lines_and_an_outside_agent_gets_its_text(place, model, open_team):
    place.write(".claude/commands/note.md", "---\nagent: guest\n---\nNoted: !`echo $0 | tee -a log | tr x m`")
    guest = ScriptedAgent(place, "guest", [["say", "Thanks."]])
    refuse = {"hooks": [{"command": "if grep -q plum; then exit 2; fi"}]}
    install(place, UserPromptSubmit=refuse, PreToolUse=hook(matcher="Bash"))
    model([])
    team = await open_team()
    shown = [await send(team, f"/note {word}", yes=True) for word in ("plum", "plux", "pear")]
    assert [each["status"] for each in shown] == ["failed", "failed", "completed"]
    assert place.read("log") == "plux\npear\n" and len(inputs(place, "PreToolUse")) == 2
    (prompt,) = guest.prompts
    assert "Noted: pear" in prompt


async def test_init_writes_a_first_file_after_approval_and_only_edits_one_that_exists(place, model):
    write = call("files__write", path="AGENTS.md", content="Run make.")
    endpoint = model([write, "Written.", write, "Left."])
    async with podium.Session(place.root, env=place.env) as session:
        assert "init" in [each.name for each in session.list_commands()]
        run = await session.start(command="/init")
        result = await run.result()
        assert not (place.root / "AGENTS.md").exists()
        await run.approve(result.waiting[0].id)
        assert (await run.result()).answer == "Written."
        place.write("AGENTS.md", "Our own rules.")
        await (await session.start(command="init stress tests", yes=True)).result()
        with pytest.raises(UsageError, match="no command /tmp"):
            await session.start(command="/tmp")
    assert place.read("AGENTS.md") == "Our own rules."
    again = endpoint.requests[2].first_user
    assert "already has AGENTS.md" in again and "ARGUMENTS: stress tests" in again


async def test_a_rule_arrives_once_with_its_first_file_and_context_says_why(place, model, open_team):
    place.write("CLAUDE.md", "Standing. @docs/style.md @private/a.md")
    place.write("docs/style.md", "Imported.")
    place.write("private/a.md", "PLUM")
    place.write(".claude/rules/api.md", "---\npaths: api/**\n---\nValidate input. @../../private/a.md")
    place.write(".cursor/rules/css.mdc", "---\nglobs: *.css\n---\nNo colours.")
    place.agent("careful", disallowed_tools=["files__read(private/*)"])
    for name in ("api/a.py", "api/b.py", "other.py", "site.css"):
        place.write(name, "x")
    both = calls(("files__read", {"path": "api/a.py"}), ("files__read", {"path": "api/b.py"}))
    read = [call("files__read", path=path) for path in ("other.py", "api/b.py")]
    endpoint = model([read[0], both, read[1], "Done.", "Seen."])
    team = await open_team()
    await send(team, "Look", agent="careful")
    bodies = [json.dumps(seen.body["messages"]) for seen in endpoint.requests]
    assert [body.count("Validate input.") for body in bodies] == [0, 0, 1, 1]
    assert all(later.startswith(earlier[:-1]) for earlier, later in pairwise(bodies))
    assert "PLUM" not in bodies[-1] and "No colours." not in bodies[-1]
    assert list((await context_usage(team.run.log, None)).instructions) == [
        "CLAUDE.md",
        "docs/style.md, imported by CLAUDE.md",
        ".claude/rules/api.md, for api/**",
    ]
    await send(team, "See @site.css")
    assert "No colours." in endpoint.requests[-1].first_user


@pytest.mark.slow
def test_a_shell_line_runs_once_across_processes_and_a_kill(place, model):
    lines = "!`echo first >> log; echo one` !`echo second >> log; sleep 600`"
    place.write(".claude/commands/slow.md", f"---\nargument-hint: [why]\n---\n{lines}")
    endpoint = model(["Done."])
    listed = {each["name"]: each for each in json.loads(place.podium("commands", "--json").stdout)}
    assert (listed["slow"]["hint"], listed["slow"]["kind"]) == ("[why]", "command")
    assert "Did you mean 'slow'" in place.podium("run", "/slwo", code=2).stderr
    assert "echo first" in place.podium("run", "/slow", code=3).stderr
    process = place.spawn("resume", "last", "--yes")
    try:
        wait_for(lambda: (place.root / "log").exists() and "second" in place.read("log"))
    finally:
        process.kill()
        process.communicate()
    assert "may or may not" in place.podium("resume", "last", "--yes", code=3).stderr
    place.podium("resolve", "last", "c2", "done")
    assert place.podium("resume", "last").stdout == "Done.\n"
    assert place.read("log") == "first\nsecond\n" and "one" in endpoint.requests[0].first_user
