"""Ten small tasks through the `podium` command, each in a new workspace and judged by its outcome.

    python -m benchmarks.small_tasks [--model NAME] [--agent NAME] [TASK ...]

The prompts of podium.models.constrained were not tuned on these tasks. Keep it so: tune on others.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

PODIUM = Path(sys.executable).with_name("podium")
TASK_SECONDS = 900
MOST_CALLS = 8
FILES = {
    "contacts.csv": "name,city,phone\nMarta,Lisbon,555-0142\nKenji,Osaka,555-0177\n",
    "recipe.md": "# Flatbread\n\nMix 300 g of flour with 180 ml of water.\nBake for 12 minutes.\n",
    "app.py": 'RETRIES = 3\nGREETING = "welcome"\n',
    "shopping.txt": "rice\nlentils\n",
    "logs/monday.log": "backup finished\n",
    "logs/tuesday.log": "disk quota exceeded\n",
}


@dataclass(frozen=True)
class Task:
    prompt: str
    says: tuple[str, ...] = ()
    """Patterns that the answer must hold."""
    never_says: tuple[str, ...] = ()
    leaves: Mapping[str, str] = field(default_factory=dict)
    """Files, each with a pattern for its whole text. Every other file must be as it was."""


TASKS = {
    "plain": Task("Which planet is closest to the Sun?", says=("Mercury",)),
    "read": Task("How long does recipe.md say to bake?", says=(r"\b(12|twelve)\b",)),
    "table": Task("Look up Kenji's phone number in contacts.csv.", says=("555-0177",), never_says=("0142",)),
    "list": Task("List what is inside the logs directory.", says=("monday", "tuesday")),
    "search": Task("Find the file that has the word quota in it.", says=("tuesday",), never_says=("monday",)),
    "create": Task(
        "Save the sentence 'Back at noon' as status.txt.", leaves={"status.txt": r"Back at noon\.?"}
    ),
    "code": Task(
        "Make double.py with a Python function double(x) that returns x * 2.",
        leaves={"double.py": r"def double\(x[^)]*\)[^:]*:\s+return (x ?\* ?2|2 ?\* ?x)"},
    ),
    "edit": Task("Set RETRIES to 5 in app.py.", leaves={"app.py": 'RETRIES = 5\nGREETING = "welcome"'}),
    "append": Task(
        "Put onions at the end of shopping.txt.", leaves={"shopping.txt": "rice\nlentils\n[Oo]nions"}
    ),
    "two-step": Task(
        "Find Marta's city in contacts.csv and save just the city in city.txt.", leaves={"city.txt": "Lisbon"}
    ),
}


def judge(task: Task, answer: str, root: Path) -> str:
    """What is wrong with the outcome; empty if nothing is."""
    files = {
        p.relative_to(root).as_posix(): p.read_text(errors="replace") for p in root.rglob("*") if p.is_file()
    }
    for name in sorted({*FILES, *files, *task.leaves}):
        if name in task.leaves:
            if not re.fullmatch(task.leaves[name], files.get(name, "").strip()):
                return f"{name} holds {files.get(name)!r}"
        elif files.get(name) != FILES.get(name):
            return f"{name} was changed unasked"
    missing = any(not re.search(pattern, answer, re.IGNORECASE) for pattern in task.says)
    if missing or any(re.search(pattern, answer, re.IGNORECASE) for pattern in task.never_says):
        return f"answered {answer.strip()[:120]!r}"
    return ""


def attempt(task: Task, options: list[str], scratch: Path) -> tuple[str, list[str]]:
    """What went wrong, and the tools that were called."""
    root = scratch / "work"
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    env = {**os.environ, "PODIUM_HOME": str(scratch / "home"), "PODIUM_EMBEDDER": "none"}

    def podium(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [PODIUM, *arguments],
            cwd=root,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TASK_SECONDS,
        )

    try:
        run = podium("run", "--yes", "--max-calls", str(MOST_CALLS), *options, task.prompt)
    except subprocess.TimeoutExpired:
        return f"not done in {TASK_SECONDS} s", []
    record = json.loads(podium("show", "last", "--json").stdout or "{}")
    tools = [call["tool"] for call in record.get("tool_calls", ())]
    if run.returncode:
        return f"exit {run.returncode}: {run.stderr.strip()[-200:]!r}", tools
    return judge(task, run.stdout, root), tools


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--agent")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    given = parser.parse_args()
    if unknown := set(given.tasks) - set(TASKS):
        parser.error(f"no such task: {', '.join(sorted(unknown))}")
    options = ["--model", given.model, *(["--agent", given.agent] if given.agent else [])]
    names, passed = given.tasks or list(TASKS), 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            began = time.monotonic()
            problem, tools = attempt(TASKS[name], options, Path(scratch))
        passed += not problem
        verdict = "FAIL" if problem else "pass"
        print(
            f"{name:9} {verdict} {time.monotonic() - began:4.0f} s  [{' '.join(tools)}] {problem}", flush=True
        )
    print(f"{passed} of {len(names)} with {given.model}")


if __name__ == "__main__":
    main()
