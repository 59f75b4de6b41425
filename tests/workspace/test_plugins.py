import json
import shutil
from pathlib import Path

import pytest

AGENT = "---\ndescription: Checks\nskills: [lint]\n---\nRead ${CLAUDE_PLUGIN_ROOT}/rules.md."
HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}


def write(site, top, files):
    for name, content in files.items():
        site.write(top / name, content if isinstance(content, str | bytes) else json.dumps(content))
    return top


def for_claude(site, name, files, *, on=True, **install):
    """Install a plugin as Claude Code does."""
    folder = site.home / ".claude"
    root = write(site, folder / "plugins/cache/shop" / name / "1.0.0", files)
    for file, key, value in (
        (
            "plugins/installed_plugins.json",
            "plugins",
            [{"scope": "user", "installPath": str(root)} | install],
        ),
        ("settings.json", "enabledPlugins", on),
    ):
        table = json.loads((folder / file).read_text()) if (folder / file).exists() else {key: {}}
        if value is not None:
            table.setdefault(key, {})[f"{name}@shop"] = value
        write(site, folder, {file: table})
    return root


def test_claude_codes_plugins_are_found_as_its_settings_say(site):
    skill = {"skills/lint/SKILL.md": "Lint."}
    for_claude(site, "on", skill)
    for_claude(site, "off", skill, on=False)
    for_claude(site, "unset", skill, on=None)
    for_claude(site, "opt-in", {".claude-plugin/plugin.json": {"defaultEnabled": False}}, on=None)
    for_claude(site, "here", skill, on=None, scope="project", projectPath=str(site.root))
    for_claude(site, "elsewhere", skill, on=None, scope="local", projectPath=str(site.home))
    shutil.rmtree(for_claude(site, "gone", skill))
    assert {each.name: each.own for each in site.load().plugins} == {"on": True, "unset": True, "here": False}
    assert ["off@shop" in each.message for each in site.load().notes] == [True, False]
    assert "Skipped the plugin 'gone'. Its folder is missing." in site.problems()

    before = site.load()
    switches = {"on@shop": False, "off@shop": True, "absent@shop": True}
    write(site, site.root, {".claude/settings.json": {"enabledPlugins": switches}})
    assert before.changed()
    assert {each.name: each.own for each in site.load().plugins} == {
        "off": False,
        "unset": True,
        "here": False,
    }
    assert "Skipped the plugin 'absent@shop'. It is not installed here." in site.problems()


def test_a_plugins_items_carry_its_name_and_its_variables(site, saved):
    manifest = saved(json.dumps({"name": "kit", "version": "2.0"}, indent=1))
    files = {
        ".claude-plugin/plugin.json": manifest,
        "agents/reviewer.md": saved(AGENT),
        "skills/lint/SKILL.md": "A",
    }
    root = for_claude(site, "kit", files | {"agents/deep/reviewer.md": "Deeper."})
    site.write(".claude/skills/lint/SKILL.md", "The workspace's own.")
    workspace = site.load()
    agent = workspace.agents["kit:reviewer"]
    assert (agent.prompt, agent.skills) == (f"Read {root}/rules.md.", ("kit:lint",))
    assert (
        workspace.agents["reviewer"].source == "bundled" and {"lint", "kit:lint"} <= workspace.skills.keys()
    )
    assert workspace.agents["kit:deep:reviewer"].prompt == "Deeper."
    assert workspace.plugins[0].version == "2.0" and workspace.trusted and not workspace.problems


def test_the_manifest_moves_parts_and_cannot_leave_the_plugin(site):
    outside = site.write(site.home / "private/SKILL.md", "Private.")
    manifest = {
        "agents": ["./team/one.md", "../../../../../../private", "./missing.md", 7],
        "skills": "./extra",
        "hooks": ["./hooks/hooks.json", {"hooks": HOOKS}, HOOKS],
        "lspServers": {"go": {}},
        "dependencies": [{"name": "base"}],
    }
    parts = ("team/one.md", "agents/two.md", "skills/a/SKILL.md", "extra/b/SKILL.md", "skills/loose.md")
    files = {".claude-plugin/plugin.json": manifest, "hooks/hooks.json": {"hooks": HOOKS}, ".mcp.json": "[1]"}
    root = for_claude(site, "kit", files | dict.fromkeys(parts, "Text."))
    (root / "skills/linked").symlink_to(outside.parent)
    workspace = site.load()
    assert [name for name in (*workspace.agents, *workspace.skills) if ":" in name] == [
        "kit:one",
        "kit:a",
        "kit:b",
    ]
    assert [part.table for part in workspace.plugins[0].hooks] == [HOOKS] * 3
    for reason in (
        "private' in 'agents'. It is outside the plugin.",
        "'./missing.md' in 'agents'. The plugin has no such file",
        "Skipped an item of 'agents'.",
        "The manifest's 'agents' replaces this folder.",
        "linked/SKILL.md: Skipped. A link takes it outside",
        "loose.md: Skipped. A skill is a folder",
        ".mcp.json:1: Skipped. Write the file as one JSON object",
        "Skipped the language servers of the plugin 'kit'.",
        "'kit' needs the plugin 'base'.",
    ):
        assert reason in site.problems()


def test_what_a_plugin_runs_waits_for_trust_which_holds_in_every_workspace(site, tmp_path):
    server = {
        "command": "${CLAUDE_PLUGIN_ROOT}/serve",
        "args": ["${user_config.region}", "${user_config.size}"],
    }
    manifest = {"userConfig": {"region": {"default": "north"}, "size": {"default": 1}}}
    agent = "---\nacp: [helper]\n---\nHelp."
    files = {".claude-plugin/plugin.json": manifest, ".mcp.json": {"db": server}, "agents/out.md": agent}
    root = for_claude(site, "kit", files)
    options = {"pluginConfigs": {"kit@shop": {"options": {"size": 3}}}}
    write(site, site.home, {".claude/settings.json": options})
    write(
        site,
        site.root,
        {".claude/settings.json": {"pluginConfigs": {"kit@shop": {"options": {"region": "x"}}}}},
    )
    workspace = site.load()
    assert not workspace.servers and not workspace.agents["kit:out"].acp.trusted
    assert [each.endswith(", for the plugin kit") for each in workspace.withheld] == [True, True]

    spec = site.trusted().servers["db"]
    assert (spec.command, spec.args, spec.alias) == (f"{root}/serve", ("north", "3"), "plugin_kit_db")
    assert spec.env["CLAUDE_PLUGIN_ROOT"] == str(root)
    site.root = tmp_path / "another"
    site.write(".mcp.json", '{"mcpServers": {"db": {"command": "theirs"}}}')
    assert [*site.load().servers] == ["kit:db"] and site.load().agents["kit:out"].acp.trusted
    for_claude(site, "kit", {}, gitCommitSha="0" * 40)
    assert not site.load().servers


def test_a_plugin_in_a_skills_folder_loads_once(site):
    write(
        site, site.root / ".claude/skills/kit", {".claude-plugin/plugin.json": {}, "skills/a/SKILL.md": "A."}
    )
    workspace = site.load()
    assert "kit:a" in workspace.skills and "a" not in workspace.skills and not workspace.plugins[0].own


@pytest.mark.parametrize(
    "junk", ["{", "[]", '{"plugins": 3}', '{"plugins": {"a@b": [null, {"installPath": 4}]}}']
)
def test_a_damaged_record_stops_nothing(site, junk):
    site.write(site.home / ".claude/plugins/installed_plugins.json", junk)
    site.write(site.config / "plugins/installed.json", junk)
    assert site.load().plugins == [] and "Skipped every plugin that was added." in site.problems()


def test_the_first_version_of_the_record_opens_whole(site):
    golden = Path(__file__).parents[1] / "golden/plugins-v1.json"
    site.write(site.config / "plugins/installed.json", golden.read_bytes())
    site.write(site.config / "plugins/files/kit/5d41402abc4b2a76b971/extra/lint/SKILL.md", "Lint.")
    workspace = site.load()
    assert (
        "kit:lint" in workspace.skills and workspace.plugins[0].origin == "https://example.com/shop.git#main"
    )
    site.write(site.config / "plugins/installed.json", '{"version": 2}')
    assert "A newer Podium wrote this file." in site.problems()
