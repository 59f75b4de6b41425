"""How much of each request repeats the one before, over a coding conversation with 100 MCP tools installed.

python -m benchmarks.prompt_cache [--turns 50]
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
from collections import Counter
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path

from tests.support import crowd
from tests.support.endpoint import Endpoint, call, say
from tests.support.endpoint_script import Reply, Seen
from tests.support.harness import ScratchWorkspace, Team

REQUESTS = [
    "Rename the helper in {file} and run the tests",
    "Why does {file} return the wrong total? Fix it",
    "Update the docstring of {file}",
    "Search for callers of the function in {file}, and delete the dead branch",
    "Add validation to {file}, so that a customer cannot order zero items",
    "That broke the import in {file}. Restore it",
    "List what is left to do in {file}, then do the first thing",
]
ERRANDS = {
    12: ("Archive invoice 77", "office__archive_invoice"),
    25: ("Get rid of client 9's record", "office__delete_customer"),
    38: ("Create a ticket for the flaky test", "office__create_ticket"),
}
"""Turns that need an installed tool."""
FILES = 10


def source(number: int) -> str:
    """A module of 3 KB. The first has 60 KB, which is more than a result may hold."""
    function = "def total_{0}(items):\n    return sum(item.price * item.count for item in items) + {0}\n\n\n"
    return "VERSION = 0\n" + "".join(function.format(n) for n in range(35 if number else 700))


def prefix_order(seen: Seen) -> bytes:
    """The request in the order that providers cache it: tools, system prompt, messages."""
    return "".join(map(json.dumps, [seen.body.get("tools"), *seen.body["messages"]])).encode()


async def converse(place: ScratchWorkspace, turns: int) -> tuple[list[Seen], Counter[str]]:
    steps: list[Reply] = []

    def script(seen: Seen) -> Reply:
        if not seen.tools:
            return say("The user had several modules changed, and each change was checked.")
        if steps and (name := steps[0].calls[0].name) not in seen.tools:
            return call("find_tools", query=name.replace("_", " "))
        return steps.pop(0) if steps else say("Done. I changed one line, and the module still compiles.")

    with Endpoint(script) as endpoint:
        place.env |= endpoint.env()
        async with place.driver() as driver:
            team = Team(place, driver)
            for turn in range(turns):
                file = f"shop/module{turn % FILES}.py"
                text = REQUESTS[turn % len(REQUESTS)].format(file=file)
                steps += [
                    call("files__read", path=file),
                    call("files__edit", path=file, old="VERSION = ", new=f"VERSION = {turn} + "),
                    call("shell__run", command=f"wc -l {file}"),
                ]
                if turn in ERRANDS:
                    text, tool = ERRANDS[turn]
                    steps[:] = [call(tool, id="77")]
                if turn % 20 == 19:
                    place.write("AGENTS.md", f"Use type hints. Revision {turn}.\n")
                    await driver.runtime.refresh(force=True)
                shown = await (team.say(text) if turn else team.ask(text, yes=True))
                assert shown["status"] == "completed" and not steps, shown["waiting"]
            assert all(each["status"] == "done" for each in shown["tool_calls"]) and not endpoint.refusals
            stored = await driver.journal.read(team.run.state.id, 0)
        return endpoint.requests, Counter(json.loads(line)["type"] for _, line in stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--turns", type=int, default=50)
    turns = parser.parse_args().turns
    with tempfile.TemporaryDirectory() as scratch:
        place = ScratchWorkspace(Path(scratch))
        del place.env["PODIUM_EMBEDDER"]
        crowd.install(place, tools=100, skills=0, agents=0)
        place.write("AGENTS.md", "Use type hints.\n")
        for number in range(FILES):
            place.write(f"shop/module{number}.py", source(number))
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
            subprocess.run(["git", *command], cwd=place.root, env=place.env, check=True, capture_output=True)
        place.podium("tools", "--for", "warm the index")
        requests, events = asyncio.run(converse(place, turns))
    sent = [prefix_order(seen) for seen in requests]
    shared = [len(commonprefix(pair)) for pair in pairwise(sent)]  # noqa: RUF071
    breaks = sum(length < len(before) for length, before in zip(shared, sent, strict=False))
    tool_changes = sum(a.tools != b.tools for a, b in pairwise(requests))
    total = sum(map(len, sent))
    print(f"{turns} turns, {len(sent)} requests, {total:,} bytes")
    print(f"Repeating the previous request's prefix: {sum(shared) / total:.1%} (target 90%)")
    print(
        f"{breaks} requests changed the prefix: {tool_changes} tool lists, "
        f"{events['history.masked']} maskings, {events['history.compacted']} summaries"
    )


if __name__ == "__main__":
    main()
