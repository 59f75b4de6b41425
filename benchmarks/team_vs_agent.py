"""A team against one agent on the same model, over twelve small repository tasks with hidden tests.

    python -m benchmarks.team_vs_agent --model MODEL [--repeat 3] [--fresh] [--tasks NAME ...]

Its other options go to `podium eval`. It prints the team's table, with the one agent as the baseline.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.team_tasks import TASKS

TEAM = "{{ input }}\n\nPlan this for your team: have it done, and then reviewed by another agent."


def main() -> int:
    tasks = {task.name: task for task in TASKS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks, metavar="NAME")
    options, for_eval = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        # The cases stay outside the workspace, so that no copy of it has the hidden tests.
        cases, alone, work = (Path(scratch, name) for name in ("cases.jsonl", "alone.json", "work"))
        work.mkdir()
        with cases.open("w") as file:
            for task in map(tasks.__getitem__, options.tasks):
                judged = {"hidden_files": {"hidden_test.py": task.test}, "check": "python3 -B hidden_test.py"}
                print(
                    json.dumps({"name": task.name, "input": task.request, "files": task.files} | judged),
                    file=file,
                )
        command = [sys.executable, "-m", "podium", "eval", str(cases), *for_eval]
        print("One agent:", file=sys.stderr)
        with alone.open("w") as file:
            one = [*command, "--prompt", "{{ input }}", "--agent", "coder", "--json"]
            code = subprocess.run(one, cwd=work, stdout=file).returncode
        if not alone.stat().st_size:
            return code
        print("The team:", file=sys.stderr)
        code = subprocess.run([*command, "--prompt", TEAM, "--baseline", str(alone)], cwd=work).returncode
    # A failed case is a result of the benchmark, not a fault in it.
    return 0 if code == 1 else code


if __name__ == "__main__":
    sys.exit(main())
