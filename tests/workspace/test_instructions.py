import json
import re

import pytest

from podium.core.policy import Verdict
from podium.workspace.instructions.selection import BUDGET_CHARS, origin


def marks(selection):
    return re.findall("<(.*?)>", selection.text)


def standing(site):
    return marks(site.load().instructions.selected)


def touched(workspace, path):
    return marks(workspace.instructions.touched(workspace.root, [path], lambda _: Verdict("allow", "", "")))


def test_every_makers_files_are_read_from_the_users_to_the_nearest(site, saved):
    names = [
        "../home/.codex/AGENTS.md", "../home/.claude/CLAUDE.md", "../home/.claude/rules/a.md",
        "../podium/AGENTS.md", ".github/copilot-instructions.md", ".cursorrules", "AGENTS.md", "CLAUDE.md",
        ".claude/CLAUDE.md", ".claude/rules/deep/b.md", "CLAUDE.local.md",
    ]  # fmt: skip
    for name in names:
        site.write(name, saved(f"<{name}>\n<!-- for people -->\n"))
    workspace = site.load()
    assert marks(workspace.instructions.selected) == names and not workspace.problems
    assert "From ~/.claude/CLAUDE.md:\n" in workspace.instructions.selected.text


def test_a_text_is_given_once_however_it_is_shared(site):
    site.write("AGENTS.md", "# AGENTS.md\n<shared>\n")
    site.write("CLAUDE.md", "@AGENTS.md\n")
    site.write(".github/copilot-instructions.md", b"# Copilot\r\n\r\n<shared>\r\n")
    site.write(".claude/rules/ts.md", "---\npaths: '**/*.ts'\n---\n<shared>")
    site.write("sub/CLAUDE.md", "@../AGENTS.md\n<sub>")
    (site.root / "CLAUDE.local.md").symlink_to("AGENTS.md")
    workspace = site.load()
    assert workspace.instructions.selected.text == "From AGENTS.md:\n# AGENTS.md\n<shared>"
    assert touched(workspace, "sub/a.ts") == ["sub"] and not workspace.problems


def test_imports_nest_four_deep_and_survive_cycles(site):
    site.write("CLAUDE.md", "<0> See @docs/1.md. Not `@docs/code.md`, @alice or @types/node. @docs/gone.md")
    site.write("docs/code.md", "<code>")
    for number in range(1, 6):
        site.write(f"docs/{number}.md", f"<{number}> @{number + 1}.md @../CLAUDE.md @{number}.md")
    workspace = site.load()
    assert marks(workspace.instructions.selected) == ["0", "1", "2", "3", "4"]
    assert origin(workspace.instructions.selected.sources[2]) == "docs/2.md, imported by docs/1.md"
    gone, deep = map(str, workspace.problems)
    assert gone.startswith("CLAUDE.md: Skipped the import @docs/gone.md. There is no such file")
    assert deep.startswith("docs/4.md: Skipped the import @5.md. Imports nest at most 4 deep")
    site.write("docs/3.md", "<new>")
    assert workspace.changed()


def test_an_import_stays_in_the_workspace_and_within_the_rules(site):
    outside = site.write("../home/notes.md", "<outside>")
    for name in (".env", "private/a.md", "customers/b.md", "behind.md"):
        site.write(name, f"X=<{name}>" + " @../behind.md" * name.startswith("private"))
    (site.root / "link.md").symlink_to(outside)
    (site.root / "keys.md").symlink_to(".env")
    site.write(".claude/rules/ok.md", "<ok>")
    (site.root / ".claude/rules/linked.md").symlink_to(outside)
    site.write(".claude/settings.json", json.dumps({"permissions": {"deny": ["Read(./private/**)"]}}))
    rules = "[permissions]\nask = ['files__read(/customers/*)']\n"
    site.write("podium.toml", rules)
    site.write(
        "CLAUDE.md",
        f"<top> @~/notes.md @../home/notes.md @{outside} @link.md "
        "@.env @keys.md @private/a.md @customers/b.md",
    )
    assert marks(site.trusted().instructions.selected) == ["top", "ok"]
    problems = site.problems()
    assert problems.count("leads outside the workspace") == 5 and problems.count("holds secrets") == 2
    assert (
        "import of private/a.md. Denied by" in problems and "import of customers/b.md. The rule" in problems
    )

    site.write("podium.toml", f"{rules}allow = ['files__read({outside})']")
    assert "outside" not in standing(site)
    assert marks(site.trusted().instructions.selected).count("outside") == 1


def test_the_users_own_file_imports_from_anywhere_and_excludes_hold(site):
    site.write("../home/.claude/CLAUDE.md", "@~/notes.md")
    site.write("../home/notes.md", "<notes>")
    site.write(".claude/rules/other-team.md", "<other>")
    site.write(".claude/settings.local.json", json.dumps({"claudeMdExcludes": ["**/other-*.md"]}))
    assert standing(site) == ["notes"] and not site.problems()


@pytest.mark.parametrize(
    ("name", "header", "hit", "miss"),
    [
        (".claude/rules/a.md", 'paths:\n  - "src/**/*.{ts,tsx}"\n  - "*.md"', "src/a/b.tsx", "docs/a.md"),
        (".claude/rules/a.md", "paths:\n  - **/*.py\n  - photos [2024/**", "photos [2024/a", "a.pyc"),
        (".claude/rules/a.md", "Paths: app/[id]/**, lib/*.{c,h}", "app/[id]/page.tsx", "lib/a/b.c"),
        (".claude/rules/a.md", "paths: [*.go, cmd/**]", "main.go", "x/main.go"),
        (".cursor/rules/a.mdc", "globs: {Makefile,go.mod}", "go.mod", "go.sum"),
        (".cursor/rules/a.mdc", "description:\nglobs: *.ts,*.tsx\nalwaysApply: false", "x/a.tsx", "a.js"),
        (".cursor/rules/a/RULE.md", 'globs: ["api/**", "!api/gen/**"]', "api/a.py", "api/gen/a.py"),
        (".github/instructions/a.instructions.md", "applyTo: '**.go, **/*.{c,h}'", "x/y.h", "y.rs"),
        ("web/.cursor/rules/a.mdc", "globs: src/*.ts", "web/src/a.ts", "src/a.ts"),
    ],
)
def test_a_rule_limited_to_paths_waits_for_such_a_file(site, saved, name, header, hit, miss):
    site.write(name, saved(f"---\n{header}\n---\n<rule>\n"))
    workspace = site.load()
    assert not workspace.instructions.selected.text and not workspace.problems
    assert (touched(workspace, hit), touched(workspace, miss)) == (["rule"], [])


def test_other_rules_apply_always_or_on_request_or_are_named(site):
    site.write(
        ".cursor/rules/always.mdc", "---\nglobs: *.ts\nalwaysApply: true\n---\n<always> @tsconfig.json"
    )
    site.write("tsconfig.json", "<config>")
    site.write(".cursor/rules/asked.mdc", "---\ndescription: Migrations\nglobs:\n---\n<asked>")
    site.write(".cursor/rules/manual.mdc", "<manual>")
    site.write(".cursor/rules/old.md", "<old>")
    site.write(".github/instructions/all.instructions.md", "---\napplyTo: '**'\n---\n<all>")
    site.write(".claude/rules/open.md", "---\npaths: x\n<open>")
    site.write(".claude/rules/wide.md", f"---\npaths: '{'{a,b}' * 30}'\n---\n<wide>")
    selected = site.load().instructions.selected
    assert marks(selected) == ["all", "always", "config"]
    assert "Read .cursor/rules/asked.mdc when this concerns your work: Migrations" in selected.text
    for cause in (
        "manual.mdc: Skipped. It applies only when",
        "ends with .mdc",
        "never ends",
        "fewer braces",
    ):
        assert cause in site.problems()


def test_the_nearest_instructions_come_last_and_whole(site):
    (site.root / ".git").mkdir()
    site.write("../AGENTS.md", "Outside the repository")
    site.write("AGENTS.md", "A general rule.\n" * 2500)
    site.write(".claude/rules/late.md", "A rule that does not fit. " * 20)
    site.write("app/AGENTS.md", "Use tabs here.")
    site.root /= "app"
    text = site.load().instructions.selected.text
    assert text.endswith("Use tabs here.") and "Outside" not in text and "From ../AGENTS.md" in text
    assert "characters were cut" in text and len(text) < BUDGET_CHARS + 300
    assert "did not fit: ../.claude/rules/late.md" in text
    assert "characters were cut" in site.problems() and "late.md: Skipped. Nearer" in site.problems()


def test_long_instructions_are_kept_when_they_are_the_nearest(site):
    site.write("agents.md", "A general rule.\n" * 2500)
    assert site.load().instructions.selected.text.count("A general rule.") == 2500


def test_nested_instructions_govern_their_own_folders(site):
    for name in ("AGENTS.md", "a/CLAUDE.md", "a/b/AGENTS.md", "a/b/CLAUDE.local.md", "c/AGENTS.md"):
        site.write(name, f"<{name}>")
    workspace = site.load()
    assert touched(workspace, "a/b/new.py") == ["a/CLAUDE.md", "a/b/AGENTS.md", "a/b/CLAUDE.local.md"]
    (site.root / "c/CLAUDE.md").symlink_to(site.write("../home/notes.md", "<outside>"))
    assert touched(workspace, "c") == ["c/AGENTS.md"]
    assert touched(workspace, "top.py") == touched(workspace, "../home/x") == []
