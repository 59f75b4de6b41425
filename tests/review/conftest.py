import os
import subprocess

import pytest

from podium.core.events import BranchPoint
from podium.review import patch, sources
from podium.review.application import Application
from podium.worktrees.git import Git

START = """
seq 40 > long; seq 100 140 > other; mkdir -p d/deep; echo x > d/deep/x; echo tool > tool
printf '\\0one' > image; ln -s long link
"""


class Repository:
    """A checkout, and beside it a worktree on the branch `run`."""

    def __init__(self, folder, start=START, prefix=""):
        self.top, self.work = folder / "user", folder / "run"
        self.root, self.prefix, self.earlier = self.top / prefix, prefix, {}
        self.root.mkdir(parents=True)
        (folder / ".gitconfig").write_text("[user]\nname = Tester\nemail = t@example.com\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.git = Git(self.root, self.env)
        self.user(f"git init -q {self.top}; {start}\ngit add -A; git commit -qm start")
        self.user(f"git worktree add -q -b run {self.work}")
        self.base = self.git("rev-parse", "HEAD")

    def user(self, command, folder=None, stdin=None):
        run = ["sh", "-ec", command]
        return subprocess.check_output(run, cwd=folder or self.root, env=self.env, input=stdin).decode()

    def run(self, command):
        self.user(f"{command}\ngit add -A; git commit -qm step", self.work / self.prefix)

    def files(self):
        edits = sources.from_commits(self.git, [(self.base, "run")], self.prefix).by_path
        return patch.diff(self.git, {path: each[0] for path, each in edits.items()}, self.prefix)

    def plan(self, dropped=(), chosen=None):
        files = self.files()
        chosen = chosen or {*self.earlier, *(path for file in files for path in (file.path, file.old_path))}
        start = BranchPoint(base=self.base, prefix=self.prefix)
        return Application(self.git, start, files, dropped, chosen, self.earlier)

    def apply(self, *arguments):
        plan = self.plan(*arguments)
        assert not plan.conflicts
        self.earlier = self.earlier | plan.write()
        return plan

    def state(self, folder=None):
        folder = folder or self.top
        return {
            str(path.relative_to(folder)): os.readlink(path)
            if path.is_symlink()
            else path.is_dir() or (path.stat().st_mode & 0o100, path.read_bytes())
            for path in folder.rglob("*")
            if ".git" not in path.parts
        }

    def lines(self, path):
        return (self.root / path).read_text().split()


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


@pytest.fixture
def new_repository(tmp_path):
    return lambda *arguments, **options: Repository(tmp_path, *arguments, **options)
