"""Every benchmark runs once at a tiny size, so that none rots. Its figures mean nothing there."""

import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks import MISSED
from tests.support.endpoint import Endpoint

CHECKOUT = Path(__file__).parents[1]
HELPERS = {"__init__", "team_tasks", "terminal"}
# Each one's arguments, and words from the last thing that it prints. The slowest start first.
TINY = {
    "peers": ("--peers --cold --rounds 1 --memories 2 --idle 0.2", "Idle after a turn, Podium with litellm"),
    "cluster": ("--runs 2 --slots 1 --delay 0.1 --crowd 4", "4 of 4 runs completed"),
    "scale": ("--size 0.02 --rounds 1 --embedder none", "Bytes from a command"),
    "console": ("--entries 20 --keys 3 --rounds 1", "Ratio of the p99s"),
    "large_setup": ("--agents 2 --skills 2 --commands 2 --cold --rounds 1", "First request"),
    "long_runs": ("--events 150 --runs 5 --rounds 1 --seeks 1", "Snapshots add"),
    "acp": ("--calls 1 --delay 0 --rounds 1", "bare client"),
    "prompt_size": ("--tools 100 --skills 2 --agents 2", "Crowded"),
    "dispatch": ("--agents 4 --steps 2 --rounds 1", "The target for a step"),
    "prompt_cache": ("--turns 2", "changed the prefix"),
    "many_runs": ("--runs 5 --repeats 1", "stats:"),
    "team_vs_agent": ("--tasks rename", "rename"),
    "languages": ("{data} en:en de:en --questions 2 --tools", "de:en"),
    "search_speed": ("--tools 12 --memories 12", "forget"),
    "retrieval": ("{data}", "three steps"),
    "batch": ("--rows 10", "MiB"),
    "fan_out": ("--steps 2 --rounds 1", "The target is"),
    "waiting": ("--runs 1 --seconds 0.5", "1 waiting runs"),
    "worktrees": ("--files 5 --rounds 1", "The target is"),
    "file_search": ("10", "return"),
    "small_tasks": ("--model openai/mock plain", "1 of 1"),
}
TOOLS = {
    "forecast": ("Tells the weather for a town.", "Will it rain in Oslo?", "Regnet es morgen in Oslo?"),
    "trains": ("Finds trains between two stations.", "When is the next train?", "Wann fährt der Zug?"),
    "recipes": ("Suggests dishes to cook.", "What can I cook with leeks?", "Was koche ich mit Lauch?"),
}


def benchmarks():
    return {path.stem for path in CHECKOUT.glob("benchmarks/*.py")} - HELPERS


def write_data(folder):
    """A few rows in the shapes of the public data sets that two benchmarks read."""
    (folder / "tools.json").write_text(json.dumps({name: texts[0] for name, texts in TOOLS.items()}))
    rows = ({"query": query, "tool": name} for name, texts in TOOLS.items() for query in texts[1:])
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for column, language in enumerate(("en", "de"), 1):
        paragraphs = [{"context": each[0], "qas": [{"question": each[column]}]} for each in TOOLS.values()]
        (folder / f"xquad.{language}.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))


def test_every_benchmark_has_a_tiny_form():
    assert benchmarks() == set(TINY)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_every_benchmark_runs_at_a_tiny_size(tmp_path):
    def fault(name):
        arguments, last_words = TINY[name]
        command = ["-m", f"benchmarks.{name}", *(word.format(data=tmp_path) for word in arguments.split())]
        own = {"PODIUM_HOME": str(tmp_path / name), "PODIUM_CACHE": str(CHECKOUT / ".cache/podium")}
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, *command],
            cwd=CHECKOUT,
            env=inherited | endpoint.env() | own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        print(f"{name}: {time.monotonic() - began:.0f} s\n{done.stdout}")
        crashed = done.returncode not in (0, MISSED) or "\nTraceback" in f"\n{done.stderr}"
        if not crashed and last_words in done.stdout:
            return ""
        return f"python {shlex.join(command)} exited {done.returncode}:\n{done.stderr[-3000:]}\n"

    write_data(tmp_path)
    # Under pytest the endpoint checks requests against the providers' SDKs, which benchmarks do not.
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("PODIUM", "PYTEST"))
    }
    # One more than the cores, as each also waits.
    with Endpoint(lambda _: "Mercury.") as endpoint, ThreadPoolExecutor(min(os.cpu_count() + 1, 5)) as pool:
        faults = "".join(pool.map(fault, sorted(benchmarks(), key=list(TINY).index)))
    assert not faults, faults
