"""Time `files__search` against bare ripgrep, on a generated git repository.

    python -m benchmarks.file_search [FILES] [FOLDER]

Each search goes through an MCP client, as in a run. The two take turns, and the ratio is that of the medians.
A FOLDER is kept, and used again by the next run.
"""

import argparse
import asyncio
import random
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import mcp

from podium_servers import catalogue
from podium_servers.config import ServerConfig

ROUNDS = 5
PATTERNS = ("refund_total", r"def \w+_total\(", "(?i)REFUND_TOTAL|fixme", "return")
WORDS = "order item price user cart stock name value index count result config".split()  # noqa: SIM905


def generate(root: Path, count: int) -> None:
    """Source files of about 4 KB, fifty to a folder. One in 5,000 defines `refund_total`."""
    chance = random.Random(0)
    functions = [
        "def {}_{}({}):\n    return {}.get({!r})\n\n".format(*chance.choices(WORDS, k=5))
        for _ in range(2_000)
    ]
    for number in range(count):
        path = root / f"package{number // 1_000}/module{number // 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        rare = "def refund_total(order):\n    pass\n" * (number % 5_000 == 7)
        path.write_text("".join(chance.choices(functions, k=75)) + rare)
    (root / ".gitignore").write_text("*.py[cod]\n*.log\nbuild/\nnode_modules/\n")
    for command in (["init", "-q"], ["-c", "core.compression=0", "add", "."]):
        subprocess.run(["git", *command], cwd=root, check=True)


def clocks() -> tuple[float, float]:
    """Elapsed time, and the CPU time of this process and its children."""
    return time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


async def measure(root: Path) -> None:
    async with mcp.Client(catalogue.build("files", ServerConfig(root))) as client:
        print(f"{'pattern':<26}{'ripgrep':>9}{'Podium':>9}{'ratio':>7}{'CPU ratio':>11}")
        for pattern in PATTERNS:
            bare, ours = [], []
            for _ in range(ROUNDS):
                began = clocks()
                found = subprocess.run(["rg", "-n", pattern, "."], cwd=root, capture_output=True, check=True)
                bare.append([now - then for now, then in zip(clocks(), began, strict=True)])
                began = clocks()
                result = await client.call_tool("search", {"pattern": pattern})
                ours.append([now - then for now, then in zip(clocks(), began, strict=True)])
            hits = [line for line in result.content[0].text.splitlines() if line[0] != "["]
            assert len(hits) == min(found.stdout.count(b"\n"), 200), "the two found different lines"
            (theirs, their_cpu), (mine, my_cpu) = (
                map(statistics.median, zip(*each, strict=True)) for each in (bare, ours)
            )
            print(
                f"{pattern:<26}{theirs:>8.2f}s{mine:>8.2f}s{mine / theirs:>7.2f}{my_cpu / their_cpu:>11.2f}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="?", type=int, default=50_000)
    parser.add_argument("folder", nargs="?")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(options.folder or scratch).resolve()
        if not root.exists() or not any(root.iterdir()):
            generate(root, options.files)
        asyncio.run(measure(root))


if __name__ == "__main__":
    main()
