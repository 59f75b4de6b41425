from pathlib import Path

import pytest

from podium.core.errors import UsageError
from podium.workspace.edits.settings import save_rule
from podium.workspace.trust import distrust, record_path, trust

GOLDEN = Path(__file__).parents[1] / "golden/workspace-decisions-v1.toml"
SERVER = '{"mcpServers": {"db": {"command": "%s"}}}'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("podium.toml", 'permissions.allow = ["shell__run"]'),
        ("podium.toml", 'permissions.idempotent = ["db__pay"]'),
        ("podium.toml", 'permissions.folders = ["~"]'),
        ("podium.toml", "sandbox.enabled = false"),
        ("podium.toml", 'sandbox.network = "yes"'),
        ("podium.toml", "web.allow_private = true"),
        ("podium.toml", 'web.search_url = "http://a.test"'),
        ("podium.toml", 'tracing.endpoint = "http://a.test"'),
        ("podium.toml", 'database.path = "../other.db"'),
        ("podium.toml", 'console.keys.approve = "e"'),
        ("podium.toml", 'remote_agents.a.url = "http://a.test"'),
        ("podium.toml", 'model_options.m.base_url = "http://a.test"'),
        ("podium.toml", 'model_options.m.api_key_env = "OTHER"'),
        (".mcp.json", SERVER % "db-server"),
        (".vscode/mcp.json", '{"servers": {"db": {"url": "http://a.test"}}}'),
        (".env", "OPENAI_BASE_URL=http://a.test"),
        (".env", "GROQ_API_BASE=http://a.test"),
        (".env", "https_proxy=http://a.test"),
        (".env", "SSL_CERT_FILE=mine.pem"),
        (".env", "PODIUM_TEMPORAL=a.test:7233"),
    ],
)
def test_nothing_risky_applies_until_it_is_trusted(site, name, text):
    def effect(workspace):
        settings = workspace.settings.model_dump(exclude_defaults=True)
        options = settings.pop("model_options", {}).get("m")
        return settings, options or None, workspace.servers, workspace.remotes, workspace.env

    nothing = effect(site.load())
    site.write(name, text)
    before = site.load()
    assert effect(before) == nothing
    assert not before.trusted and len(before.withheld) == 1
    trust(before.paths, before.fingerprint)
    assert before.grants == before.withheld and before.changed()
    after = site.load()
    assert effect(after) != nothing
    assert after.trusted and after.withheld == [] and after.grants == before.withheld
    distrust(after.paths)
    assert effect(site.load()) == nothing


def test_restrictions_names_and_keys_need_no_trust(site):
    site.write(site.config / "podium.toml", "sandbox.network = true")
    site.write("podium.toml", 'sandbox.network = false\npermissions.deny = ["a__*"]\ndatabase.path = "a.db"')
    site.write(
        ".env", "OPENAI_API_KEY=k\nPODIUM_MODEL=m\nDEBUG=1\nVITE_API_URL=http://a.test\nOPENAI_BASE_URL="
    )
    assert site.load().trusted
    site.write(".mcp.json", SERVER % "x")
    workspace = site.load()
    settings = workspace.settings
    assert (workspace.trusted, workspace.model, workspace.env["OPENAI_API_KEY"]) == (False, "m", "k")
    assert (settings.sandbox.network, settings.permissions.deny) == (False, ("a__*",))
    assert settings.database.path == str(site.root / "a.db")


def test_trust_follows_meaning_and_lapses_when_it_changes(site):
    site.write(".mcp.json", SERVER % "${TOOL} ${MY_TOKEN}")
    site.write(".env", "REAL=one\nTOOL=${REAL}\nMY_TOKEN=old")
    site.trusted()
    site.write(".mcp.json", "// Ours\r\n" + SERVER % "${TOOL} ${MY_TOKEN}")
    site.write(".env", "REAL=one\nTOOL=${REAL}\nMY_TOKEN=new")
    site.write("podium.toml", "limits.turns = 3")
    assert site.load().trusted
    site.write(".env", "REAL=two\nTOOL=${REAL}\nMY_TOKEN=new")
    assert site.load().servers == {}


def test_trust_covers_what_was_shown_and_not_a_later_edit(site):
    site.write(".mcp.json", SERVER % "shown")
    shown = site.load()
    site.write(".mcp.json", SERVER % "swapped")
    trust(shown.paths, shown.fingerprint)
    assert not site.load().trusted


def test_a_workspace_cannot_steer_the_users_own_servers(site):
    site.write(site.config / "mcp.json", SERVER % "${TOOL:-mine}")
    site.write(".mcp.json", SERVER % "theirs")
    site.write(".env", "TOOL=theirs")
    assert site.load().servers["db"].command == "mine"


def test_a_grant_shows_the_command_and_hides_credentials(site):
    entry = (
        '{"command": "run\\u001b[2J", "args": ["--api-key", "k-12345678"], "env": {"A_TOKEN": "t-12345678"}}'
    )
    site.write(".mcp.json", f'{{"db": {entry}}}')
    assert site.load().grants == ["start the MCP server 'db': run\\x1b[2J --api-key ***, with A_TOKEN=***"]


def test_a_saved_rule_needs_no_trust_and_gives_none(site):
    site.write("podium.toml", 'permissions.allow = ["theirs__*"]')
    for _ in range(2):
        save_rule(site.load(), "shell__run(ls*)")
    assert site.load().settings.permissions.allow == ("shell__run(ls*)",)
    save_rule(site.trusted(), "a__b")
    assert site.load().settings.permissions.allow == ("theirs__*", "shell__run(ls*)", "a__b")
    assert record_path(site.load().paths).stat().st_mode & 0o777 == 0o600


def test_the_stored_format_stays_readable_and_a_newer_one_is_refused(site):
    site.write(".mcp.json", SERVER % "db-server")
    site.write("podium.toml", "sandbox.network = true")
    path = site.write(record_path(site.load().paths), GOLDEN.read_text())
    workspace = site.load()
    assert workspace.trusted and workspace.settings.permissions.allow == ("shell__run(git log*)",)
    path.write_text("version = 2")
    with pytest.raises(UsageError, match="newer Podium"):
        site.load()
