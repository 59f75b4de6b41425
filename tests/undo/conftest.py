import os
import stat
import subprocess
from contextlib import contextmanager

import pytest

from podium.storage.paths import Paths
from podium.undo.snapshots import Selection, Snapshots, Span


class Bench:
    """A workspace in which calls are made the way the gate makes them."""

    def __init__(self, folder):
        self.root = folder / "work"
        self.root.mkdir()
        self.paths = Paths(self.root, folder / "home", folder / "home", folder / "cache")
        self.snapshots = Snapshots(self.paths)
        self.spans, self.others = [], []

    def sh(self, command):
        subprocess.run(["sh", "-ec", command], cwd=self.root, check=True)

    def take(self, only=None):
        return self.snapshots.take("run", only)

    def call(self, command, only=None):
        with self.calling(command, only):
            self.sh(command)

    @contextmanager
    def calling(self, command="", only=None, run="run"):
        before = self.snapshots.begin(run, only)
        yield
        span = Span(before, self.snapshots.end(run, before, only), command=command)
        (self.spans if run == "run" else self.others).append(span)

    def plan(self, **selection):
        return self.snapshots.plan(self.spans, Selection(**selection))

    def undo(self, **selection):
        plan = self.plan(**selection)
        self.snapshots.apply(plan, "run")
        return plan

    def text(self, path):
        return (self.root / path).read_text().strip()

    def state(self):
        found = {}
        for folder, folders, files in os.walk(self.root):
            for path in (self.root / folder / name for name in folders + files):
                mode = path.lstat().st_mode
                content = path.read_bytes() if stat.S_ISREG(mode) else path.is_symlink() and os.readlink(path)
                found[str(path.relative_to(self.root))] = (mode, content)
        return found

    @property
    def store(self):
        (file,) = self.paths.folder("snapshots").iterdir()
        return file


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(scope="session")
def new_bench(tmp_path_factory):
    return lambda: Bench(tmp_path_factory.mktemp("bench"))
