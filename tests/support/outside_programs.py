"""Other makers' ACP programs for the slow tests: pinned, in a private home, and able to reach only loopback.

    @loopback_only("codex-acp", "qwen")
    def test_something(place):
        with Endpoint([shell("codex-acp", "echo hi > a.txt"), say("Done.")]) as endpoint:
            place.agent("codex", acp=set_up(place, "codex-acp", endpoint))

The decorator installs the programs, and runs the test again in network and process namespaces of its own.
The test, its endpoints, Podium and the programs all run there, and whatever they leave running ends with it.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.endpoint import KEY, Endpoint, Reply, call
from tests.support.harness import ScratchWorkspace
from tests.tools.mcp.installs import npm_path

PINS = {
    "codex-acp": "@zed-industries/codex-acp@0.16.0",
    "qwen": "@qwen-code/qwen-code@0.24.4",
    "acpx": "acpx@0.19.1",
}
INSIDE = "PODIUM_TEST_LOOPBACK_ONLY"
# Bubblewrap would cover parts of /proc, and Podium's own sandbox could then not start inside.
NAMESPACES = [
    *("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *["--map-root-user"] * bool(os.geteuid()),
    # The shell stays as process 1, to reap orphans.
    *("sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && "$@"; exit', "sh"),
]
_CODEX = """\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
experimental_bearer_token = "{key}"
wire_api = "responses"
"""
_QWEN = {
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "openai"}},
    "tools": {"approvalMode": "default"},
    # These would make model requests of their own, and use up a script's replies.
    "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    "ui": {"enableFollowupSuggestions": False},
}


def loopback_only(*programs: str):
    """Make a slow test that runs where only loopback exists, with these of PINS installed."""

    def decorate(test):
        if INSIDE in os.environ:
            return pytest.mark.slow(test)

        @functools.wraps(test)
        def outside(**_):
            _require(programs)
            _run_inside(os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)"))

        # The limit leaves room for a first install. The test keeps its own limit inside.
        return pytest.mark.slow(pytest.mark.timeout(1200)(outside))

    return decorate


def _require(programs) -> None:
    try:
        assert shutil.which("unshare"), "This needs Linux, with util-linux and iproute2."
        tried = subprocess.run([*NAMESPACES, "true"], capture_output=True, text=True)
        assert not tried.returncode, f"This needs a network namespace. {tried.stderr}"
        for name in programs:
            npm_path(PINS[name])
    except (AssertionError, OSError, subprocess.SubprocessError) as error:
        give_up = pytest.fail if os.environ.get("PODIUM_TEST_REQUIRE_PROGRAMS") else pytest.skip
        give_up(f"Cannot run {', '.join(programs)} here: {error}")


def _run_inside(test: str) -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    options = ["-q", "-m", "slow", "--tb=short", "-p", "no:cacheprovider", "-p", "no:xdist"]
    done = subprocess.run(
        [*NAMESPACES, sys.executable, "-m", "pytest", *options, test],
        cwd=Path(__file__).parents[2],
        env=env | {INSIDE: "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode or "1 passed" not in done.stdout:
        pytest.fail(done.stdout, pytrace=False)


def set_up(place: ScratchWorkspace, name: str, endpoint: Endpoint | None = None) -> list[str]:
    """Put a program on the place's PATH, and return the command that starts it.

    An agent's settings and key go in the place's home, and make `endpoint` its model.
    """
    assert INSIDE in os.environ, "Decorate the test with @loopback_only."
    folders = [*npm_path(PINS[name]).split(os.pathsep), *place.env["PATH"].split(os.pathsep)]
    place.env |= {"PATH": os.pathsep.join(dict.fromkeys(folders)), "npm_config_offline": "true"}
    home = Path(place.env["HOME"])
    if name == "codex-acp":
        _save(home / ".codex/config.toml", _CODEX.format(url=endpoint.url, key=KEY))
    elif name == "qwen":
        auth = {"selectedType": "openai", "apiKey": KEY, "baseUrl": endpoint.url}
        settings = _QWEN | {"security": {"auth": auth}, "model": {"name": "scripted"}}
        _save(home / ".qwen/settings.json", json.dumps(settings))
        return [name, "--acp"]
    return [name]


def _save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def shell(name: str, command: str) -> Reply:
    """The reply with which an agent's model runs a command. The agent asks its client first."""
    if name == "qwen":
        return call("run_shell_command", command=command, is_background=False)
    return call("exec_command", cmd=command, sandbox_permissions="require_escalated", justification="May I?")
