from contextlib import suppress
from random import Random

import pytest

from podium.workspace import frontmatter
from podium.workspace.model_labels import ANTHROPIC_MODELS
from podium.workspace.problems import Unreadable
from podium.workspace.yaml_json import parse_yaml

READING = ("files__read", "files__list", "files__search")


def copilot(site, header, folder=".github/agents", **env):
    site.write(f"{folder}/helper.agent.md", f"---\ndescription: Helps\n{header}\n---\nHelp.")
    return site.load(**env).agents["helper"]


def notes(site):
    return "\n".join(map(str, site.load().notes))


@pytest.mark.parametrize("folder", [".github/agents", ".claude/agents"])
def test_copilots_tools_are_mapped_and_the_rest_are_named(site, folder):
    tools = (
        "[search, edit/editFiles, runCommands, web/fetch, problems, 'github/*', db/query, 'Some Docs', todo]"
    )
    agent = copilot(site, f"tools: {tools}\nhandoffs: []\nmode: primary", folder)
    writing = ("files__edit", "files__write")
    assert agent.tools == (*READING, *writing, "shell__run", "web__fetch", "github__*", "db__query")
    assert not site.problems()
    assert "nothing like these tools: problems, Some Docs." in notes(site)
    assert "has their names: github/*, db/query." in notes(site) and "keys: handoffs, mode." in notes(site)


def test_a_copilot_name_never_opens_a_bundled_server(site):
    names = "[files, database, 'files/*', 'shell/run', vscode, read/problems, 'acme.tool/search', '*/*']"
    assert copilot(site, f"tools: {names}").tools == ()
    assert copilot(site, "tools: []").tools == () and copilot(site, "tools: ['*']").tools is None


def test_claude_codes_names_keep_their_meaning_outside_copilots_files(site):
    site.write(".claude/agents/own.md", "---\ntools: Edit, Agent(a, kit:b)\nmodel: gpt-4.1\n---\nWork.")
    agent = site.load().agents["own"]
    assert (agent.tools, agent.model) == (("files__edit", "delegate(a)", "delegate(kit:b)"), "gpt-4.1")


@pytest.mark.parametrize(
    ("label", "env", "meant"),
    [
        ("Claude Sonnet 4.5", {"ANTHROPIC_API_KEY": "k"}, ANTHROPIC_MODELS["sonnet"]),
        ("claude-3.5-haiku", {"ANTHROPIC_API_KEY": "k"}, ANTHROPIC_MODELS["haiku"]),
        ("Claude Sonnet 4.5", {"OPENAI_API_KEY": "k"}, None),
        ("GPT-4.1 (copilot)", {"OPENAI_API_KEY": "k"}, "openai/gpt-4.1"),
        ("GPT-5", {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}, None),
        ("Gemini 2.5 Pro (Preview)", {"GOOGLE_API_KEY": "k"}, "gemini/gemini-2.5-pro"),
        ("['Claude Opus 4.6', 'GPT-5']", {"OPENAI_API_KEY": "k"}, "openai/gpt-5"),
        ("Raptor mini", {"OPENAI_API_KEY": "k"}, None),
        ("ollama/qwen3", {}, "ollama/qwen3"),
    ],
)
def test_a_model_label_is_never_sent_as_a_name(site, label, env, meant):
    assert copilot(site, f"model: {label}", **env).model == meant


def test_an_alias_chooses_the_model_for_a_label(site):
    site.write("podium.toml", '[models]\n"gpt-5" = "ollama/big"\nsonnet = "ollama/small"')
    agent = copilot(site, "model: [GPT-5, Claude Sonnet 4.5]")
    assert (agent.model, agent.fallback) == ("gpt-5", ("sonnet",))


def test_names_that_slug_alike_all_load_and_the_first_keeps_its_name(site):
    for file, name in (("a", "C# Expert"), ("b", "C++ Expert"), ("c", "C Expert"), ("d", "C++ Expert")):
        site.write(f".claude/agents/{file}.md", f"---\nname: {name}\n---\nFile {file}.")
    site.write(site.home / ".claude/agents/e.md", "---\nname: C? Expert\n---\nFile e.")
    found = {name: agent.prompt for name, agent in site.load().agents.items() if "Expert" in name}
    assert found == {
        "C-Expert": "File a.",
        "Cpp-Expert": "File b.",
        "C-Expert-2": "File c.",
        "C-Expert-3": "File e.",
    }
    assert site.problems() == (
        ".claude/agents/d.md: Skipped. The name 'Cpp-Expert' is taken by .claude/agents/b.md. Rename one."
    )


def test_another_makers_file_replaces_nothing(site):
    site.write(".github/agents/orchestrator.agent.md", "Theirs.")
    for folder, body in ((".claude", "Ours."), (".codex", "Theirs."), (".github", "Ours.")):
        site.write(f"{folder}/skills/ship/SKILL.md", body)
    site.write(site.home / ".codex/skills/quiet/SKILL.md", "Only when asked.")
    site.write(
        site.home / ".codex/skills/quiet/agents/openai.yaml", "policy:\n  allow_implicit_invocation: false"
    )
    site.write(site.home / ".codex/skills/.system/installer/SKILL.md", "Install.")
    off = site.write(site.home / ".codex/skills/old/SKILL.md", "Old.")
    site.write(site.home / ".codex/config.toml", f'[[skills.config]]\npath = "{off}"\nenabled = false')
    workspace = site.load()
    assert workspace.agents["orchestrator"].source == "bundled"
    assert workspace.agents["copilot:orchestrator"].prompt == "Theirs."
    found = {name: each.description for name, each in workspace.skills.items() if each.source != "bundled"}
    assert found == {"ship": "Ours.", "codex:ship": "Theirs.", "quiet": "Only when asked."}
    assert workspace.skills["quiet"].disable_model_invocation and "so this is 'codex:ship'" in site.problems()
    assert {site.root / ".github/agents", site.root / ".codex/config.toml"} <= {*workspace.protected}


CODEX = """
model = "gpt-5"
[mcp_servers.docs]
command = "docs-server"
args = ["--quiet"]
env = { MODE = "fast" }
env_vars = ["DOCS_TOKEN"]
tool_timeout_sec = 1200
startup_timeout_sec = 20
disabled_tools = ["wipe"]
[mcp_servers.remote]
url = "https://mcp.example.com/mcp"
bearer_token_env_var = "DOCS_TOKEN"
http_headers = { X-Team = "blue" }
[mcp_servers.off]
command = "x"
enabled = false
[mcp_servers.broken]
command = "x"
env = "MODE=fast"
"""


def test_codexs_own_servers_load_once_imported(site, saved):
    site.write(site.home / ".codex/config.toml", saved(CODEX))
    assert not site.load().servers
    site.write(site.config / "podium.toml", 'mcp.import = ["Codex"]')
    workspace = site.load(DOCS_TOKEN="sk-plum-1234567890")
    docs, remote, off = workspace.servers.values()
    assert (docs.command, docs.args, docs.timeout) == ("docs-server", ("--quiet",), 1200)
    assert docs.env == {"MODE": "fast", "DOCS_TOKEN": "sk-plum-1234567890"}
    assert docs.offers("read") and not docs.offers("wipe") and off.disabled
    assert (remote.transport, remote.headers["Authorization"]) == ("http", "Bearer sk-plum-1234567890")
    assert "'docs': startup_timeout_sec." in site.problems()
    assert "Skipped the server 'broken'. 'env' must be a table." in site.problems()


def test_a_workspaces_codex_servers_wait_for_trust_and_leave_earlier_trust_alone(site):
    site.write(".mcp.json", '{"mcpServers": {"old": {"command": "old"}}}')
    site.trusted()
    site.write(".codex/config.toml", '[mcp_servers.new]\ncommand = "new"')
    assert ([*site.load().servers], site.load().withheld) == (["old"], ["start the MCP server 'new': new"])
    assert {*site.trusted().servers} == {"old", "new"}
    site.write(".codex/config.toml", "[mcp_servers.new")
    assert "Its servers were skipped. This is not valid TOML" in site.problems()


def test_values_that_skip_yaml_mean_what_yaml_says():
    random = Random(21)
    pieces = [
        "a",
        "b/c",
        "x y",
        " ",
        ", ",
        "'q'",
        '"r s"',
        "'",
        '"',
        "''",
        "\\n",
        "#",
        ": ",
        "[",
        "]",
        "é",
        "-",
    ]
    for _ in range(1500):
        inner = "".join(random.choices(pieces, k=random.randrange(5)))
        text = "key: " + random.choice(["[{}]", "'{}'", '"{}"']).format(inner)
        with suppress(Unreadable):
            assert frontmatter.parse(text, ())["key"].value == parse_yaml(text, typed=False).value["key"], (
                text
            )
