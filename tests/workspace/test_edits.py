import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from podium.core.errors import UsageError
from podium.workspace.edits.agents import add_remote, remove_remote, set_draining
from podium.workspace.edits.library import save_skill
from podium.workspace.edits.servers import add_server, remove_server
from podium.workspace.edits.settings import init, save_model, save_rule
from podium.workspace.settings import Settings
from podium.workspace.skills import skill_body


def test_the_starter_changes_nothing_and_every_example_in_it_is_valid(site):
    path = init(site.load())
    assert site.load().settings.model_dump() == Settings().model_dump() and site.load().trusted
    with pytest.raises(UsageError, match="already exists"):
        init(site.load())
    path.write_text(re.sub(r"(?m)^# (?=\w+ = |\[)", "", path.read_text()))
    workspace = site.trusted()
    assert list(workspace.remotes) == ["billing"] and workspace.problems == []


def test_saving_a_model_keeps_comments_and_line_endings(site):
    path = site.write(site.config / "podium.toml", b"# Mine\r\n[limits]\r\nturns = 3 # few\r\n")
    save_model(site.load(), "openai/gpt-4.1", "http://localhost:1/v1")
    workspace = site.load()
    assert workspace.settings.model_options[workspace.model].base_url == "http://localhost:1/v1"
    assert b"# Mine\r\n" in path.read_bytes() and b"turns = 3 # few\r\n" in path.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("comment", ["# Mine", "# José, 中文"])
def test_settings_with_no_byte_order_mark_open_and_keep_their_encoding(site, encoding, comment):
    path = site.write(site.config / "podium.toml", f"{comment}\r\n[limits]\r\nturns = 3\r\n".encode(encoding))
    save_model(site.load(), "openai/gpt-4.1", None)
    workspace = site.load()
    assert (workspace.model, workspace.settings.limits.turns, workspace.problems) == ("openai/gpt-4.1", 3, [])
    assert f"{comment}\r\n" in path.read_bytes().decode(encoding)


def test_a_refused_change_leaves_no_file(site):
    with pytest.raises(UsageError, match="not a URL"):
        save_model(site.load(), "m", "localhost")
    with pytest.raises(UsageError, match="neither a command nor a url"):
        add_server(site.load(), "db", {}, user=True)
    with pytest.raises(UsageError, match="is a local agent"):
        add_remote(site.load(), "coder", "http://a.test")
    with pytest.raises(UsageError, match="names no tool"):
        save_rule(site.load(), "")
    assert [path for path in site.root.parent.rglob("*") if path.suffix in (".toml", ".json")] == []


@pytest.mark.parametrize(
    "start", ["", 'remote_agents = {a = {url = "http://a.test"}}', 'remote_agents.a.url = "http://a.test"']
)
def test_the_users_own_changes_keep_trust(site, start):
    site.write("podium.toml", start)
    site.trusted()
    add_remote(site.load(), "pay", "http://one.test", token_env="PAY")
    add_remote(site.load(), "pay", "http://two.test")
    set_draining(site.load(), "pay", True)
    add_server(site.load(), "db", {"command": "x"}, user=False)
    workspace = site.load()
    pay = workspace.remotes["pay"]
    assert (pay.urls, pay.token_env, pay.draining) == (("http://one.test", "http://two.test"), "PAY", True)
    assert list(workspace.servers) == ["db"]
    remove_remote(site.load(), "pay")
    remove_server(site.load(), "db")
    workspace = site.load()
    assert workspace.trusted and "pay" not in workspace.remotes and not workspace.servers


def test_a_change_never_vouches_for_someone_elses(site):
    stale = site.load()
    site.write("podium.toml", "sandbox.enabled = false")
    add_server(stale, "here", {"command": "x"}, user=False)
    add_server(stale, "mine", {"command": "x"}, user=True)
    workspace = site.load()
    assert workspace.settings.sandbox.enabled and list(workspace.servers) == ["mine"]


def test_removing_a_server_does_not_trust_the_namesake_that_it_hid(site):
    site.write(".mcp.json", '{"mcpServers": {"db": {"command": "unseen"}}}')
    site.write(".podium/mcp.json", '{"mcpServers": {"db": {"command": "seen"}}}')
    remove_server(site.trusted(), "db")
    assert not site.load().servers and "unseen" in site.load().withheld[0]


def test_a_replica_does_not_hide_the_agent_in_the_other_file(site):
    add_remote(site.load(), "pay", "http://one.test", token_env="PAY", user=True)
    with pytest.raises(UsageError, match="pass --user"):
        add_remote(site.load(), "pay", "http://two.test")
    assert site.load().remotes["pay"].token_env == "PAY"


def test_other_tools_files_and_comments_are_never_rewritten(site):
    site.write(".mcp.json", '{"mcpServers": {"db": {"command": "x"}}}')
    with pytest.raises(UsageError, match=r"is set in \.mcp\.json"):
        remove_server(site.load(), "db")
    site.write(".podium/mcp.json", "// Keep me\n{}")
    with pytest.raises(UsageError, match="has comments"):
        add_server(site.load(), "db", {"command": "x"}, user=False)


def test_nothing_is_written_through_a_link_out_of_the_workspace(site):
    site.home.mkdir()
    (site.root / ".podium").symlink_to(site.home)
    with pytest.raises(UsageError, match="outside the workspace"):
        add_server(site.load(), "db", {"command": "x"}, user=False)
    assert list(site.home.iterdir()) == []


def test_rules_saved_at_once_are_all_kept(site):
    workspace, rules = site.load(), {f"server__tool{index}" for index in range(8)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rule: save_rule(workspace, rule), rules))
    assert set(site.load().settings.permissions.allow) == rules


def test_a_drafted_skill_is_saved_as_strict_yaml_under_its_name(site):
    draft = (
        "```markdown\n---\nname: other\ndescription: Use for: logs\nuser-invocable: false\n---\nRotate.\n```"
    )
    path = save_skill(site.load(), "tidy", draft)
    header = yaml.safe_load(path.read_text().split("---")[1])
    assert header == {"name": "tidy", "description": "Use for: logs", "user-invocable": False}
    assert skill_body(site.load().skills["tidy"]) == "Rotate."
    for name, text, reason in (("tidy", draft, "already exists"), ("new", "Rotate.", "needs a description")):
        with pytest.raises(UsageError, match=reason):
            save_skill(site.load(), name, text)
