"""Runs `podium` commands as forks of one process that has done the imports, and kills them on cue.

It reads one JSON order a line and answers with how it ended. The product has no hook for this.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path

KILLED = -signal.SIGKILL
_PR_SET_CHILD_SUBREAPER = 36
_WARM = """
    podium.cli.app podium.cli.headless podium.drivers.factory podium.executors.a2a.local_executor
    podium.models.adapters.openai_chat podium.tools.mcp.session podium.tools.mcp.handshake
    podium.undo.snapshots podium.telemetry.log_file podium_servers.shell.server podium_servers.files.server
    jsonschema httpx httpcore anyio._backends._asyncio h11 yaml platformdirs tree_sitter tree_sitter_bash
    concurrent.futures.thread
"""


@dataclass
class Done:
    code: int
    stdout: str
    stderr: str


class Launcher:
    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def close(self):
        self._process.communicate()

    def podium(self, place, *arguments, code=0, **cues):
        """Returns once the command and all that it started have ended.

        Cues: `kill` is (n, "before" or "after"), of the nth commit made in this place by any command;
        `kill_in` is (n, seconds), that long after the nth; `full` is the n from which no file may grow.
        For `kill` and `full`, an event's type in place of n means the first commit that holds one;
        with " of an effect" after it, one of a call that cannot be repeated.
        """
        folder = place.root.parent
        order = {"argv": arguments, "cwd": str(place.root), "env": place.env, "folder": str(folder), **cues}
        print(json.dumps(order), file=self._process.stdin, flush=True)
        done = Done(*json.loads(self._process.stdout.readline()))
        assert "Traceback" not in done.stderr and "fault of its own" not in done.stderr, done.stderr
        assert code is None or done.code == code, done
        return done

    def show(self, place):
        return json.loads(self.podium(place, "show", "last", "--json").stdout)


def commits(place):
    tally = place.root.parent / "commits"
    return tally.stat().st_size if tally.exists() else 0


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _hook(order):
    from podium.journal.sqlite import journal
    from podium.journal.sqlite.connection import Database

    writing, tally = Database.writing, Path(order["folder"], "commits")
    tally.touch()
    number, insert, held, effects = tally.stat().st_size, journal._insert, [], set()
    kill_at, when = order.get("kill", (None, None))

    async def noted(connection, batch):
        for event in (json.loads(line) for _, line in batch.rows):
            held.append(event["type"])
            if event.get("safety") == "effect":
                effects.add(event["call"])
            if event.get("call") in effects:
                held.append(f"{event['type']} of an effect")
        await insert(connection, batch)

    @contextlib.asynccontextmanager
    async def counted(self, **options):
        nonlocal number
        async with writing(self, **options) as connection:
            mine = number = number + 1
            with contextlib.suppress(OSError):
                os.truncate(tally, mine)
            held[:] = [mine]
            yield connection
            cues = list(held)
            if order.get("full") in cues:
                # Small files can still be written, so an effect that was not held back would show.
                resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
            if kill_at in cues and when == "before":
                _die()
        if kill_at in cues:
            _die()
        if order.get("kill_in", [0])[0] == mine:
            timer = threading.Timer(order["kill_in"][1], _die)
            timer.daemon = True
            timer.start()

    Database.writing, journal._insert = counted, noted


def _child(order, out, err):
    from podium.cli import main

    code = 0
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(out, 1)
        os.dup2(err, 2)
        os.chdir(order["cwd"])
        os.environ.clear()
        os.environ.update(order["env"])
        sys.argv = ["podium", *order["argv"]]
        signal.alarm(150)
        _hook(order)
        main()
    except SystemExit as end:
        code = end.code or 0
    except BaseException:
        traceback.print_exc()
        code = 70
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _build_validators():
    """Pydantic would build each on first use, in every fork."""
    from pydantic import BaseModel

    todo = [BaseModel]
    while todo:
        model = todo.pop()
        todo += model.__subclasses__()
        if model.__module__.startswith("podium"):
            model.model_rebuild()


def _serve():
    for name in _WARM.split():
        importlib.import_module(name)
    importlib.import_module("podium_servers.shell.sandbox").available()
    _build_validators()
    importlib.import_module("podium.cli.app").build_parser()
    gc.freeze()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for line in sys.stdin:
        order = json.loads(line)
        paths = [Path(order["folder"], name) for name in ("stdout", "stderr")]
        with paths[0].open("w") as out, paths[1].open("w") as err:
            if not (pid := os.fork()):
                _child(order, out.fileno(), err.fileno())
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        print(json.dumps([code, *(path.read_text() for path in paths)]), flush=True)


if __name__ == "__main__":
    _serve()
