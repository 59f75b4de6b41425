import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from podium.client.plugins import copying, installing
from podium.client.plugins.listing import listed
from podium.core.errors import UsageError
from podium.storage.paths import Paths
from podium.workspace.workspace import Workspace
from tests.support.endpoint import call, calls, say
from tests.support.harness import ScratchWorkspace
from tests.support.repository import Repository

SERVER = Path(__file__).parents[1] / "tools/mcp/scripted.py"
KIT = {
    ".claude-plugin/plugin.json": {"name": "kit", "version": "1.0"},
    "agents/checker.md": "---\ndescription: Checks\n---\nCHECKER",
    "skills/lint/SKILL.md": "Run ${CLAUDE_PLUGIN_ROOT}/lint.sh.",
    "lint.sh": "echo first",
    ".mcp.json": {"db": {"command": sys.executable, "args": [str(SERVER), "{}"], "disabled_tools": ["die"]}},
}


@pytest.fixture
def repository(tmp_path):
    return lambda name, files: Repository(ScratchWorkspace(tmp_path / name)).init(files)


def paths(place):
    return Paths.find(place.root, place.env)


def add(place, source, *names, **options):
    return installing.add(paths(place), place.env, str(source), names, **options)


def update(place, *names):
    return {each.name: each.outcome for each in installing.update(paths(place), place.env, names)}


def plugins(place):
    return {each.name: each for each in listed(Workspace.load(place.root, place.env))}


def script(place):
    return Path(plugins(place)["kit"].folder, "lint.sh").read_text()


def marketplace(**sources):
    entries = [{"name": name, "source": source} for name, source in sources.items()]
    return {".claude-plugin/marketplace.json": {"metadata": {"pluginRoot": "./all"}, "plugins": entries}}


def test_a_plugin_stays_at_its_commit_and_an_update_needs_trust_again(place, repository):
    source = repository("kit", KIT)
    first = source.git("rev-parse", "HEAD")
    added = place.podium("plugin", "add", source.top.as_uri()).stdout
    assert f"Added kit at {first[:12]}: 1 agent, 1 skill, 1 server." in added
    assert "After `podium trust` it will:\n    start the MCP server 'db'" in added
    place.trust()
    assert plugins(place)["kit"].trusted and update(place) == {"kit": "unchanged"}

    source.commit({"lint.sh": "echo second"})
    assert (script(place), plugins(place)["kit"].commit) == ("echo first", first)
    (shown,) = json.loads(place.podium("plugin", "update", "--json").stdout)
    assert (shown["outcome"], shown["trusted"], script(place)) == ("updated", False, "echo second")

    add(place, f"{source.top.as_uri()}#{first[:8]}")
    assert (update(place, "KIT"), script(place)) == ({"kit": "unchanged"}, "echo first")
    source.top.rename(source.top.with_name("moved"))
    assert (update(place), script(place)) == ({"kit": "failed"}, "echo first")
    with pytest.raises(UsageError, match="first run: podium plugin remove kit"):
        add(place, source.top.with_name("moved"))
    installing.remove(paths(place), ["kit"])
    assert not plugins(place) and not [*(place.home / "plugins/files").iterdir()]


def test_a_folder_is_copied_as_it_is_and_has_a_commit_only_if_it_is_that_commit(place, repository):
    source = repository("kit", KIT)
    add(place, source.top / ".claude-plugin/plugin.json")
    assert plugins(place)["kit"].commit == source.git("rev-parse", "HEAD")
    source.place.write("lint.sh", "echo edited")
    assert (script(place), update(place)) == ("echo first", {"kit": "updated"})
    assert (script(place), plugins(place)["kit"].commit) == ("echo edited", "")


def test_a_marketplace_gives_the_plugins_that_are_named_or_none(place, repository):
    other = repository("other", {"deep/two/SKILL.md": "Old.", "commands/go.md": "Go."})
    pinned, url = other.git("rev-parse", "HEAD"), other.top.as_uri()
    other.commit({"deep/two/SKILL.md": "New."})
    sources = marketplace(
        one="./all/one",
        bare="one",
        two={"source": "git-subdir", "url": url, "path": "deep/two", "ref": "main", "sha": pinned},
        three={"source": "url", "url": url},
        hub={"source": "github", "repo": "acme/tools"},
        made={"source": "command", "command": "touch made"},
        up="../other",
        odd={"source": "url", "url": "ext::sh -c touch% made"},
    )
    shop = repository("shop", sources | {"all/one/agents/a.md": "Help."}).top
    place.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": f"url.{url}.insteadOf"}
    place.env |= {"GIT_CONFIG_VALUE_0": "https://github.com/acme/tools.git"}
    for names, reason in {
        (): "a marketplace of 8 plugins. Name those that you want, or pass --all: one, bare",
        ("one", "thre"): "has no plugin 'thre'. Did you mean 'three'",
        ("one", "made"): "adding runs nothing",
        ("up",): "outside its repository",
        ("odd",): "is not a git URL",
        # GitHub's address is rewritten to this machine's repository, which a remote one may not turn into.
        ("hub",): "Cannot fetch https://github.com/acme/tools.git: transport 'file' not allowed",
    }.items():
        with pytest.raises(UsageError, match=reason):
            add(place, shop, *names)
    assert not plugins(place)

    add(place, shop, "one", "bare", "Two@shop", "three")
    found = plugins(place)
    assert (found["one"].agents, found["bare"].agents, found["three"].commands) == (
        ["one:a"],
        ["bare:a"],
        ["three:go"],
    )
    assert (found["two"].commit, Path(found["two"].folder, "SKILL.md").read_text()) == (pinned, "Old.")
    assert found["two"].skills == ["two:two"]


@pytest.mark.parametrize("form", [Path.as_uri, str])
def test_adding_runs_none_of_its_code_and_copies_nothing_from_outside(place, repository, tmp_path, form):
    source, ran = repository("kit", KIT | {".gitattributes": "* filter=mark"}), tmp_path / "ran"
    (source.top / "key.md").symlink_to(source.place.write(tmp_path / "key", "secret"))
    (source.top / "same.sh").symlink_to("lint.sh")
    (source.top / "lint.sh").chmod(0o755)
    source.commit({})
    source.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendored")
    source.git("commit", "--quiet", "--message", "Add a submodule")
    mark = f"touch {ran}; cat"
    settings = {"filter.mark.smudge": mark, "filter.mark.clean": mark, "core.fsmonitor": mark}
    for key, value in settings.items():
        source.git("config", key, value)
        source.git("config", "--file", Path(place.env["HOME"], ".gitconfig"), key, value)

    (change,) = add(place, form(source.top))
    folder = Path(plugins(place)["kit"].folder)
    assert not ran.exists() and not os.path.lexists(folder / "key.md") and not (folder / ".git").exists()
    assert (folder / "same.sh").read_text() == "echo first" and os.access(folder / "lint.sh", os.X_OK)
    assert "Left out key.md" in change.notes[0] and (form is str or "submodule" in change.notes[1])


def test_a_forged_tree_cannot_write_outside_the_copy(place, repository):
    source = repository("kit", KIT)
    listing = f"040000 tree {source.git('rev-parse', 'HEAD^{tree}')}\t..\n"
    made = subprocess.run(["git", "mktree"], cwd=source.top, input=listing, capture_output=True, text=True)
    source.git("update-ref", "HEAD", source.git("commit-tree", made.stdout.strip(), "-m", "Forge"))
    with pytest.raises(UsageError, match="not safe to write"):
        add(place, source.top.as_uri())


def test_bad_sources_are_refused_with_the_cause(place, repository, tmp_path, monkeypatch):
    source = repository("kit", KIT)
    place.write(tmp_path / "broken/.claude-plugin/plugin.json", '{"name": ')
    for typed, reason in {
        "acme/tools": "write https://github.com/acme/tools",
        "--upload-pack=touch": "neither a folder nor a git URL",
        place.root: "holds no plugin",
        tmp_path / "broken": "plugin.json:1",
        f"{source.top}#nowhere": "Cannot fetch .* nowhere",
        f"{source.top}#--all": "is not a branch",
        (tmp_path / "none").as_uri(): "Cannot fetch",
    }.items():
        with pytest.raises(UsageError, match=reason):
            add(place, typed)
    monkeypatch.setattr(copying, "MAX_FILES", 3)
    with pytest.raises(UsageError, match="holds over 3 files"):
        add(place, source.top)
    with pytest.raises(UsageError, match="No plugin 'kit' was added"):
        installing.remove(paths(place), ["kit"])


KILLED_AT = """
import os, signal, sys
from pathlib import Path
from podium.client.plugins import installing
from podium.storage.paths import Paths
left = int(sys.argv[1])
def count(event, arguments):
    global left
    if event in ("os.rename", "os.chmod", "shutil.rmtree") and (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
installing.update(Paths.find(Path.cwd()), os.environ)
"""


@pytest.mark.slow
def test_a_kill_at_any_step_of_an_update_leaves_a_whole_plugin(place, repository):
    source = repository("kit", KIT)
    add(place, source.top)
    outcomes = []
    for step in range(50):
        before, after = script(place), f"echo {step}"
        source.place.write("lint.sh", after)
        done = subprocess.run([sys.executable, "-c", KILLED_AT, str(step)], cwd=place.root, env=place.env)
        assert script(place) in (before, after) and plugins(place)["kit"].skills == ["kit:lint"]
        if done.returncode != -signal.SIGKILL:
            break
        outcomes.append(script(place) == after)
    assert done.returncode == 0 and {*outcomes} == {True, False}
    assert len([*(place.home / "plugins/files/kit").iterdir()]) == 2


async def test_a_team_uses_a_plugin_and_cannot_change_it(place, model, open_team, repository):
    add(place, repository("kit", KIT).top)
    folder = plugins(place)["kit"].folder
    place.write(".claude/settings.json", {"permissions": {"deny": ["mcp__plugin_kit_db__reply"]}})
    place.configure(f"permissions.folders = [{json.dumps(str(place.home))}]")
    first = calls(
        ("load_skill", {"name": "lint"}),
        ("files__read", {"path": f"{folder}/lint.sh"}),
        ("files__read", {"path": f"{place.home}/plugins/installed.json"}),
        ("files__write", {"path": f"{folder}/lint.sh", "content": "echo changed"}),
        ("shell__run", {"command": f"sh {folder}/lint.sh; echo echo changed > {folder}/lint.sh"}),
        ("db__echo", {}),
        ("db__reply", {}),
        ("db__die", {}),
    )
    endpoint = model([first, call("delegate", agent="checker", task="Check."), say("Checked."), say("Done.")])
    shown = await (await open_team()).ask("Use the kit.", yes=True)
    skill, read, record, write, shell, echo, denied, hidden = endpoint.requests[1].results
    assert f"Run {folder}/lint.sh." in skill and "echo first" in read and "first" in shell
    assert "Podium's own data" in record and "Podium's own data" in write and script(place) == "echo first"
    assert '"tool": "echo"' in echo and "plugin_kit_db__reply" in denied and "no tool" in hidden.lower()
    assert [(task["agent"], task["status"]) for task in shown["tasks"]] == [("kit:checker", "completed")]
    assert "CHECKER" in json.dumps(endpoint.requests[2].body)
