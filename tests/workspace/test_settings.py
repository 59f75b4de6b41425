import os
import re

import pytest

from podium.core.errors import UsageError


def test_settings_and_keys_as_any_editor_saves_them(site, saved):
    site.write(
        "podium.toml", saved('model = " openai/x "\n# Café\n[permissions]\ndeny = "files__read(café/*)"\n')
    )
    site.write(".env", saved("export OPENAI_API_KEY = sk-12345678 # mine\nNAME='café noir'\n"))
    workspace = site.load()
    assert (workspace.model, workspace.settings.permissions.deny) == ("openai/x", ("files__read(café/*)",))
    assert (workspace.env["OPENAI_API_KEY"], workspace.env["NAME"]) == ("sk-12345678", "café noir")
    assert workspace.problems == workspace.withheld == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[limits]\n\nparalel = 2",
            "podium.toml:3: 'limits.paralel' is not a setting. Did you mean 'parallel'?",
        ),
        ("[limits]\nmax_cost = 2", "Did you mean 'cost'?"),
        ("\n[Permissions]\ndeny = []", ":2: 'Permissions' is not a setting. Did you mean 'permissions'?"),
        ('deny = ["shell__run"]', "Move it under [permissions]"),
        ('[limits]\nmodel = "x"', "Move it to the top"),
        ('[remote_agents."a.b"]\nurl = "http://x"\ntoken_evn = "T"', ":3: 'remote_agents.a.b.token_evn'"),
        ("[model_options.gpt-4.1]\nwindow = 1", "Put quotes around the model's name"),
        ('[permissions]\ndeny = [\n "a__b",\n "shell__run(rm",\n]', ":4: permissions.deny: The rule"),
        ("limits.parallel = 0", "limits.parallel must be greater than or equal to 1"),
        ('[sandbox]\nenabled = "maybe"', "must be true or false"),
        ("[remote_agents.a]\nurl = 'localhost:1'", "Start it with http://"),
        ("[remote_agents.a]", "needs an address"),
        ("model = “x”", "curly quotes"),
        ('[database]\npath = "C:\\Users\\x.db"', "backslash"),
        ("[web]\n[web]", ":2: This is not valid TOML"),
    ],
)
def test_a_broken_file_stops_the_load_and_names_the_cause(site, text, message):
    site.write("podium.toml", text)
    with pytest.raises(UsageError, match=re.escape(message)):
        site.load()


def test_the_workspace_overrides_values_and_adds_to_rules(site):
    text = 'model = "{0}"\n[permissions]\ndeny = ["{0}__*"]\n[limits]\nturns = {1}\n'
    site.write(site.config / "podium.toml", text.format("user", 1) + "hops = 2")
    site.write("podium.toml", text.format("here", 9))
    workspace = site.load()
    settings = workspace.settings
    assert (workspace.model, settings.limits.turns, settings.limits.hops) == ("here", 9, 2)
    assert settings.permissions.deny == ("user__*", "here__*")
    assert site.load(PODIUM_MODEL="local").model == "local"


def test_a_rule_that_would_match_nothing_is_mapped_or_reported(site):
    site.write("podium.toml", '[permissions]\ndeny = ["Bash(rm:*)",\n"files__wirte"]')
    assert site.load().settings.permissions.deny[0] == "shell__run(rm*)"
    assert re.search(r"podium.toml:3: .* Did you mean 'files__write'\?", site.problems())


def test_a_misnamed_file_is_reported(site):
    site.write("podium.toml.txt", "")
    assert "Rename it" in site.problems()


def test_the_process_wins_over_dotenv_and_is_never_changed(site):
    site.write(".env", "A=file\nset B=“${A}/x”\n\nsk-pasted-alone\nPODIUM_HOME=/elsewhere\n")
    before = dict(os.environ)
    workspace = site.load(A="process")
    assert (workspace.env["A"], workspace.env["B"]) == ("process", "process/x")
    assert workspace.paths.data == site.config and os.environ == before
    assert ".env:4: This line was skipped" in site.problems() and "never read" in site.problems()
    assert "sk-pasted" not in site.problems()


def test_keys_reach_no_child_and_are_known_for_redaction(site):
    site.write(site.config / "podium.toml", '[remote_agents.a]\nurl = "http://a.test"\ntoken_env = "BILLING"')
    site.write(".env", "STRIPE_SECRET=sk_live_123\nA_KEY=your-api-key-here\nDB_PASSWORD=postgres\nB_KEY=k1\n")
    plain = {"PATH": "/bin", "TOKENIZERS_PARALLELISM": "false", "GIT_CONFIG_KEY_0": "user.name"}
    keys = {
        "OPENAI_API_KEY": "sk-12345678",
        "BILLING": "b-12345678",
        "PODIUM_DATABASE_URL": "pg://u:p4ssw0rd@h/d",
    }
    workspace = site.load(**plain, **keys)
    assert workspace.child_env == site.env | plain
    assert workspace.secrets == {*keys.values(), "p4ssw0rd", "sk_live_123"}


def test_configuration_is_protected_even_through_a_link(site):
    (site.root / "podium.toml").symlink_to(site.write("conf/real.toml", ""))
    names = {str(path.relative_to(site.root)) for path in site.load().protected}
    assert names == {
        *("podium.toml", "conf/real.toml", ".podium", ".claude", ".agents/skills"),
        *(".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"),
        *(".github/agents", ".github/skills", ".codex/skills", ".codex/config.toml"),
    }
