import re

import pytest

from podium.agent.builtin_tools.skills import skill_text
from podium.core.errors import UsageError
from podium.workspace import instructions
from podium.workspace.skills import read_skill_file, skill_body, skill_files


def test_bundled_skills_have_every_file_that_they_name(site):
    skills = site.load().skills
    assert set(skills) == {"code-review", "debugging", "task-breakdown", "research-report"}
    for skill in skills.values():
        assert re.findall(r"`(references/.*?)`", skill_body(skill)) == skill_files(skill)
    assert "secret" in read_skill_file(skills["code-review"], "references/checklist.md")


def test_a_skill_as_any_editor_saves_it(site, saved):
    text = "---\ndescription: Café. Use for: logs #12\nUser-Invocable: no\n"
    text += "disable-model-invocation: true\n---\nGo\n"
    site.write(".agents/skills/ops/deep/tidy/Skill.md", saved(text))
    skill = site.load().skills["tidy"]
    assert (skill.description, skill_body(skill)) == ("Café. Use for: logs #12", "Go")
    assert (skill.user_invocable, skill.disable_model_invocation) == (False, True)


def test_a_body_is_read_when_it_is_used(site):
    path = site.write(site.home / ".claude/skills/tidy/SKILL.md", "# Tidy logs")
    skill = site.load().skills["tidy"]
    path.write_text("New")
    assert (skill.description, skill_body(skill)) == ("Tidy logs", "New")


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("../../../private.txt", "outside"),
        ("{root}/private.txt", "outside"),
        ("link.txt", "outside"),
        (".env", "hidden"),
        ("logo.png", "binary"),
        ("scripts/rum.py", "Did you mean 'scripts/run.py'?"),
    ],
)
def test_reading_is_confined_to_the_skills_text_files(site, file, reason):
    folder = site.write(".podium/skills/tidy/SKILL.md", "Go").parent
    for name, content in {"scripts/run.py": "pass", ".env": "A=b", "logo.png": b"PNG\0"}.items():
        site.write(folder / name, content)
    (folder / "link.txt").symlink_to(site.write("private.txt", "private"))
    skill = site.load().skills["tidy"]
    assert (skill_files(skill), read_skill_file(skill, "scripts\\run.py")) == (
        ["logo.png", "scripts/run.py"],
        "pass",
    )
    with pytest.raises(UsageError, match=re.escape(reason)):
        read_skill_file(skill, file.format(root=site.root))


def test_near_misses_are_reported(site):
    site.write(".claude/skills/loose.md", "Go")
    site.write(".claude/skills/empty/SKILL.md", "")
    assert "loose.md: Skipped. A skill is a folder" in site.problems()
    assert "SKILL.md:1: Skipped. The skill is empty" in site.problems()


def test_hundreds_of_agents_and_skills_all_load(site):
    for index in range(200):
        site.write(f".claude/agents/a{index}.md", "---\ndescription: An agent\n---\nGo")
        site.write(f".claude/skills/s{index}/SKILL.md", "---\ndescription: A skill\n---\nGo")
    workspace = site.load()
    assert (len(workspace.agents), len(workspace.skills), workspace.problems) == (207, 204, [])


@pytest.mark.parametrize(
    "name",
    [
        "podium.toml",
        ".env",
        ".mcp.json",
        "AGENTS.md",
        ".claude/agents/new.md",
        ".claude/skills/old/SKILL.md",
        ".claude/skills/a/b/SKILL.md",
        ".podium/flows/new.yaml",
        "../podium/podium.toml",
    ],
)
def test_a_change_is_noticed(site, name):
    site.write(".claude/skills/old/SKILL.md", "Go")
    workspace = site.load()
    site.write("src/main.py", "pass")
    assert not workspace.changed()
    site.write(name, "\n")
    assert workspace.changed()


def test_the_nearest_instructions_come_last_and_whole(site):
    (site.root / ".git").mkdir()
    site.write("../AGENTS.md", "Outside the repository")
    site.write("AGENTS.md", "A general rule.\n" * 2500)
    site.write("app/AGENTS.md", "Use tabs here.")
    site.root /= "app"
    workspace = site.load()
    text = workspace.instructions
    assert text.endswith("Use tabs here.") and "Outside" not in text
    assert "characters were cut" in text and len(text) < instructions.BUDGET_CHARS + 300
    assert "characters were cut" in str(*workspace.problems)


def test_long_instructions_are_kept_when_they_are_the_nearest(site):
    site.write("agents.md", "A general rule.\n" * 2500)
    assert site.load().instructions.count("A general rule.") == 2500


def test_a_skills_placeholders_are_filled_once(site):
    site.write(
        ".claude/skills/s/SKILL.md", "${CLAUDE_SKILL_DIR}/r $ARGUMENTS[1] <$ARGUMENTS[5]> $1: $ARGUMENTS"
    )
    skill = site.load().skills["s"]
    assert skill_text(skill, '$ARGUMENTS "b c"') == f'{skill.folder}/r b c <> $1: $ARGUMENTS "b c"'


def test_a_folder_without_agents_md_is_governed_by_its_claude_md(site):
    for name in (".claude/CLAUDE.md", "a/CLAUDE.md", "a/b/CLAUDE.md", "a/b/AGENTS.md"):
        site.write(name, f"<{name}>")
    workspace = site.load()
    assert re.findall("<(.*)>", workspace.instructions) == [".claude/CLAUDE.md"]
    assert re.findall("<(.*)>", workspace.nested_instructions("a/b/x.py")) == ["a/CLAUDE.md", "a/b/AGENTS.md"]
    site.write("CLAUDE.md", "<CLAUDE.md>")
    assert workspace.changed() and re.findall("<(.*)>", site.load().instructions) == ["CLAUDE.md"]


def test_nested_instructions_govern_their_own_folders(site):
    for folder in (".", "a", "a/b", "c"):
        site.write(f"{folder}/AGENTS.md", f"<{folder}>")
    workspace = site.load()
    assert re.findall("<(.*)>", workspace.nested_instructions("a/b/new.py")) == ["a", "a/b"]
    assert workspace.nested_instructions("top.py") == workspace.nested_instructions("../home/x") == ""
