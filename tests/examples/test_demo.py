import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from podium.cli import demo
from tests.core.flows.kit import run_saved, waiting
from tests.examples.kit import EXAMPLES, rows
from tests.support.harness import wait_for
from tests.tui.kit import console


async def test_the_demo_needs_no_model_or_trust_and_stops_twice(place, open_team, monkeypatch):
    for name, value in place.env.items():
        monkeypatch.setenv(name, value)
    demo.prepare(place.root)
    team = await open_team()
    assert not team.driver.runtime.workspace.withheld and not team.driver.runtime.workspace.problems
    assert waiting(await run_saved(team, *demo.FLOW)) == [("manual_review", "checkpoint")]
    assert waiting(await team.decide("approve")) == [("pay", "approval")]
    assert (await team.decide("approve"))["status"] == "completed"
    assert rows(place, "payments") == [(1002, 89900)]


@pytest.mark.slow
def test_without_a_terminal_the_demo_says_so(place):
    assert "needs a terminal" in place.podium("demo", code=2).stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_both_demos_run_from_a_wheel_in_a_real_terminal(place, tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, EXAMPLES.parent]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    env = place.env | {"PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path), "LANG": "C.UTF-8"}

    def tmux(*words):
        command = ["tmux", "-S", "socket", *words]
        return subprocess.run(command, cwd=place.root, env=env, capture_output=True, text=True).stdout

    def screen():
        return tmux("capture-pane", "-p", "-J")

    def approve(asking, then):
        wait_for(lambda: asking in screen())
        # The key is ignored for a moment after a request appears.
        wait_for(lambda: then in screen() or tmux("send-keys", "C-y"))

    tmux("new-session", "-d", "-x", "150", "-y", "42", f"'{sys.executable}' -m podium demo; cat")
    try:
        approve("Go on although 'risk' failed?", then="wants to call orders__pay")
        approve("wants to call orders__pay", then="We have refunded $899.00")
        tmux("send-keys", "C-q")
        folder = wait_for(lambda: re.search(r"cd (\S+podium-demo-\S+) && podium resume", screen()))[1]
        run = re.search(r"podium replay (\w+)", screen())[1]
        wait_for(lambda: "podium demo team" in screen())
        tmux("new-window", f"'{sys.executable}' -m podium demo team; cat")
        wait_for(lambda: "model-written replies" in screen() and "Give the report" in screen())
        tmux("send-keys", "+", "+", "+")
        wait_for(lambda: "7 files" in screen())
        tmux("send-keys", "C-q")
        wait_for(lambda: "That was a recording" in screen())
        # A terminal that is closed meanwhile leaves no scratch journal either.
        tmux("new-window", f"'{sys.executable}' -m podium demo team")
        wait_for(lambda: "Give the report" in screen())
    finally:
        tmux("kill-server")
    assert (Path(folder) / "orders.db").exists()
    wait_for(lambda: [*tmp_path.glob("podium-demo-*")] == [Path(folder)])
    assert place.show(run)["usage"]["model_calls"] == 0


async def test_the_refund_is_readable_and_lists_no_idle_agents(place, monkeypatch):
    for name, value in place.env.items():
        monkeypatch.setenv(name, value)
    demo.prepare(place.root)
    async with console(place, size=(160, 48), flow=demo.FLOW) as c:
        await c.sees("Go on although 'risk' failed?", "amount: $899.00", "needs no agent")
        assert "idle" not in c.text and '"order"' not in c.text
