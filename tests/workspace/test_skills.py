import re

import pytest

from podium.core.errors import UsageError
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
        "CLAUDE.local.md",
        ".cursor/rules/new.mdc",
        ".claude/commands/git/new.md",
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
