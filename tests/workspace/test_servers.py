import json

import pytest

from podium.workspace.mcp_config import client_file


def server(site, entry, **env):
    site.write(".mcp.json", json.dumps({"mcpServers": {"db": entry}}))
    return site.trusted(**env).servers["db"]


def test_comments_commas_and_variables_as_any_editor_saves_them(site, saved):
    text = """{
      // Café
      "servers": {
        "db": {"command": "npx", "args": ["${A}", "${B:-x}", "${env:A}", "${workspaceFolder}/é", 5,],},
        /* Needs a token */
        "web": {"url": "https://a.test//mcp", "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
      },
    }"""
    site.write(".mcp.json", saved(text))
    workspace = site.trusted(A="a")
    db, web = workspace.servers.values()
    assert (db.args, db.disabled) == (("a", "x", "a", f"{site.root}/é", "5"), None)
    assert "WEB_TOKEN is not set" in web.disabled and "WEB_TOKEN" in str(*workspace.problems)
    workspace = site.load(A="a", WEB_TOKEN="t")
    assert (workspace.servers["web"].headers, workspace.problems) == ({"Authorization": "Bearer t"}, [])


def test_vs_codes_inputs_and_env_file(site):
    entry = {
        "command": "x",
        "envFile": "${workspaceFolder}/db.env",
        "env": {"B": "${input:b}", "C": "${input:api-key}"},
    }
    site.write(
        ".vscode/mcp.json", json.dumps({"inputs": [{"id": "b", "default": "2"}], "servers": {"db": entry}})
    )
    path = site.write("db.env", "A=1\nB=0")
    assert "API_KEY is not set" in site.trusted().servers["db"].disabled
    workspace = site.load(API_KEY="3")
    assert workspace.servers["db"].env == {"A": "1", "B": "2", "C": "3"} and path in workspace.protected
    path.write_text("NODE_OPTIONS=--require ./other.js")
    assert workspace.changed() and not site.load(API_KEY="3").trusted


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"url": "http://a.test"}, {"transport": "auto"}),
        ({"type": "streamable-http", "serverUrl": " http://a.test "}, {"transport": "http", "url": "http://a.test"}),
        ({"type": "SSE", "url": "http://a.test", "timeout": 30000}, {"transport": "sse", "timeout": 30}),
        ({"url": "http://a.test", "auth": {"CLIENT_ID": "c", "scopes": ["a", "b"]}},
         {"oauth": {"client_id": "c", "scope": "a b"}}),
        ({"command": "npx -y 'a b'", "autoApprove": ["x"]}, {"command": "npx", "args": ("-y", "a b")}),
        ({"command": "/My Tools/run", "args": ["x"]}, {"command": "/My Tools/run", "args": ("x",)}),
        ({"command": "x", "env": {"PORT": 80, "ON": True}}, {"env": {"PORT": "80", "ON": "true"}}),
        ({"command": "x", "disabled": True}, {"disabled": "It is switched off in .mcp.json."}),
    ],
)  # fmt: skip
def test_dialects(site, entry, expected):
    spec = server(site, entry)
    assert {key: getattr(spec, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ('{"comand": "x"}', "Did you mean 'command'?"),
        ("{}", "neither a command nor a url"),
        ('{"type": "ws", "url": "ws://a.test"}', "'ws' is not supported"),
        ('{"url": "a.test"}', "url is not valid"),
        ('{"command": "x", "env": ["A"]}', "'env' must be an object"),
        ('"npx x"', "A server is a name and an object"),
    ],
)
def test_one_bad_server_leaves_the_rest(site, entry, reason):
    site.write(".mcp.json", f'{{"mcpServers": {{\n"good": {{"command": "x"}},\n"bad": {entry}}}}}')
    workspace = site.trusted()
    (problem,) = workspace.problems
    assert (list(workspace.servers), problem.line) == (["good"], 3) and reason in problem.message


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        ('{"mcpServers": {\n"a": {}\n"b": {}}}', 3, "missing comma"),
        ('{"mcpServers": {\n"a": {"command": "C:\\Tools\\x.exe"}}}', 2, "lone backslash"),
        ('{"mcpServers": {\n"a": {"command": "x"},\n"a": {}}}', 3, "'a' appears twice"),
        ("{\n“mcpServers”: {}}", 2, "curly quotes"),
        ('{\n"mcp_servers": {"a": {"command": "x"}}}', 2, "Did you mean 'mcpServers'?"),
        ("[]", 1, "Write the file as"),
    ],
)
def test_a_broken_file_is_named_with_its_line(site, text, line, reason):
    site.write(".mcp.json", text)
    (problem,) = site.load().problems
    assert (problem.source, problem.line) == (".mcp.json", line) and reason in problem.message


def test_other_clients_files_are_read_only_when_the_user_lists_them(site):
    clients = ["claude-desktop", "claude-code", "cursor", "vscode"]
    for client in clients:
        projects = {
            str(site.root): {"mcpServers": {"here": {"command": "x"}}},
            "/other": {"mcpServers": {"no": {}}},
        }
        content = {"theme": "dark", "mcpServers": {client: {"command": "x"}}, "projects": projects}
        site.write(client_file(client, site.home, site.env), json.dumps(content))
    site.write("podium.toml", f"mcp.import = {clients}")
    assert site.trusted().servers == {} and "[mcp] is ignored in a workspace" in site.problems()
    site.write(site.config / "podium.toml", f"mcp.import = {clients}")
    assert set(site.load().servers) == {*clients, "here"}


def test_a_servers_credentials_are_secrets(site):
    entries = {
        "a": {"url": "http://a.test?api_key=q-12345678", "headers": {"Authorization": "Bearer h-12345678"}},
        "b": {
            "command": "x",
            "args": ["--token=a-12345678"],
            "env": {"PG_PASSWORD": "e-12345678", "MODE": "read-only"},
        },
    }
    site.write(".mcp.json", json.dumps({"mcpServers": entries}))
    assert site.load().secrets == {f"{kind}-12345678" for kind in "qhae"}
