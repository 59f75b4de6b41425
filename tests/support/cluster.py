"""Real servers for the cluster's tests and benchmark: installed from conda-forge, and started on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from podium.drivers.temporal.dev_cluster import SERVERS, DevCluster
from tests.support.harness import PODIUM, ScratchWorkspace, wait_for

PACKAGES = ("temporalio-cli=1.7.0", "postgresql=18.6")
_CACHE = Path(__file__).resolve().parents[2] / ".cache"
_numbers = itertools.count(1)


def programs() -> Path:
    """The folder that holds temporal and Postgres's programs."""
    _CACHE.mkdir(exist_ok=True)
    # Under root, Postgres runs as nobody, who must be able to reach it.
    reachable = os.geteuid() or all(each.stat().st_mode & 0o001 for each in (_CACHE, *_CACHE.parents))
    base = _CACHE if reachable else Path(tempfile.gettempdir())
    prefix = base / f"podium-{'-'.join(PACKAGES).replace('=', '-')}"
    with FileLock(_CACHE / "cluster.lock"):
        if not (prefix / "installed").exists():
            assert shutil.which("micromamba"), "These tests install their servers with micromamba."
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *PACKAGES]
            subprocess.run(create, check=True, timeout=900, umask=0o022)
            (prefix / "installed").touch()
    return prefix / "bin"


@contextmanager
def running(folder: Path, names=SERVERS):
    trial = DevCluster(folder, programs())
    try:
        trial.start(names)
        yield trial
    finally:
        trial.stop()
        shutil.rmtree(trial.settings["postgres"], ignore_errors=True)


def sql(url: str, *statements: str) -> str:
    command = [programs() / "psql", url, "-AtqX", "-v", "ON_ERROR_STOP=1"]
    done = subprocess.run(command, input="\n".join(statements), capture_output=True, text=True, timeout=60)
    assert not done.returncode, done.stderr
    return done.stdout.strip()


def new_database(trial: DevCluster) -> str:
    url, name = trial.variables["PODIUM_DATABASE_URL"], f"test{next(_numbers)}"
    sql(url, f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


def join(place: ScratchWorkspace, trial: DevCluster) -> None:
    """Make the place a project of its own in the cluster."""
    place.env |= trial.variables | {"PODIUM_PROJECT": f"project{next(_numbers)}"}


def elsewhere(place: ScratchWorkspace, name: str) -> ScratchWorkspace:
    """Another machine in the same cluster: its own home, and its own copy of the workspace."""
    other = ScratchWorkspace(place.root.parent / name)
    other.env = place.env | {key: other.env[key] for key in ("HOME", "PODIUM_HOME")}
    shutil.copytree(place.root, other.root, dirs_exist_ok=True)
    other.trust()
    return other


class Workers:
    """`podium worker` processes, by name. Whichever are left are killed on leaving."""

    def __init__(self, folder: Path):
        self._folder, self.processes = folder, {}

    def start(self, place: ScratchWorkspace, name: str, *options, wait=True) -> None:
        with (self._folder / f"{name}.log").open("w") as log:
            command = [*PODIUM, "worker", "--name", name, *map(str, options)]
            self.processes[name] = subprocess.Popen(
                command, cwd=place.root, env=place.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        if wait:
            self.ready(name)

    def ready(self, *names: str) -> None:
        for name in names:
            wait_for(lambda n=name: "serves the project" in self.said(n) or self.processes[n].poll(), 170)
            assert self.processes[name].poll() is None, self.said(name)

    def said(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text()

    def send(self, name: str, number: int) -> None:
        self.processes[name].send_signal(number)

    def end(self, name: str, number: int = signal.SIGKILL) -> int:
        self.send(name, number)
        return self.processes.pop(name).wait(120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.end(name)
