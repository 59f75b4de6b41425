import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.team_tasks import TASKS
from tests.support.endpoint import calls

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_the_hidden_test_fails_until_the_task_is_solved(tmp_path, task):
    for files, code in ((task.files, 1), (task.solution, 0)):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        done = subprocess.run([sys.executable, "-BS", "-c", task.test], cwd=tmp_path, capture_output=True)
        assert done.returncode == code, done.stderr


@pytest.mark.slow
def test_one_command_compares_the_team_with_one_agent(place, model):
    task = next(task for task in TASKS if task.name == "from-the-spec")

    def script(seen):
        solves = task.request in seen.first_user and "your team" not in seen.first_user and not seen.results
        writes = (("files__write", {"path": path, "content": text}) for path, text in task.solution.items())
        return calls(*writes) if solves else "Done."

    model(script)
    command = [sys.executable, "-m", "benchmarks.team_vs_agent", "--tasks", "rename", task.name]
    done = subprocess.run(command, cwd=CHECKOUT, env=place.env, capture_output=True, text=True)
    assert done.returncode == 0 and "1 of 2 cases passed" in done.stderr, done.stderr
    assert "1 regressed" in done.stderr and "from-the-spec" in done.stdout
