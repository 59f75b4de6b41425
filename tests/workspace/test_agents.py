import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.workspace import frontmatter, tool_aliases
from podium.workspace.model_labels import ANTHROPIC_MODELS
from podium.workspace.problems import Unreadable

READ_ONLY = ("files__read", "files__search")


def agent(site, header, **env):
    site.write(".claude/agents/tidy.md", f"---\n{header}\n---\nYou tidy logs.\n")
    return site.load(**env).agents["tidy"]


def test_the_bundled_team_loads_cleanly_with_least_privilege(site):
    site.write("agents/impostor.md", "---\nname: impostor\n---\nHello")
    workspace = site.load()
    agents = workspace.agents
    assert set(agents) == {"orchestrator", "researcher", "coder", "reviewer", "debugger", "analyst", "writer"}
    assert workspace.problems == []
    assert len(agents.pop("orchestrator").prompt) < 2200
    for spec in agents.values():
        assert spec.capabilities and spec.description and len(spec.short_prompt) < 250
        assert set(spec.tools) < set(tool_aliases.BUNDLED_TOOLS)
    assert {name for name in agents if "files__write" in agents[name].tools} == {
        "coder",
        "debugger",
        "writer",
    }
    assert {name for name in agents if "web__fetch" in agents[name].tools} == {"researcher"}


def test_an_agent_as_any_editor_saves_it(site, saved):
    text = "---\nname: tidy\ndescription: Café logs. Use for: rotation\ntools: Read, Grep\n---\n"
    text += "Above\n---\nBelow\n"
    site.write(".claude/agents/deep/X.MD", saved(text))
    spec = site.load().agents["tidy"]
    assert (spec.description, spec.tools) == ("Café logs. Use for: rotation", READ_ONLY)
    assert spec.prompt == "Above\n---\nBelow"


@pytest.mark.parametrize(
    "header",
    [
        "tools: [Read, Grep]",
        "tools: [Read, Grep",
        "tools:\n  - Read\n  # why\n  - Grep",
        "tools:\n- Read\n- Grep",
        "tools:\n\t- Read\n\t- Grep",
        'Tools: "read grep"',
        "tools: Read, Grep # read-only",
        "tools: Read, Grep #Bash",
        "tools:Read,\n  Grep,",
        "tools：Read，Grep",
        "tools = “Read”, “Grep”",
        "allowed-tools: Read Grep TodoWrite",
        "description: Logs\n tools: Read, Grep",
        "description: >\n  Logs\n tools: Read, Grep",
        "description: Logs\ntools Read, Grep",
        "  description: Logs\n  tools: Read, Grep",
        'description: "Unclosed\ntools: Read, Grep',
        'description: Use it.\n<example>\nuser: "hi"\nuser: "again"\n</example>\ntools: Read, Grep',
        "description: |\n  tools: Bash\n  ---\ntools: Read, Grep",
        "作者: 李\ntools: Read, Grep",
        "tools:\n  read: true\n  grep: yes\n  bash: false",
        '{"tools": ["Read", "Grep"]}',
        "tols: Read, Grep",
    ],
)
def test_a_limit_on_tools_survives_any_spelling(site, header):
    assert agent(site, header).tools == READ_ONLY


@pytest.mark.parametrize(
    ("written", "tools"),
    [
        ("", ()),
        ("[]", ()),
        ("*", None),
        ("mcp__db__query, mcp__notes, db__*", ("db__query", "notes__*", "db__*")),
        ("Bash(git log:*), Edit(./docs/**)", ("shell__run(git log*)", "files__edit(docs/**)")),
        ("Teleport", ()),
        ("Bash(git log", ()),
    ],
)
def test_tool_names_are_mapped(site, written, tools):
    assert agent(site, f"tools: {written}").tools == tools


def test_an_unknown_tool_is_reported_with_its_line(site):
    assert agent(site, "name: tidy\ntools: Raed, Grep").tools == ("files__search",)
    assert "tidy.md:3: 'Raed' is not a tool that Podium knows. Did you mean 'Read'?" in site.problems()


def test_denied_tools(site):
    spec = agent(site, "disallowedTools: Bash, Edit(src/*)")
    assert (spec.tools, spec.denied_tools) == (
        None,
        ("shell__run", "files__edit(src/*)", "files__write(src/*)"),
    )
    assert "files__write" in agent(site, "permissionMode: plan").denied_tools


def test_model_aliases(site):
    assert agent(site, "model: inherit").model is None
    assert agent(site, "model: sonnet").model is None
    assert agent(site, "model: Opus", ANTHROPIC_API_KEY="k").model == ANTHROPIC_MODELS["opus"]
    site.write("podium.toml", '[models]\nsonnet = "openai/big"')
    spec = agent(site, "model: sonnet\nfallback: [haiku, ollama/qwen3:4b]", ANTHROPIC_API_KEY="")
    assert (spec.model, spec.fallback) == ("sonnet", ("ollama/qwen3:4b",))


def test_the_other_settings(site):
    spec = agent(
        site, "temperature: 0,5\nmaxTurns: 7\ncapabilities: log rotation, 日志\nskills: debugging, debuging"
    )
    assert (spec.temperature, spec.max_turns) == (0.5, 7)
    assert (spec.capabilities, spec.skills) == (("log rotation", "日志"), ("debugging",))
    assert "no skill 'debuging'. Did you mean 'debugging'?" in site.problems()
    assert agent(site, "temperature: warm").temperature is None
    assert "temperature 'warm' is ignored" in site.problems()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("tools: Read\n---\nBody", "no front matter"),
        ("---\ntools: Read\nBody", "never ends"),
        ("---\ntools: Read\ntools: Bash\n---\nBody", "also set on line 2"),
        ("---\ndisallowedTools: Wirte\n---\nBody", "Did you mean 'Write'?"),
        ("---\ndescription: 整理日志\n---\n".encode("gbk"), "Save the file as UTF-8"),
        (b"GIF89a\0\0\0", "binary"),
    ],
)
def test_what_cannot_load_is_listed_with_its_reason(site, content, reason):
    site.write(".podium/agents/bad.md", content)
    assert "bad" not in site.load().agents
    assert reason in site.problems()


def test_the_workspace_overrides_the_user_who_overrides_the_bundle(site):
    for folder, names in ((site.home / ".claude", "orchestrator coder"), (site.root / ".podium", "coder")):
        for name in names.split():
            site.write(folder / f"agents/{name}.md", f"---\n---\n{folder.name}")
    site.write(".claude/agents/twin.md", "---\nname: coder\n---\nTwin")
    agents = site.load().agents
    assert (agents["orchestrator"].prompt, agents["coder"].prompt) == (".claude", ".podium")
    assert "twin.md: Skipped. The name 'coder' is taken" in site.problems()


def test_links_are_followed_once_and_never_to_a_secret(site):
    shared = site.write(site.home / "shared/日志 整理.md", "---\ntools: Read\n---\nBody").parent
    key = site.write(site.home / "key.pem", "---\n---\nsecret")
    folder = site.root / ".claude/agents"
    folder.mkdir(parents=True)
    for name, target in {"shared": shared, "loop": folder, "gone.md": "nowhere", "key.md": key}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.md")
    workspace = site.load()
    assert [name for name, spec in workspace.agents.items() if spec.source != "bundled"] == ["日志-整理"]
    assert [os.path.basename(problem.source) for problem in workspace.problems] == [
        "gone.md",
        "key.md",
        "pipe.md",
    ]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from([*"\n\n :-[]{}\"'#|>&*!,\t\x07é", "tools", "name", "Read", "{{"])).map("".join)
)
def test_any_header_keeps_a_final_limit_or_is_refused(noise):
    try:
        entries = frontmatter.parse(f"name: {noise}\ntools: Grep", ("name", "tools"))
    except Unreadable as error:
        assert error.line
    else:
        assert entries["tools"].items() == ["Grep"]


def test_windows_1252_is_read_and_the_guess_is_reported(site):
    site.write(".podium/agents/old.md", "---\ndescription: Prüft Größen\n---\nGo".encode("cp1252"))
    site.write(".podium/agents/czech.md", "---\ndescription: Čte záznamy\n---\nGo".encode("cp1250"))
    assert site.load().agents["old"].description == "Prüft Größen"
    assert "czech.md: This is not UTF-8, so it was read as Windows-1252. Save the file" in site.problems()
