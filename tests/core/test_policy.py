import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.policy import Policy, permits, suggest_rules
from podium.core.rules import Rule, parse, subject


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("github__*", Rule("github__*")),
        (" files__write( docs/* ) ", Rule("files__write", "docs/*")),
        ("shell__run(python -c 'f(1)')", Rule("shell__run", "python -c 'f(1)'")),
    ],
)
def test_a_rule_is_a_tool_and_an_optional_pattern(text, rule):
    assert parse(text) == rule == parse(str(rule))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no tool"),
        ("(ls)", "names no tool"),
        ("git log", "does not start with a tool name"),
        ("shell__run(ls", "must end with"),
        ("shell__run(ls) x", "must end with"),
        ("shell__run()", "empty pattern"),
    ],
)
def test_a_bad_rule_gets_its_cause_and_a_fix(text, cause):
    with pytest.raises(ValueError, match=f"{cause}.* Write"):
        parse(text)


TEXT = {"type": "string"}
ISSUE = {"properties": {"n": {"type": "integer"}, "query": TEXT, "repo": TEXT}, "required": ["n", "repo"]}


@pytest.mark.parametrize(
    ("tool", "arguments", "schema", "expected"),
    [
        ("files__write", {"content": "c", "path": "a"}, None, "a"),
        ("files__search", {"query": "q"}, None, "."),
        ("shell__run", {"url": "u", "command": "ls"}, None, "ls"),
        ("shell__run", {"command": ["ls"]}, None, None),
        ("database__query", {"note": "n", "sql": "select 1"}, None, "select 1"),
        ("x__y", {"n": 1, "a": "first", "b": "second"}, None, "first"),
        ("x__y", {"n": 1}, None, None),
        ("x__y", {"url": "decoy", "query": "decoy", "repo": "r"}, ISSUE, "r"),
        ("x__y", {"url": "decoy"}, ISSUE, None),
        ("x__y", {"b": "b", "a": "a"}, {"properties": {"a": {"anyOf": [TEXT, True]}, "b": TEXT}}, "a"),
    ],
)
def test_the_main_argument(tool, arguments, schema, expected):
    assert subject(tool, arguments, schema) == expected


def test_deny_beats_ask_beats_allow_beats_the_default():
    policy = Policy(["files__write(docs/*)"], ["files__*(docs/api/*)"], ["*(docs/api/keys*)"])
    paths = ["docs/api/keys.md", "docs/api/a.md", "docs/deep/a.md", "src/a.py"]
    verdicts = [policy.judge("files__write", path, default="ask") for path in paths]
    assert [(verdict.action, verdict.rule) for verdict in verdicts] == [
        ("deny", "*(docs/api/keys*)"),
        ("ask", "files__*(docs/api/*)"),
        ("allow", "files__write(docs/*)"),
        ("ask", "default"),
    ]
    assert policy.judge("files__read", "src/a.py", default="allow").action == "allow"


@pytest.mark.parametrize(
    ("rule", "text", "allows", "denies"),
    [
        ("files__read(./docs/)", "docs/a/b", True, True),
        ("files__read(**/*.md)", "a.md", True, True),
        ("files__read(docs/*)", "docs2/a", False, False),
        ("files__read(docs/*)", "Docs/a", False, True),
        ("files__list(docs/*)", "docs", False, True),
        ("files__read(docs)", "docs/a", False, True),
        ("database__execute(DROP *)", "  drop table t", False, True),
        ("web__fetch(https://a.test/*)", "https://a.test", True, True),
        ("web__fetch(https://a.test/*)", "https://a.test.b.test/", False, False),
        ("web__fetch(https://*.a.test/*)", "https://www.a.test/x?y", True, True),
        ("web__fetch(https://*.a.test/*)", "https://b.test/.a.test/", False, True),
        ("web__fetch(https://*.a.test/*)", "https://b.test?.a.test/", False, True),
        ("x__y(a*)", None, False, False),
    ],
)
def test_patterns_are_read_narrowly_to_allow_and_widely_to_deny(rule, text, allows, denies):
    tool = parse(rule).tool
    assert (Policy(allow=[rule]).judge(tool, text, default="ask").action == "allow") == allows
    assert (Policy(deny=[rule]).judge(tool, text, default="allow").action == "deny") == denies


@pytest.mark.parametrize(
    ("rules", "action"),
    [
        ({}, "deny"),
        ({"allow": ["*", "files__read", "files__read(*)", "files__read(app/*)", "files__read(*v)"]}, "deny"),
        ({"ask": ["files__read"]}, "deny"),
        ({"allow": ["files__write(*.env)", "files__read(.env)"]}, "deny"),
        ({"allow": ["files__read(app/.env)"]}, "allow"),
        ({"allow": ["files__read(*.env)"]}, "allow"),
        ({"allow": ["files__read"], "ask": ["files__read(*.env)"]}, "ask"),
        ({"allow": ["files__read(*.env)"], "deny": ["files__*(app/*)"]}, "deny"),
    ],
)
def test_a_secret_needs_a_rule_that_names_it(rules, action):
    assert Policy(**rules).judge("files__read", "app/.env", default="allow", secret=True).action == action


def test_added_rules_leave_the_original_and_its_denials_alone():
    policy = Policy(deny=["x__drop"])
    wider = policy.with_rules(["x__*"])
    assert policy.judge("x__add", None, default="ask").action == "ask"
    assert wider.judge("x__add", None, default="ask").action == "allow"
    assert wider.judge("x__drop", None, default="ask").action == "deny"


def test_suggestions_for_other_tools():
    assert suggest_rules("files__write", "app/[id].ts") == ("files__write(app/[[]id].ts)",)
    assert suggest_rules("web__fetch", "https://a.test/x?y") == ("web__fetch(https://a.test/*)",)
    assert suggest_rules("x__ping", None) == ("x__ping",)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.sampled_from(["files__write", "web__fetch", "x__y"]),
    st.sampled_from(["", "https://", "https://a.test"]),
    st.text("ab/.*?[]()!#\\ \n", min_size=1, max_size=8),
)
def test_a_suggested_rule_allows_the_same_call(tool, start, rest):
    policy = Policy(allow=suggest_rules(tool, start + rest))
    assert policy.judge(tool, start + rest, default="ask").action == "allow"
    assert policy.judge(tool, "other", default="ask").action == "ask"


def test_an_agents_tool_list():
    tools = ["files__read", "github__*", "shell__run(git log*)", "not a rule"]
    assert permits(None, "x__y")
    assert not permits([], "files__read")
    assert permits(tools, "files__read", "a")
    assert permits(tools, "github__issue")
    assert not permits(tools, "files__write")
    assert permits(tools, "shell__run")
    assert permits(tools, "shell__run", "git log -3")
    assert not permits(tools, "shell__run", "git log; touch x")
