"""The rig for other makers' programs: what they can reach, and that they work with the endpoint."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.endpoint import Endpoint, call, say
from tests.support.outside_programs import loopback_only, set_up, shell


@pytest.mark.parametrize("name", ["codex-acp", "qwen"])
@loopback_only("acpx", "codex-acp", "qwen")
def test_an_agent_completes_a_tool_call(place, name):
    with Endpoint([shell(name, "echo hello > made.txt"), say("It is made.")]) as endpoint:
        agent = shlex.join(set_up(place, name, endpoint))
        command = [*set_up(place, "acpx"), "--agent", agent, "--approve-all", "exec", "Make it."]
        done = subprocess.run(command, cwd=place.root, env=place.env, capture_output=True, text=True)
    assert endpoint.refusals == []
    assert done.returncode == 0 and "It is made." in done.stdout, done.stdout + done.stderr
    assert place.read("made.txt") == "hello\n"
    assert len(endpoint.requests) == 2


@loopback_only()
async def test_only_loopback_has_a_route_and_the_sandbox_works(place, model, open_team):
    assert Path("/proc/net/route").read_text().splitlines()[1:] == []
    model([call("shell__run", command="readlink /proc/self/ns/mnt > seen.txt"), say("Done.")])
    await (await open_team()).ask("Look.", yes=True)
    seen = place.read("seen.txt").strip()
    assert seen.startswith("mnt:") and seen != os.readlink("/proc/self/ns/mnt")
