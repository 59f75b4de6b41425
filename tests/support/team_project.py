"""A small Python project, and eight steps on it: two conflict in text, and two break it only together."""

import re
import subprocess
import threading

from tests.support.endpoint import call, calls, say

CHECK = "python3 -B check.py"
FILES = {
    "greeting.py": 'WORDS = ["hello"]\n',
    "shapes.py": "def area(side):\n    return side * side\n",
    "check.py": "import glob, runpy, sys\nsys.tracebacklimit = 0\n"
    "for name in {*glob.glob('*.py')} - {'check.py'}: runpy.run_path(name)\n",
}
_FIRST = {
    "french": {"greeting.py": 'WORDS = ["hello", "bonjour"]\n'},
    "german": {"greeting.py": 'WORDS = ["hello", "hallo"]\n'},
    "rename": {"shapes.py": "def square(side):\n    return side * side\n"},
    "report": {"report.py": "import shapes\nassert shapes.area(2) == 4\n"},
    **{f"part{n}": {f"part{n}.py": f"N = {n}\n"} for n in range(4)},
}
_FIXES = {
    "conflicts with": {"greeting.py": 'WORDS = ["hello", "bonjour", "hallo"]\n'},
    "no attribute 'area'": {"report.py": "import shapes\nassert shapes.square(2) == 4\n"},
}
STEPS = [{"step": name, "agent": "coder", "task": f"{name} is your part"} for name in _FIRST]


def script(*, together=False):
    """The model. It depends on the request alone. With `together`, all eight start from the same commit."""
    barrier = threading.Barrier(len(STEPS), timeout=60)

    def reply(seen):
        name = re.match(r"\w+", seen.first_user)[0]
        fixes = [files for sign, files in _FIXES.items() if sign in "".join(seen.texts("user"))]
        if seen.last_role == "tool":
            if "files__write" in str(seen.messages[-2]):
                return say(f"Finished {name}.")
        elif fixes:
            return call("files__read", path="greeting.py")
        if together and not seen.results:
            barrier.wait()
        files = fixes[0] if fixes else _FIRST[name]
        return calls(*(("files__write", {"path": path, "content": text}) for path, text in files.items()))

    return reply


def verify(repo, shown):
    """Each step is one commit, the journal names those commits, and every one of them passes the check."""
    commits = repo.git("rev-list", f"{shown['base']}..{shown['branch']}").split()
    assert sorted(repo.subjects(shown)) == sorted(f"{step['step']}: {step['task']}" for step in STEPS)
    assert sorted(commit for task in shown["tasks"] for commit in task["commits"]) == sorted(commits)
    assert shown["head"] == commits[0]
    assert repo.read(shown, "greeting.py") == 'WORDS = ["hello", "bonjour", "hallo"]'
    assert "square(2)" in repo.read(shown, "report.py")
    assert repo.files(shown) >= {path for files in _FIRST.values() for path in files}
    for commit in commits:
        folder = repo.top.parent / f"export-{commit}"
        folder.mkdir(exist_ok=True)
        subprocess.run(
            f"git -C '{repo.top}' archive {commit} | tar x && {CHECK}", shell=True, cwd=folder, check=True
        )
