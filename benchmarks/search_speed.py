"""A warm search against a bare embed-and-query, interleaved in one process.

    python -m benchmarks.search_speed [--tools 1000] [--memories 100000]

The bare side embeds the query with the same model and asks an in-process Chroma collection of the same
vectors for ten. Tools are really embedded. Memories are generated sentences whose vectors are synthetic
(the sum of their words' vectors), because embedding 100,000 takes minutes; queries are really embedded.
"""

import argparse
import asyncio
import itertools
import os
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import chromadb
import numpy as np

from podium.cli.process_tuning import tune_process
from podium.memory.service import Memory
from podium.memory.vector_store import VectorStore
from podium.search.embedder import Model
from podium.search.encoders import Matrix, pooled, unit
from podium.search.types import Entry
from podium.storage.paths import Paths

VERBS = ["list", "create", "delete", "update", "search", "export", "archive", "approve", "compare", "share"]
THINGS = [
    "invoice",
    "ticket",
    "customer",
    "meeting",
    "report",
    "branch",
    "order",
    "photo",
    "contract",
    "alert",
]
PLACES = [
    "billing",
    "support",
    "sales",
    "calendar",
    "warehouse",
    "github",
    "shop",
    "drive",
    "legal",
    "payroll",
]
PARTS = list(itertools.product(VERBS, THINGS, PLACES))
ROUNDS = 100


def request(rng: random.Random, steps: int = 1) -> str:
    sentences = (
        "please {} the latest {} from our {} system".format(*rng.choice(PARTS)) for _ in range(steps)
    )
    return ", then ".join(sentences) + f" for account {rng.randrange(10_000)}"


def bare(model: Model, vectors: Matrix, folder: Path) -> Callable[[str], object]:
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("bare", embedding_function=None)
    for at in range(0, len(vectors), 5000):
        block = vectors[at : at + 5000]
        collection.add(ids=[str(at + row) for row in range(len(block))], embeddings=block)
    return lambda query: collection.query(pooled(model.encoder.encode([query])), n_results=10, include=[])


async def compare(
    title: str, ours: Callable[[str], Awaitable[object]], theirs: Callable[[str], object], steps: int = 1
) -> None:
    rng, pairs = random.Random(1), []
    for _ in range(ROUNDS + 5):
        query = request(rng, steps)
        began = time.perf_counter()
        theirs(query)
        between = time.perf_counter()
        await ours(query)
        pairs.append((between - began, time.perf_counter() - between))
    base, podium = (statistics.median(times) * 1000 for times in zip(*pairs[5:], strict=True))
    print(
        f"{title:36} bare {base:5.1f} ms   Podium {podium:5.1f} ms   ratio {podium / base:4.1f}", flush=True
    )


async def tools(memory: Memory, model: Model, count: int, folder: Path) -> None:
    entries = [
        Entry(
            "tool",
            f"{place}{number // len(PARTS) or ''}__{verb}_{thing}",
            f"{verb.title()} a {thing} in the {place} service, by its id or a filter, and return its fields.",
            (f"server:{place}",),
        )
        for number, (verb, thing, place) in zip(range(count), itertools.cycle(PARTS))
    ]
    theirs = bare(model, pooled(model.encoder.encode([entry.text for entry in entries])), folder)
    catalogue = memory.capability_search()
    for steps in (1, 3):
        title = f"{count:,} tools, {steps}-step request"
        await compare(title, lambda q: catalogue.search(entries, q, {"tool": 10}, rank=True), theirs, steps)


async def memories(memory: Memory, model: Model, count: int, folder: Path) -> None:
    rng, words = random.Random(0), VERBS + THINGS + PLACES
    meanings = dict(zip(words, pooled(model.encoder.encode(words)), strict=True))
    for start in range(0, count, 5000):
        numbers = range(start, min(count, start + 5000))
        notes = [(n, f"Note {n}: {request(rng, 2)} was done on day {n % 365}") for n in numbers]
        memory.store.put_file(f"notes-{start}.md", None, [(f"notes:{line}", text) for line, text in notes])
    shelf, noise, blocks = VectorStore.find(memory.store, model.key), np.random.default_rng(0), []
    waiting, newest = shelf.unembedded()
    for start in range(0, count, 5000):
        items = memory.store.numbered(waiting[start : start + 5000])
        sums = np.array(
            [sum(meanings[w] for w in item.text.split() if w in meanings) for item in items.values()]
        )
        blocks.append(unit(sums + noise.normal(0, 0.02, sums.shape)))
        shelf.put(list(items), blocks[-1])
    shelf.mark_embedded(newest)
    theirs = bare(model, np.concatenate(blocks), folder)
    began = time.perf_counter()
    await memory.recall(request(rng))
    print(f"{count:,} memories, recall without Chroma: {(time.perf_counter() - began) * 1000:.0f} ms")
    await memory.catch_up()
    await compare(f"{count:,} memories, search", memory.search, theirs)
    await compare(f"{count:,} memories, recall", memory.recall, theirs)
    began = time.perf_counter()
    await memory.forget((await memory.add("Soon forgotten")).id)
    print(f"{count:,} memories, forget: {time.perf_counter() - began:.1f} s")


async def measure(home: Path, tool_count: int, memory_count: int) -> None:
    memory = Memory(Paths(home / "workspace", home, home, home), os.environ, report=print)
    try:
        if not (model := memory.embedder.load(600)):
            raise SystemExit(memory.embedder.problem or "This benchmark needs an embedder.")
        if tool_count > 0:
            await tools(memory, model, tool_count, home / "bare-tools")
        if memory_count > 0:
            await memories(memory, model, memory_count, home / "bare-memories")
    finally:
        await memory.close()


def main() -> None:
    tune_process()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tools", type=int, default=1000)
    parser.add_argument("--memories", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(measure(Path(home), options.tools, options.memories))


if __name__ == "__main__":
    main()
