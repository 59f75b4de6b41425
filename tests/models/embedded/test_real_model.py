"""The `podium` command with the real SmolLM2-1.7B: no key and no script."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from podium.models.embedded.engine import child_environment
from podium.models.embedded.installed import FALLBACK, InstalledModels
from podium.models.embedded.prepare import prepare

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
either_agent = pytest.mark.parametrize("agent", [(), ("--agent", "coder")], ids=["orchestrator", "coder"])
CACHE = Path(__file__).parents[3] / ".cache" / "podium"


@pytest.fixture
def podium(tmp_path, monkeypatch):
    # As after a fallback, so that `local` is the same model on a machine that could fetch the default.
    installed = InstalledModels(CACHE)
    prepare(FALLBACK, installed, print)
    installed.fell_back.touch()
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("notes.txt").write_text("The launch is on 14 March.\nThe budget owner is Priya.\n")
    env = child_environment() | {
        "PODIUM_MODEL": "local",
        "PODIUM_HOME": str(tmp_path / "home"),
        "PODIUM_CACHE": str(CACHE),
        "PODIUM_EMBEDDER": "none",
        "PODIUM_LOCAL_THREADS": os.environ.get("PODIUM_LOCAL_THREADS", ""),
    }

    def podium(*arguments, exits=0):
        command = [Path(sys.executable).with_name("podium"), *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout

    return podium


def calls(podium):
    return [
        (call["tool"], call["status"]) for call in json.loads(podium("show", "last", "--json"))["tool_calls"]
    ]


@either_agent
def test_it_answers_from_a_file(podium, agent):
    assert "Priya" in podium("run", *agent, "According to notes.txt, who owns the budget?")
    assert ("files__read", "done") in calls(podium)


@either_agent
def test_it_creates_a_file_only_after_approval(podium, agent):
    podium("run", *agent, "Create a file hello.txt containing the text: Hello, world", exits=3)
    assert not Path("hello.txt").exists()
    podium("approve", "last")
    assert podium("resume", "last").strip()
    assert "Hello, world" in Path("hello.txt").read_text()
    assert calls(podium).count(("files__write", "done")) == 1
