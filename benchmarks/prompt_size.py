"""What a one-tool request costs on a bare install, and with 1,000 tools, 200 skills and 200 agents.

python -m benchmarks.prompt_size [--tools 1000] [--skills 200] [--agents 200]
"""

import argparse
import tempfile
from pathlib import Path

from tests.support import crowd
from tests.support.endpoint import Endpoint, call, say
from tests.support.endpoint_script import Reply, Seen
from tests.support.harness import ScratchWorkspace


def measure(place: ScratchWorkspace, request: str, tool: str, **arguments: str) -> tuple[int, int]:
    """The scripted model uses the tool only once it is offered, and searches for it otherwise."""

    def script(seen: Seen) -> Reply:
        if any(result.startswith("<tool_output>") for result in seen.results):
            return say("Done.")
        return call(tool, **arguments) if tool in seen.tools else call("find_tools", query=tool)

    del place.env["PODIUM_EMBEDDER"]
    place.podium("tools", "--for", "warm the index")
    with Endpoint(script) as endpoint:
        place.podium("run", request, "--yes", env=endpoint.env())
        return len(endpoint.requests), endpoint.requests[0].size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, count in (("--tools", 1000), ("--skills", 200), ("--agents", 200)):
        parser.add_argument(name, type=int, default=count)
    sizes = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        bare, full = ScratchWorkspace(Path(scratch, "bare")), ScratchWorkspace(Path(scratch, "full"))
        crowd.install(full, **sizes)
        calls, size = measure(bare, "Which files are here?", "files__list")
        print(f"Bare: {calls} model calls, first request {size:,} bytes (target 12,000)")
        calls, crowded = measure(
            full, "Put bill 77 into long-term storage", "office__archive_invoice", id="77"
        )
        print(
            f"Crowded: {calls} model calls (target 2), {crowded:,} bytes, "
            f"{crowded / size:.2f} of bare (target 1.5)"
        )


if __name__ == "__main__":
    main()
