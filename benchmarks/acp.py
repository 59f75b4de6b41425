"""One task on a real outside agent, through Podium and through a bare ACP client. Start-up is left out.

    python -m benchmarks.acp [--agent qwen] [--delay 0.5]

The agent runs `--calls` commands, and asks permission for each. Its scripted model takes `--delay` seconds a
reply. Both sides keep one warm session and take turns. It runs where only loopback exists.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from acp import PROTOCOL_VERSION, schema, spawn_agent_process

from benchmarks import MISSED
from podium.team.known_agents import recognise
from tests.support import outside_programs as programs
from tests.support.endpoint import Endpoint, Reply, Seen, call, say
from tests.support.harness import ScratchWorkspace, Team
from tests.tools.mcp.installs import npm_path

TARGET = 1.2


class BareClient:
    async def session_update(self, **_: Any) -> None:
        pass

    async def request_permission(self, options: list[Any], **_: Any) -> schema.RequestPermissionResponse:
        chosen = next(option.option_id for option in options if option.kind == "allow_once")
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen)
        )


async def measure(place: ScratchWorkspace, options: argparse.Namespace) -> tuple[list[float], list[float]]:
    def script(seen: Seen) -> Reply:
        number = len(seen.results) % options.calls
        if seen.last_role == "tool" and not number:
            return say("Done.", delay=options.delay)
        line = f"echo {len(seen.results)} >> log.txt"
        asking = programs.shell("qwen", line) if options.agent == "qwen" else call("exec_command", cmd=line)
        return asking.using(delay=options.delay)

    with Endpoint(script) as endpoint:
        command = programs.set_up(place, options.agent, endpoint)
        place.agent("guest", acp=command)
        place.trust()
        known = recognise(command)
        same = [*command, *(known.confined if known else ())]
        bare_client: Any = BareClient()
        async with (
            place.driver() as driver,
            spawn_agent_process(bare_client, *same, env=place.env, cwd=place.root) as (agent, process),
        ):
            await agent.initialize(protocol_version=PROTOCOL_VERSION)
            session = (await agent.new_session(cwd=str(place.root), mcp_servers=[])).session_id
            team, bare, podium = Team(place, driver), list[float](), list[float]()
            for number in range(options.rounds + 1):
                began = time.perf_counter()
                await agent.prompt(
                    session_id=session, prompt=[schema.TextContentBlock(type="text", text="Work")]
                )
                middle = time.perf_counter()
                shown = await (team.say("@guest Work") if number else team.ask("@guest Work", yes=True))
                bare.append(middle - began)
                podium.append(time.perf_counter() - middle)
                assert shown["status"] == "completed", shown["answer"] or shown["interrupted"]
            # The agent itself would outlive its Node launcher.
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
    assert len(place.read("log.txt").split()) == 2 * (options.rounds + 1) * options.calls
    return bare[1:], podium[1:]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=("codex-acp", "qwen"), default="codex-acp")
    parser.add_argument("--calls", type=int, default=5)
    parser.add_argument("--delay", type=float, default=0.5)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if programs.INSIDE not in os.environ:
        npm_path(programs.PINS[options.agent])
        again = [*programs.NAMESPACES, sys.executable, "-m", "benchmarks.acp", *sys.argv[1:]]
        return subprocess.call(again, env=os.environ | {programs.INSIDE: "1"})
    with tempfile.TemporaryDirectory() as folder:
        times = asyncio.run(measure(ScratchWorkspace(Path(folder).resolve()), options))
    bare, podium = map(statistics.median, times)
    print(
        f"{options.agent}, {options.calls} commands, {options.delay:g} s a reply, median of {options.rounds}"
    )
    print(f"bare client {bare:.3f} s, Podium {podium:.3f} s: {podium / bare:.2f}x (target {TARGET}x)")
    return MISSED if podium > TARGET * bare else 0


if __name__ == "__main__":
    sys.exit(main())
