"""Choosing a sandbox, real tools inside it, and `srt` in bubblewrap's place."""

import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from podium_servers.shell import bubblewrap, namespaces, sandbox, srt
from tests.bundled_servers.kit import Sleeper, call, ok, refused
from tests.support.harness import eventually
from tests.tools.mcp.installs import npm_path, python_with

needs_bubblewrap = pytest.mark.skipif(bool(bubblewrap.obstacle()), reason="bubblewrap does not run here")


@pytest.fixture
def config(config, root):
    (home := root.parent / "home").mkdir()
    return replace(config, scratch=root / "data/scratch", env={**config.env, "HOME": str(home)})


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is for Linux")
@pytest.mark.parametrize(("switch", "advice"), [("1", "sudo apparmor_parser -r"), ("0", "Permission denied")])
def test_a_blocked_bubblewrap_comes_with_its_fix(tmp_path, monkeypatch, switch, advice):
    (program := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'uid map: Permission denied' >&2; exit 1\n")
    program.chmod(0o755)
    (tmp_path / "switch").write_text(f"{switch}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "_APPARMOR", tmp_path / "switch")
    assert advice in bubblewrap.obstacle.__wrapped__()


@needs_bubblewrap
async def test_a_client_cannot_grant_itself_access_by_argument(config, root):
    assert "Nobody here can grant" in await refused(config, "shell.run", command="touch a", access=["host"])
    assert not (root / "a").exists()


@needs_bubblewrap
async def test_without_shared_namespaces_tmp_and_caches_still_last(config, monkeypatch):
    monkeypatch.setattr(bubblewrap, "can_share", lambda: False)
    await ok(config, "shell.run", command="mkdir -p $XDG_CACHE_HOME && echo kept > $XDG_CACHE_HOME/a")
    assert await ok(config, "shell.run", command="cat $XDG_CACHE_HOME/a") == "kept\n"


@needs_bubblewrap
async def test_a_cache_shows_the_users_files_and_keeps_its_changes_while_idle(config, root, monkeypatch):
    if "--overlay" not in subprocess.check_output(["bwrap", "--help"], text=True):
        pytest.skip("this bubblewrap has no overlays")
    monkeypatch.setattr(namespaces, "_IDLE_SECONDS", 0)
    (cache := root.parent / "home/.cache").mkdir()
    (cache / "old").write_text("downloaded\n")
    await ok(config, "shell.run", command="echo added >> ~/.cache/old")
    await eventually(lambda: not any(root in folder.parents for folder in list(namespaces._open)))
    assert await ok(config, "shell.run", command="cat ~/.cache/old") == "downloaded\nadded\n"
    assert (cache / "old").read_text() == "downloaded\n"


@pytest.mark.slow
@needs_bubblewrap
async def test_uv_runs_offline(config, root):
    uv = shutil.which("uv") or Path(python_with("uv", "uv==0.9.5")).with_name("uv")
    (root.parent / "home/.cache/uv").mkdir(parents=True)
    (root / "pyproject.toml").write_text('[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3"\n')
    command = f"{uv} run -q --offline --python {sys.executable} python -c 'print(6 * 7)'"
    assert await ok(config, "shell.run", command=command) == "42\n"


@pytest.mark.slow
@pytest.mark.timeout(900)
@needs_bubblewrap
async def test_srt_confines_commands_where_bubblewrap_is_missing(config, root, monkeypatch, request):
    path = npm_path("@anthropic-ai/sandbox-runtime@0.0.84")
    monkeypatch.setenv("PATH", path)
    monkeypatch.setattr(bubblewrap, "obstacle", lambda: "bubblewrap is not installed")
    srt.obstacle.cache_clear()
    request.addfinalizer(srt.obstacle.cache_clear)
    config = replace(config, env={**config.env, "PATH": path})
    assert sandbox.describe(config) == "Sandboxed by srt: writes to the workspace only, no network"
    (root / "private").mkdir()
    for name in (".env", "private/a", "podium.toml"):
        (root / name).write_text("private words")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    rules = {"podium/closed": ["private/*"]}

    await ok(config, "shell.run", command='echo "it\'s kept!" > $TMPDIR/note; touch made')
    assert await ok(config, "shell.run", command="cat $TMPDIR/note") == "it's kept!\n"
    script = "cat .env private/a data/journal; touch ../escaped .git/new; echo x > podium.toml; exit 7"
    text = await refused(config, "shell.run", rules, command=script)
    assert text.startswith("Exit code 7.") and "private words" not in text and "private notes" not in text
    assert not (root.parent / "escaped").exists() and not (root / ".git/new").exists()
    assert (root / "podium.toml").read_text() == "private words"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await refused(config, "shell.run", command=f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")

    commit = "git add made && git -c user.name=A -c user.email=a@example.com commit -qm One"
    await call(config, "shell.run", {"podium/access": ["git"]}, command=f"{commit}; git config a.b c")
    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=root) == b"One\n"
    assert "[a]" not in (root / ".git/config").read_text()
    await refused(config, "shell.run", {"podium/frozen": True}, command="touch frozen")

    sleeper = Sleeper()
    await ok(config, "shell.run", command=str(sleeper), background=True)
    await eventually(sleeper.running)
    await ok(config, "shell.stop", job="j1")
    await eventually(lambda: not sleeper.running())
    assert sorted(os.listdir(root)) == [".env", ".git", "data", "made", "podium.toml", "private"]
