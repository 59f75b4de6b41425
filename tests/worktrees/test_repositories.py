"""Repositories as users have them, and the [worktree] settings."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from podium.core import commands
from podium.core.errors import UsageError
from podium.worktrees.repository import remove_run
from tests.support.endpoint import call, say
from tests.support.repository import Repository, ask, run_flow, shell

GUIDE = (Path(__file__).parents[2] / "docs/reference/worktrees.md").read_text()
PYTHON, NODE = re.findall(r"```toml\n(\[worktree\].*?)```", GUIDE, re.DOTALL)[:2]


def test_outside_a_repository_it_exits_2(place):
    flow = place.write("flow.json", {"steps": [shell("a", "touch made")]})
    assert "needs a git repository" in place.podium("run", "--worktree", "--flow", flow, code=2).stderr


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (("checkout", "--orphan", "fresh"), "no commits"),
        (("config", "user.name", ""), "git config user.name"),
        (("branch", "podium"), "Rename it"),
    ],
)
async def test_what_cannot_work_is_refused_before_anything_runs(repo, open_team, spoil, said):
    repo.git(*spoil)
    team = await open_team()
    with pytest.raises(UsageError, match=said):
        await run_flow(team, shell("a", "touch made"))
    assert not await team.driver.journal.runs(str(repo.top))


async def test_a_detached_head_a_stash_and_hooks_are_left_alone(repo, open_team):
    repo.git("switch", "--detach")
    repo.place.write("a.txt", "stashed")
    repo.git("stash")
    repo.place.write("staged.txt", "staged")
    repo.git("add", "staged.txt")
    for hook in ("post-checkout", "reference-transaction"):
        repo.place.write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch '{repo.top}/hooked'\n").chmod(0o755)
    repo.place.env["GIT_INDEX_FILE"] = str(repo.top / ".git/index")
    before, team = repo.checkout(), await open_team()
    shown = await run_flow(team, shell("a b..", "touch 'é \"x'"), shell("ünï", "rm a.txt"))
    assert repo.checkout() == before and repo.files(shown) == {r'"\303\251 \"x"'}

    await run_flow(team, shell("a", "touch x; exit 1"), shell("b", "touch y"))
    remove_run(team.session.workspace, team.run.id)
    assert not repo.worktrees() and team.run.id not in repo.git("for-each-ref")
    assert shown["branch"] in repo.git("branch")


async def test_a_subfolder_is_the_workspace(repo, open_team):
    repo.commit({"app/b.txt": "b\n"})
    repo.place.root = repo.top / "app"
    look = "cat ../a.txt b.txt > {0}; git log -1 --format=%s >> {0}; ! touch ../outside"
    shown = await run_flow(await open_team(), *(shell(name, look.format(name)) for name in "xy"))
    assert repo.files(shown) == {"a.txt", "app/b.txt", "app/x", "app/y"}, shown
    assert repo.read(shown, "app/x").startswith("one\ntwo\nthree\nb\n")


async def test_submodules_can_be_read_and_changes_in_them_are_not_lost_silently(repo, open_team, tmp_path):
    repo.git("clone", "--quiet", repo.top, tmp_path / "library")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "library", "lib")
    before = repo.commit({}).checkout()
    steps = shell("read", "cp lib/a.txt c.txt"), shell("write", "echo x > lib/a.txt"), shell("new", NESTED)
    shown = await run_flow(await open_team(), *steps)
    assert repo.read(shown, "c.txt") == "one\ntwo\nthree" and repo.checkout() == before
    assert "inside the submodule lib" in shown["answer"] and "repository of its own" in shown["answer"]
    assert len(repo.subjects(shown)) == 1


NESTED = "git init -q inner && git -C inner -c user.name=x -c user.email=x@y commit -q --allow-empty -m x"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
async def test_lfs_files_are_whole_in_worktrees_and_pointers_on_the_branch(repo, open_team):
    repo.git("lfs", "install", "--skip-repo")
    repo.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "big.bin": "payload"})
    team = await open_team()
    shown = await run_flow(team, shell("a", "cp big.bin seen.txt"), shell("b", "echo more > new.bin"))
    assert repo.read(shown, "seen.txt") == "payload" and "oid sha256:" in repo.read(shown, "new.bin")
    repo.git("config", "--global", "--remove-section", "filter.lfs")
    repo.place.env["GIT_CONFIG_NOSYSTEM"] = "1"
    with pytest.raises(UsageError, match="git lfs install"):
        await run_flow(await open_team(), shell("a", "true"))


async def test_setup_and_copy_need_trust_and_a_failed_setup_can_be_resumed(repo, open_team):
    repo.commit({".gitignore": "flow.json\npodium.toml\n*.local\ncache/\n"})
    for name in ("a.local", "cache/deep/x", "untracked.txt"):
        repo.place.write(name, "L\n")
    settings = "[worktree]\nsetup = '{}'\ncopy = ['*.local', 'cache/', 'untracked.txt', '../user']\n"
    repo.place.write("podium.toml", settings.format("exit 7"))
    assert (await run_flow(await open_team(), shell("a", "test ! -e a.local")))["status"] == "completed"

    repo.place.trust()
    team = await open_team()
    shown = await run_flow(team, *(shell(name, f"cat *.local cache/deep/x > {name}") for name in "xy"))
    assert "setup command `exit 7` failed" in shown["interrupted"]
    repo.place.configure(settings.format("echo S >> b.local"))
    await team.driver.runtime.refresh(force=True)
    shown = await team.send(commands.Resume())
    assert repo.read(shown, "y") == "L\nS\nL" and repo.files(shown) == {"a.txt", "x", "y"}


async def test_rules_approvals_and_instructions_follow_the_worktree(repo, model, open_team):
    repo.commit(
        {"AGENTS.md": "Committed rule.", "sub/AGENTS.md": "Nested rule.", "sub/x": "x", "key": "plum"}
    )
    repo.place.write("AGENTS.md", "Uncommitted rule.")
    repo.place.configure(f"[permissions]\nallow = ['shell__run']\ndeny = ['files__read({repo.top}/key)']")
    endpoint = model(
        [
            call("files__read", path="sub/x"),
            call("files__read", path="key"),
            call("shell__run", command=f"cat key {repo.top}/key; git status --short"),
            call("files__write", path="sub/new", content="made by the run"),
            say("Done."),
            say("Seen."),
        ]
    )
    team = await open_team()
    shown = await ask(team, "Go", yes=False)
    assert shown["waiting"][0]["title"].endswith("create sub/new")
    await team.decide("approve")
    opening = await team.session.parse("Look at @sub/new", run=team.run.state)
    await team.send(commands.Say(turn=opening.turn))
    assert opening.blobs == ["made by the run"]
    first, last = endpoint.requests[0], str(endpoint.requests[4].messages)
    assert "Committed rule." in first.system and f"worktrees/{team.run.id}/main" in first.system
    assert "Do not commit" in first.system and "Nested rule." in last and "plum" not in last


@pytest.mark.slow
async def test_the_guides_python_example_tests_the_worktrees_code(place, open_team):
    test = "import unittest, shop\nclass T(unittest.TestCase):\n  def test(self): assert shop.PRICE > 0\n"
    files = {"src/shop.py": "PRICE = 1\n", "tests/test_shop.py": test}
    repo = Repository(place).init(files | {".gitignore": ".venv\n__pycache__\nflow.json\npodium.toml\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", place.root / ".venv"], check=True)
    # This file is all that an editable install of a src layout amounts to.
    (next(place.root.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{place.root}/src\n")
    place.env["PATH"] = f"{place.root}/.venv/bin:{place.env['PATH']}"
    place.configure(PYTHON)
    steps = shell("bad", "echo PRICE = -1 > src/shop.py"), shell("good", "echo PRICE = 2 > src/other.py")
    probe = shell("probe", "python -c 'import sys; print(sys.prefix); import shop'")
    shown = await run_flow(await open_team(), *steps, probe)
    results = {task["step"]: task["result"] for task in shown["tasks"]}
    assert "AssertionError" in results["bad"] and len(repo.subjects(shown)) == 1
    assert f"{place.root}/.venv" in results["probe"] and "No module named 'shop'" in results["probe"]

    place.env["PYTHONPATH"] = f"{place.root}/src"
    own = shell("own", "echo PRICE = 42 > src/shop.py; python -c 'import shop; print(shop.PRICE)'")
    assert "42" in (await run_flow(await open_team(), own))["answer"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
async def test_the_guides_node_example_tests_the_worktrees_code(place, open_team):
    place.write("package.json", {"name": "top", "workspaces": ["shop"], "scripts": {"test": "node test.js"}})
    place.write("shop/package.json", {"name": "shop", "version": "1.0.0"})
    subprocess.run(["npm", "install", "--offline", "--no-audit"], cwd=place.root, env=place.env, check=True)
    files = {"shop/index.js": "exports.price = 1", "test.js": "require('assert')(require('shop').price > 0)"}
    repo = Repository(place).init(files | {".gitignore": "node_modules\nflow.json\npodium.toml\n"})
    place.configure(NODE)
    place.env["npm_config_update_notifier"] = "false"
    steps = shell("bad", "echo 'exports.price = -1' > shop/index.js"), shell("good", "touch shop/README")
    shown = await run_flow(await open_team(), *steps)
    assert "AssertionError" in shown["answer"] and repo.subjects(shown) == ["good: touch shop/README"], shown
