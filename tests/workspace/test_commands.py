from podium.client.slash_commands import find

COMMIT = """\
---
description: Commit: all of it
argument-hint: [message] [--amend]
allowed-tools: Bash(git add:*), Read, TodoWrite
model: haiku
---
Commit $ARGUMENTS.
"""


def test_a_command_means_the_same_however_it_was_saved(site, saved):
    site.write(".claude/commands/git/Commit.MD", saved(COMMIT))
    workspace = site.trusted()
    spec = find(workspace, "commit")
    assert (spec.name, spec.description, spec.hint) == (
        "git:Commit",
        "Commit: all of it",
        "[message] [--amend]",
    )
    assert spec.allow == ("shell__run(git add *)",) and not workspace.problems
    file = workspace.read_command(spec)
    assert (file.body, file.model) == ("Commit $ARGUMENTS.", "haiku")


def test_each_grant_waits_for_trust_and_leaves_earlier_trust_alone(site):
    site.write("podium.toml", "[permissions]\nallow = ['web__fetch']")
    site.trusted()
    site.write(".claude/commands/commit.md", COMMIT)
    site.write(".claude/commands/look.md", "---\nallowed-tools: [Read, Grep]\n---\nLook.")
    site.write(".claude/skills/ship/SKILL.md", "---\nallowed-tools: Bash(${CLAUDE_SKILL_DIR}/go *)\n---\nGo.")
    workspace = site.load()
    assert workspace.withheld == [
        "let /commit use Bash(git add:*) without asking",
        "let /ship use Bash(${CLAUDE_SKILL_DIR}/go *) without asking",
    ]
    assert not workspace.commands["commit"].allow and "web__fetch" in workspace.settings.permissions.allow
    assert site.trusted().commands["ship"].allow == (f"shell__run({site.root}/.claude/skills/ship/go *)",)
    site.write(".claude/commands/commit.md", COMMIT.replace("git add:*", "*"))
    assert not site.load().commands["commit"].allow and site.load().commands["ship"].allow


def test_clashes_keep_every_command_within_reach(site):
    for name in (
        "../home/.claude/commands/both.md", "../home/.claude/commands/mine.md", "../podium/commands/own.md",
        ".claude/commands/both.md", ".claude/commands/diff.md", ".claude/commands/code-review.md",
        ".claude/commands/pdf.md", ".claude/skills/pdf/SKILL.md", ".podium/commands/twice.md",
        ".claude/commands/twice.md", ".claude/commands/README.md",
    ):  # fmt: skip
        site.write(name, "Go.")
    workspace = site.load()
    sources = {name: each.source for name, each in workspace.commands.items() if each.source != "bundled"}
    assert sources == {
        "both": ".claude/commands/both.md",
        "mine": str(site.home / ".claude/commands/mine.md"),
        "own": str(site.config / "commands/own.md"),
        "project:diff": ".claude/commands/diff.md",
        "code-review": ".claude/commands/code-review.md",
        "pdf": ".claude/skills/pdf/SKILL.md",
        "project:pdf": ".claude/commands/pdf.md",
        "twice": ".podium/commands/twice.md",
    }
    assert sorted(map(str, workspace.problems)) == [
        ".claude/commands/diff.md: /diff is a command of the console, so this one is /project:diff.",
        ".claude/commands/pdf.md: /pdf is the skill in .claude/skills/pdf/SKILL.md, "
        "so this one is /project:pdf.",
        ".claude/commands/twice.md: Skipped. The name 'twice' is taken by .podium/commands/twice.md. "
        "Rename one.",
    ]


def test_a_skill_keeps_its_name_from_a_command_of_its_own_scope(site):
    site.write(".claude/skills/kit/.claude-plugin/plugin.json", "{}")
    for top, name in ((".claude", "diff"), (".claude/skills/kit", "ship")):
        site.write(f"{top}/commands/{name}.md", "---\nallowed-tools: Bash(ls)\n---\nGo.")
        site.write(f"{top}/skills/{name}/SKILL.md", "Go.")
    workspace = site.load()
    assert {name: each.kind for name, each in workspace.commands.items() if each.source != "bundled"} == {
        "project:diff": "skill",
        "project:commands:diff": "command",
        "kit:ship": "skill",
        "kit:commands:ship": "command",
    }
    assert find(workspace, "ship").kind == "skill" and find(workspace, "commands:ship").kind == "command"
    assert [each.split()[1] for each in workspace.withheld] == [
        "/kit:commands:ship",
        "/project:commands:diff",
    ]


def test_what_cannot_be_honoured_is_named(site):
    causes = {
        "empty.md": ("\n", "Skipped. The command is empty"),
        "open.md": ("---\nmodel: x\nGo.", "Skipped. The front matter never ends"),
        "binary.md": (b"\x89PNG\r\n\x1a\n" + bytes(40) + bytes(range(255)), "Skipped. This is binary data"),
        "notes.md.txt": ("Go.", "Skipped. A command is a Markdown file"),
        "ps.md": ("---\nshell: powershell\n---\nGo.", "Skipped. Podium runs shell lines with bash"),
        "limit.md": ("---\ndisallowed-tools: Bsah\n---\nGo.", "Skipped. Cannot disallow 'Bsah'"),
        "tool.md": ("---\nallowed-tools: Bsah\n---\nGo.", "'Bsah' in allowed-tools is not applied"),
        "key.md": ("---\nhooks:\n  Stop: []\n---\nGo.", "'hooks' is ignored"),
        "effort.md": ("---\neffort: huge\n---\nGo.", "effort is ignored"),
    }
    for name, (text, _) in causes.items():
        site.write(f".claude/commands/{name}", text)
    workspace = site.load()
    said = {each.source.rpartition("/")[2]: each.message for each in workspace.problems}
    assert {name: said[name][: len(cause)] for name, (_, cause) in causes.items()} == {
        name: cause for name, (_, cause) in causes.items()
    }
    assert {name for name, each in workspace.commands.items() if each.source != "bundled"} == {
        "tool",
        "key",
        "effort",
    }


def test_agents_cannot_rewrite_a_linked_command(site):
    target = site.write("prompts/ship.md", "Go.")
    (site.root / ".claude/commands").mkdir(parents=True)
    (site.root / ".claude/commands/ship.md").symlink_to(target)
    assert target in site.load().protected
