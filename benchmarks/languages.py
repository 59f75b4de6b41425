"""How often memory and tool search find the right text when asked in another language.

    python -m benchmarks.languages FOLDER [--questions 300] [en:zh zh:en ...]

FOLDER is a clone of github.com/google-deepmind/xquad: 240 passages and their questions, in twelve languages.
A pair is the questions' language, then the passages'. For tool search, each passage stands for a description.
"""

import argparse
import asyncio
import json
import os
import random
import tempfile
from pathlib import Path

from podium.memory.service import Memory
from podium.search.types import Entry
from podium.storage.paths import Paths

PAIRS = ("en:en", "zh:en", "en:zh", "ru:en", "en:ru", "ar:en", "en:ar")


def read(folder: Path, language: str) -> tuple[list[str], list[tuple[str, int]]]:
    """The passages, and each question with the number of its passage."""
    articles = json.loads((folder / f"xquad.{language}.json").read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    questions = [
        (each["question"], at) for at, paragraph in enumerate(paragraphs) for each in paragraph["qas"]
    ]
    return [paragraph["context"] for paragraph in paragraphs], questions


async def measure(folder: Path, pair: str, count: int, home: Path, tools: bool) -> str:
    asked, written = pair.split(":")
    passages = read(folder, written)[0]
    questions = random.Random(0).sample(read(folder, asked)[1], count)
    memory = Memory(Paths(home / written, home, home, home), os.environ, report=print)
    try:
        for at, passage in enumerate(passages):
            await memory.add(passage, source=str(at))
        # The first question says which language is in use. Then wait for the embedding that it began.
        await memory.search(questions[0][0])
        await memory.catch_up()
        catalogue, entries = (
            memory.capability_search(),
            [Entry("tool", str(at), text) for at, text in enumerate(passages)],
        )
        searched = recalled = found = 0
        for question, at in questions:
            searched += str(at) in [item.source for item in await memory.search(question, limit=3)]
            items = await memory.recall(question, budget_tokens=100_000)
            recalled += str(at) in [item.source for item in items[:3]]
            if tools:
                hits = await catalogue.search(entries, question, {"tool": 3}, rank=True)
                found += str(at) in [hit.entry.name for hit in hits["tool"]]
    finally:
        await memory.close()
    return f"{pair:8}" + "".join(
        f"{hits / count:>10.3f}" for hits in (searched, recalled, found)[: 2 + tools]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*", default=PAIRS)
    parser.add_argument("--questions", type=int, default=300)
    parser.add_argument("--tools", action="store_true", help="Measure tool search too.")
    options = parser.parse_intermixed_args()
    # As in the command. Spinning BLAS threads make this many times slower on a busy machine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    print(
        f"In the top three, of {options.questions} questions\n{'':8}{'search':>10}{'recall':>10}{'tools':>10}"
    )
    with tempfile.TemporaryDirectory() as home:
        for pair in options.pairs:
            try:
                work = measure(options.folder, pair, options.questions, Path(home), options.tools)
                print(asyncio.run(work), flush=True)
            except (OSError, ValueError) as error:
                parser.error(f"cannot measure {pair}: {error}")


if __name__ == "__main__":
    main()
