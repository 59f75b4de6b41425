import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from podium.core.errors import UsageError
from podium.core.policy import Policy
from podium.workspace.claude_rules import Anchors, translate
from podium.workspace.edits.servers import add_server
from podium.workspace.trust import distrust

ANCHORS = Anchors(Path("/home/me/app"), Path("/home/me/app"), Path("/home/me"))
PROJECT, LOCAL = ".claude/settings.json", ".claude/settings.local.json"


def hits(rule, action, tool, subject):
    policy = Policy(**{action: translate(rule, action, ANCHORS)})
    verdict = policy.judge(tool, subject, default="ask" if action == "allow" else "allow")
    return verdict.action == action


def permissions(**lists):
    return json.dumps({"permissions": lists}, indent=1)


@pytest.mark.parametrize(
    ("action", "rule", "tool", "matched", "unmatched"),
    [
        ("deny", "Read(./private/**)", "files__read", ["private/a", "x/private/b/c"], ["privateer"]),
        ("deny", "Bash(rm\xa0*)", "shell__run", ["rm a"], ["rmdir a"]),
        ("deny", "Read(key.pem)", "files__write", ["key.pem", "a/key.pem"], ["monkey.pem"]),
        ("deny", "Edit(/src/**)", "files__write", ["src/a"], ["vendor/src/a"]),
        ("deny", "Read(~/**/*.pem)", "files__read", ["a.pem", "x/a.pem"], ["a.txt"]),
        ("deny", "Read(//home/*/app/notes)", "files__read", ["notes", "notes/a"], ["x/notes"]),
        ("deny", "Read(../app/x)", "files__read", ["x"], ["y"]),
        ("allow", "Edit(src/**)", "files__write", ["src/a/b"], ["vendor/src/a"]),
        ("allow", "Edit(docs/*.md)", "files__edit", ["docs/a.md"], ["docs/deep/a.md"]),
        ("allow", "Edit(//src/**)", "files__edit", [], ["src/a"]),
        ("allow", r"Edit(/\[old\] plans/**)", "files__edit", ["[old] plans/a"], ["o plans/a"]),
        ("allow", "Edit", "files__write", ["a"], []),
        ("allow", "Bash(ls:*)", "shell__run", ["ls", "ls -l"], ["lsof", "ls && rm a"]),
        ("allow", "Bash(git * main)", "shell__run", ["git merge main"], ["git merge dev"]),
        ("allow", "Bash(ls a?)", "shell__run", [], ["ls ab"]),
        ("ask", "Bash(git push *)", "shell__run", ["git push", "cd a; git -C . push x"], ["git pull"]),
        ("deny", "Bash(timeout:*)", "shell__run", ["timeout 3 x"], ["ls"]),
        ("deny", "Web*", "web__search", ["a"], []),
        ("deny", "mcp__*", "github__merge", ["a"], []),
        ("allow", "mcp__github", "github__merge", ["a"], []),
        (
            "allow",
            "WebFetch(domain:*.a.test)",
            "web__fetch",
            ["https://x.a.test"],
            ["https://b.test/.a.test/"],
        ),
        (
            "deny",
            "WebFetch(domain:a.test)",
            "web__fetch",
            ["https://A.test", "http://a.test:81/x", "https://u@a.test./", "https://a.test?q"],
            ["https://a.tested/"],
        ),
    ],
)
def test_a_rule_means_what_it_means_there(action, rule, tool, matched, unmatched):
    assert [each for each in matched + unmatched if hits(rule, action, tool, each)] == matched


NAMES = st.sampled_from(["a", "b", "a.md", "b.py"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(["", "/"]),
    st.lists(NAMES | st.sampled_from(["*", "**", "*.md", "?"]), min_size=1, max_size=3),
    st.lists(NAMES, min_size=1, max_size=4),
)
def test_a_grant_is_never_wider_than_gitignore_and_a_restriction_never_narrower(anchor, names, path):
    pattern, path = anchor + "/".join(names), "/".join(path)
    spec = GitIgnoreSpec.from_lines([pattern])
    # Git also ignores whatever is inside an ignored folder.
    if any(spec.match_file(str(each)) for each in (Path(path), *Path(path).parents[:-1])):
        assert hits(f"Edit({pattern})", "deny", "files__edit", path)
    else:
        assert not hits(f"Edit({pattern})", "allow", "files__edit", path)


def test_restrictions_hold_at_once_and_each_grant_waits_for_trust(site, saved):
    text = permissions(deny=["Read(./private/**)"], allow=["Bash(make:*)"], additionalDirectories=["../lib"])
    site.write(PROJECT, saved(text))
    before = site.load()
    assert "files__read(**/private/**)" in before.settings.permissions.deny
    assert before.settings.permissions.allow == before.settings.permissions.folders == ()
    assert before.withheld[0] == f"allow Bash(make:*) without asking ({PROJECT})"
    after = site.trusted().settings.permissions
    assert (after.allow, after.folders) == (("shell__run(make *)",), (str(site.root.parent / "lib"),))


def test_a_new_grant_withholds_only_itself(site):
    site.write("podium.toml", 'permissions.allow = ["a__b"]')
    site.write(LOCAL, permissions(allow=["Bash(make)"]))
    site.trusted()
    site.write(LOCAL, permissions(allow=["Bash(make)", "Bash(curl *)"]))
    add_server(site.load(), "db", {"command": "db-server"}, user=False)
    workspace = site.load()
    assert workspace.settings.permissions.allow == ("a__b", "shell__run(make)") and "db" in workspace.servers
    assert workspace.withheld == [f"allow Bash(curl *) without asking ({LOCAL})"]


def test_the_users_own_grants_are_trusted_once_for_every_workspace(site, tmp_path):
    site.write(site.home / PROJECT, permissions(allow=["Bash(make)"], deny=["Read(/keys/**)"]))
    assert site.load().settings.permissions.allow == ()
    assert f"files__read(/{site.home}/.claude/keys/**)" in site.trusted().settings.permissions.deny
    site.root = tmp_path / "other"
    site.root.mkdir()
    assert site.load().settings.permissions.allow == ("shell__run(make)",)
    distrust(site.load().paths)
    assert site.load().settings.permissions.allow == ()


def test_whatever_cannot_be_honoured_is_named_with_its_line(site):
    lists = {
        "deny": ["Raed(x)", "Agent(model:opus)", "Read(!x)", "Bash(rm", "TodoWrite", "Agent(writer)"],
        "allow": ["*", "Write(docs/**)", "WebFetch(domain:a.*)", "WebFetch(a.test)"],
    }
    table = {"permissions": lists | {"defaultMode": "bypassPermissions"}, "statusLine": {}}
    site.write(PROJECT, json.dumps(table, indent=1))
    workspace, problems = site.trusted(), site.problems()
    assert workspace.settings.permissions.allow == () and "writer" not in workspace.agents
    assert f"{PROJECT}:4: The deny rule 'Raed(x)' is not applied." in problems and "'Read'" in problems
    named = [*lists["deny"][:-1], *lists["allow"]]
    assert all(f"'{rule}'" in problems for rule in named) and "Agent(writer)" not in problems
    assert "defaultMode" in problems and "statusLine" in problems


@pytest.mark.parametrize(
    "text", ['{"permissions": {"deny": ["a" "b"]}}', '["deny"]', '{"permissions": {"deny": 1}}']
)
def test_a_broken_file_stops_the_load_rather_than_lose_its_rules(site, text):
    site.write(PROJECT, text)
    with pytest.raises(UsageError, match=r"\.claude/settings\.json:1: "):
        site.load()


def test_a_broken_file_that_forbids_nothing_does_not_stop_podium(site):
    site.write(PROJECT, '{"permissions": {"allow": ["Bash"')
    (site.root / LOCAL).symlink_to("gone")
    assert not site.trusted().settings.permissions.allow
    assert "Skipped. This is not valid JSON" in site.problems() and "points to nothing" in site.problems()
