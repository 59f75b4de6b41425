import json

import pytest

from podium.client.setup_report import setup_findings, shortened
from podium.core.errors import UsageError
from podium.workspace.problems import Problem
from podium.workspace.told import untold
from podium.workspace.workspace import Workspace
from tests.support import large_setup


def findings(place, **options):
    return setup_findings(Workspace.load(place.root, place.env), **options)


def test_a_denied_import_is_not_counted_as_loaded(place):
    place.write(".claude/settings.json", {"permissions": {"deny": ["Read(./private/**)"]}})
    place.write("CLAUDE.md", "See @private/plans.md")
    place.write("private/plans.md", "Plans.")
    loaded = [each.detail for each in findings(place, verbose=True) if each.name == "loaded instruction file"]
    assert loaded == ["CLAUDE.md"]


def test_doctor_counts_what_loaded_and_names_what_did_not(place):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}
    place.write(".claude/settings.json", {"permissions": {"deny": ["Bash(rm *)"]}, "hooks": hooks})
    place.write(".claude/commands/ship.md", "Ship it.")
    place.write(".claude/skills/kit/.claude-plugin/plugin.json", {"lspServers": {}})
    place.write("AGENTS.md", "Be brief.")
    place.write(".github/prompts/a.prompt.md", "Hello.")
    place.write(f"{place.env['HOME']}/.codex/config.toml", '[mcp_servers.docs]\ncommand = "docs"')
    assert findings(place)[-1].detail == (
        "2 commands, 0 hooks, 1 rule, 1 instruction file, 0 servers, 1 plugin; "
        "3 skipped, 1 waiting for trust."
    )
    place.trust()
    found = findings(place, verbose=True)
    assert shortened(found) == found
    text = "\n".join(f"{each.name}: {each.detail}" for each in found)
    for line in (
        "loaded command: /ship (.claude/commands/ship.md)",
        "loaded hook: Stop",
        "note: .github/prompts: Skipped.",
        'Skipped its servers (docs). To use them, add "codex" to `import`',
        "Skipped the language servers of the plugin 'kit'",
    ):
        assert line in text


def test_a_long_list_is_cut_with_what_was_skipped_first(place):
    for number in range(12):
        place.write(f".claude/agents/a{number}.md", "---\ntemperature: hot\ncolor: red\n---\nWork.")
    place.write(".claude/agents/z.md", "No front matter.")
    whole = findings(place)
    short = [each.detail for each in shortened(whole)]
    assert (len(whole), len(short)) == (27, 15) and short[0].startswith(".claude/agents/z.md:1: Skipped.")
    assert short[10] == "3 more files or entries were skipped or changed. See `podium doctor --verbose`."
    assert short[12].startswith("11 more notes")


def test_a_warning_is_new_until_told_and_again_after_it_was_fixed(place):
    paths = Workspace.load(place.root, place.env).paths
    one, moved, two = Problem("a.md", "Bad.", 1), Problem("a.md", "Bad.", 7), Problem("b.md", "Bad.")
    rounds = ([one], [moved, two], [two], [one, two])
    assert [untold(paths, "files", each) for each in rounds] == [[one], [two], [], [one]]
    next((place.home / "told").iterdir()).write_text("{damaged")
    assert untold(paths, "files", [two]) == [two]


def test_the_command_line_warns_once_and_doctor_always(place):
    place.write(".claude/agents/broken.md", "No front matter.")
    place.write(".mcp.json", {"mcpServers": {"docs": {"command": "docs"}}})
    first, second = (place.podium("skills").stderr for _ in range(2))
    assert "broken.md" in first and "start the MCP server 'docs'" in first
    assert second == "Left out until `podium trust`: 1 setting, which `podium doctor` lists.\n"
    assert "broken.md" in "".join(each.detail for each in findings(place))


async def test_a_large_setup_keeps_the_first_request_within_its_budget(place, model, open_team):
    large_setup.install(place)
    endpoint = model(["Done."])
    team = await open_team()
    await team.ask("Archive the shipment, then validate the warehouse.")
    (request,) = endpoint.requests
    assert len(team.session.workspace.agents) == 207 and not team.session.workspace.problems
    assert request.size <= 12_000
    assert "- shipment-archive-agent" in json.dumps(request.body) and "- validate-warehouse" in json.dumps(
        request.body
    )


async def test_an_agent_answers_to_its_written_name_and_to_a_plain_one_that_is_unique(place, open_team):
    for name in ("C# Expert", "C++ Expert"):
        place.write(f".github/agents/{len(name)}.agent.md", f"---\nname: {name}\n---\nHelp.")
    for plugin, agent in (("a", "twin"), ("b", "twin"), ("b", "only")):
        place.write(f".claude/skills/{plugin}/.claude-plugin/plugin.json", {})
        place.write(f".claude/skills/{plugin}/agents/{agent}.md", "Help.")
    session = (await open_team()).session
    typed = ("C# Expert", "C++ Expert", "only", "a:twin")
    meant = [(await session.parse("Hello", agent=name)).turn.agent for name in typed]
    assert {*meant[:2]} == {"C-Expert", "Csharp-Expert"} and meant[2:] == ["b:only", "a:twin"]
    with pytest.raises(UsageError, match="Name one: a:twin, b:twin"):
        await session.parse("@twin Hello")
