import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from podium_servers.shared.process_ledger import Ledger, reap
from podium_servers.shell import sandbox
from tests.bundled_servers.kit import Sleeper
from tests.support.harness import eventually

GOLDEN = Path(__file__).parents[1] / "golden/children-v1.json"
OWNER = """
import os, pathlib, sys
from podium_servers.shell.process import Command, ServerConfig
root, ledger = map(pathlib.Path, sys.argv[1:3])
config = ServerConfig(
    root, protected=(root / "podium.toml",), env=os.environ, ledger=ledger, sandbox=sys.argv[3] == "True"
)
Command(config, sys.argv[4], 300).outcome.result()
"""


async def crash(config, sandboxed, script, sleeper):
    arguments = [config.root, config.ledger, str(sandboxed), script]
    with subprocess.Popen([sys.executable, "-c", OWNER, *arguments]) as owner:
        try:
            await eventually(lambda: sleeper.running() and list(config.ledger.glob("*.json")))
            assert reap(config.ledger) == []
            assert sleeper.running()
        finally:
            owner.kill()


@pytest.mark.parametrize("leader_exits", [False, True])
async def test_a_dead_owners_group_is_stopped(config, leader_exits):
    sleeper = Sleeper()
    await crash(config, False, f"{sleeper} & until [ -e go ]; do sleep 0.02; done", sleeper)
    if leader_exits:
        leader = psutil.Process(json.loads(next(config.ledger.glob("*.json")).read_text())["pid"])
        (config.root / "go").touch()
        await eventually(lambda: gone(leader))
    assert sleeper.running()
    [line] = reap(config.ledger)
    assert line.startswith("Stopped") and str(sleeper) in line
    assert not sleeper.running()
    assert os.listdir(config.ledger) == []


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(not sandbox.available(), reason="bubblewrap does not run here")
async def test_a_sandbox_dies_with_its_owner_and_leaves_no_configuration(config):
    sleeper = Sleeper()
    await crash(config, True, f"touch podium.toml; {sleeper}", sleeper)
    await eventually(lambda: not sleeper.running() and os.listdir(config.root) == ["data"])


@pytest.mark.parametrize("change", [{"started": 0.5}, {"boot": "earlier"}])
def test_a_pid_that_was_used_again_is_spared(tmp_path, change):
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as bystander:
        try:
            Ledger(tmp_path).add(bystander.pid, "old")
            [file] = tmp_path.iterdir()
            entry = json.loads(file.read_text())
            assert entry.keys() == json.loads(GOLDEN.read_text()).keys()
            assert file.stat().st_mode & 0o777 == 0o600
            file.write_text(json.dumps({**entry, "owner_started": 0.5, **change}))
            assert reap(tmp_path) == []
            assert bystander.poll() is None and not file.exists()
        finally:
            bystander.kill()


def test_old_damaged_and_newer_records(tmp_path):
    shutil.copy(GOLDEN, tmp_path / "1.json")
    (tmp_path / "2.json").write_text("{")
    (tmp_path / "3.json").write_text('{"version": 2}')
    damaged, newer = reap(tmp_path)
    assert "damaged" in damaged and "newer" in newer
    assert os.listdir(tmp_path) == ["3.json"]
