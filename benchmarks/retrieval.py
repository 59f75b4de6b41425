"""Recall of catalogue search on a labelled set of requests.

    python -m benchmarks.retrieval FOLDER [--half tuning]

FOLDER holds tools.json ({name: description}) and queries.jsonl ({"query": ..., "tool": ...} a line).
Podium's weights were chosen on the odd-numbered lines of a ToolE sample, so the even ones are reported.
FOLDER may instead be a clone of github.com/icip-cas/LiveMCPBench, all of whose tasks are used.
"""

import argparse
import asyncio
import json
import math
import os
import random
import re
import tempfile
from pathlib import Path

from podium.memory.service import Memory
from podium.search.encoders import pooled
from podium.search.tokenizer import spaced
from podium.search.types import Entry
from podium.storage.paths import Paths

Case = tuple[str, set[str]]


def chained(cases: list[Case], steps: int) -> list[Case]:
    """Requests of several steps, made by joining single ones."""
    shuffled = random.Random(steps).sample(cases, len(cases))
    groups = [shuffled[at : at + steps] for at in range(0, len(cases) - steps + 1, steps)]
    return [
        (", then ".join(text.rstrip(".?!") for text, _ in group), set().union(*(tools for _, tools in group)))
        for group in groups
    ]


def toole(folder: Path, half: str) -> tuple[list[Entry], dict[str, list[Case]]]:
    tools = json.loads((folder / "tools.json").read_bytes())
    rows = [json.loads(line) for line in (folder / "queries.jsonl").read_bytes().splitlines()]
    cases = [(row["query"], {row["tool"]}) for row in rows[half == "held-out" :: 2]]
    suites = {"one step": cases, "two steps": chained(cases, 2), "three steps": chained(cases, 3)}
    return [Entry("tool", name, text) for name, text in tools.items()], suites


def live_mcp(folder: Path) -> tuple[list[Entry], dict[str, list[Case]]]:
    """Its labels name a tool without the server, so a namesake on any server counts."""
    entries = [
        Entry("tool", f"{server}__{tool['name']}", tool["description"] or "", (f"server:{server}",))
        for package in json.loads((folder / "tools/LiveMCPTool/tools.json").read_bytes())
        for server, listing in package["tools"].items()
        for tool in listing["tools"]
    ]
    known = {bare(entry.name) for entry in entries}
    chinese = {bare(entry.name) for entry in entries if re.search("[\u4e00-\u9fff]", entry.text)}
    cases = [
        (task["Question"], known.intersection(re.findall(r"[\w-]+", task["Annotator Metadata"]["Tools"])))
        for task in json.loads((folder / "annotated_data/all_annotations.json").read_bytes())
    ]
    return entries, {
        "all tools": [(text, tools) for text, tools in cases if tools],
        "in Chinese": [(text, tools & chinese) for text, tools in cases if tools & chinese],
    }


def bare(name: str) -> str:
    return name.split("__", 1)[-1]


def recall(cases: list[Case], found: list[list[str]], depth: int) -> str:
    shares = [
        len(set(map(bare, tools)) & set(map(bare, names[:depth]))) / len(tools)
        for (_, tools), names in zip(cases, found, strict=True)
    ]
    mean = sum(shares) / len(shares)
    error = math.sqrt(sum((share - mean) ** 2 for share in shares)) / len(shares)
    return f"{mean:.3f} ± {error:.3f}"


async def measure(entries: list[Entry], suites: dict[str, list[Case]], home: Path) -> None:
    paths = Paths(home / "workspace", home, home, home)
    memory, plain = Memory(paths, os.environ, report=print), Memory(paths, {}, embedder="none")
    if not (model := memory.embedder.load(600)):
        raise SystemExit(memory.embedder.problem or "This benchmark needs an embedder.")
    tools = pooled(model.encoder.encode([f"{spaced(entry.name)}: {entry.text}" for entry in entries]))
    print(f"Recall and its standard error, over {len(entries)} tools, with {memory.embedder.name}")
    print(f"{'':18}{'requests':>9}{'keywords':>16}{'vectors':>16}{'Podium':>16}")
    for title, cases in suites.items():
        searched = []
        for catalogue in (plain.capability_search(), memory.capability_search()):
            hits = [await catalogue.search(entries, text, {"tool": 10}, rank=True) for text, _ in cases]
            searched.append([[hit.entry.name for hit in found["tool"]] for found in hits])
        cosines = pooled(model.encoder.encode([text for text, _ in cases])) @ tools.T
        nearest = [[entries[at].name for at in (-row).argsort()[:10]] for row in cosines]
        for depth in (10, 3):
            cells = "".join(
                f"{recall(cases, found, depth):>16}" for found in (searched[0], nearest, searched[1])
            )
            print(f"{title:12} @{depth:<4}{len(cases):>9}{cells}", flush=True)
    await memory.close()
    await plain.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=["held-out", "tuning"], default="held-out")
    options = parser.parse_args()
    try:
        live = (options.folder / "annotated_data").is_dir()
        entries, suites = live_mcp(options.folder) if live else toole(options.folder, options.half)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the data: {error}")
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(measure(entries, suites, Path(home)))


if __name__ == "__main__":
    main()
