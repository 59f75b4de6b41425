"""A scratch workspace and home, to drive in this process or through the real command."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

from podium.client import turn_input
from podium.client.session import Session
from podium.core import commands
from podium.drivers.base import RunOptions
from podium.drivers.factory import open_driver
from podium.reports import summary
from podium.workspace.trust import trust
from podium.workspace.workspace import Workspace

PODIUM = [sys.executable, "-m", "podium"]
NO_KEYRING = "keyring.backends.fail.Keyring"
"""No test may reach the keyring of whoever runs it."""
_KEPT = ("PATH", "LANG", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")


def wait_for(holds, seconds=90):
    """Poll until `holds()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := holds()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


async def eventually(holds, seconds=90):
    async with asyncio.timeout(seconds):
        while not (value := holds()):
            await asyncio.sleep(0.01)
    return value


class ScratchWorkspace:
    def __init__(self, folder: Path):
        self.root, self.home = folder / "work", folder / "podium"
        self.root.mkdir(parents=True)
        (folder / "user").mkdir()
        self.env = {
            name: value for name, value in os.environ.items() if name in _KEPT or name.startswith("HF_")
        }
        self.env |= {
            "HOME": str(folder / "user"),
            "USER": "tester",
            "PYTHON_KEYRING_BACKEND": NO_KEYRING,
            "PODIUM_HOME": str(self.home),
            "PODIUM_EMBEDDER": "none",
            # Downloads are shared by all tests.
            "PODIUM_CACHE": str(Path(__file__).parents[2] / ".cache" / "podium"),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
        }

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps(text, indent=1))
        return path

    def read(self, name):
        return (self.root / name).read_text()

    def agent(self, name, body="", **front):
        fields = "".join(
            f"{key}: {json.dumps(value)}\n" for key, value in ({"description": name} | front).items()
        )
        self.write(
            f".podium/agents/{name}.md", f"---\nname: {name}\n{fields}---\n{body or f'You are {name}.'}\n"
        )

    def configure(self, toml):
        """Write podium.toml and trust the workspace."""
        self.write("podium.toml", toml)
        self.trust()

    def trust(self):
        workspace = Workspace.load(self.root, self.env)
        trust(workspace.paths, workspace.fingerprint)

    # Through the real command.

    def podium(self, *arguments, code=0, stdin=None, env=None):
        """Run the command. Its exit code must be `code` (or in it; None for any), with no traceback."""
        done = subprocess.run(
            [*PODIUM, *map(str, arguments)],
            cwd=self.root,
            env=self.env | (env or {}),
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=170,
        )
        assert "Traceback" not in done.stderr, done.stderr
        codes = (code,) if isinstance(code, int) else code
        assert codes is None or done.returncode in codes, (
            f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def spawn(self, *arguments, env=None):
        return subprocess.Popen(
            [*PODIUM, *map(str, arguments)],
            cwd=self.root,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def show(self, run="last"):
        return json.loads(self.podium("show", run, "--json").stdout)

    def events(self, run="last"):
        return [json.loads(line) for line in self.podium("events", run).stdout.splitlines()]

    # In this process, which is quicker.

    @asynccontextmanager
    async def driver(self):
        opened = await open_driver(Workspace.load(self.root, self.env))
        try:
            yield opened
        finally:
            await opened.close()


class Team:
    """Starts runs on an open driver. Methods wait for the run to settle, unless they say otherwise."""

    def __init__(self, place, driver):
        self.place, self.driver, self.run = place, driver, None
        self.session = Session.using(driver)

    async def begin(self, text, *, yes=False, **limits):
        """Does not wait."""
        opening = await turn_input.message(self.driver.runtime, text)
        self.run = await self.driver.start(opening, RunOptions(limits=limits, assume_yes=yes))

    async def ask(self, text, **options):
        await self.begin(text, **options)
        return await self.settled()

    async def begin_flow(self, *steps, given=None, yes=False, **limits):
        """Does not wait."""
        path = self.place.write("flow.json", {"flow": "test", "steps": steps})
        opening = await turn_input.flow(self.driver.runtime, path, given)
        self.run = await self.driver.start(opening, RunOptions(limits=limits, assume_yes=yes))

    async def flow(self, *steps, **options):
        await self.begin_flow(*steps, **options)
        return await self.settled()

    async def send(self, command):
        await self.run.submit(command)
        return await self.settled()

    async def say(self, text):
        return await self.send(commands.Say(turn=(await turn_input.message(self.driver.runtime, text)).turn))

    async def decide(self, choice, id=None, **fields):
        return await self.send(commands.Decide(choice=choice, id=id, **fields))

    async def settled(self):
        """The run as `podium show --json` gives it."""
        await asyncio.wait_for(self.run.settled(), 150)
        return summary.as_data(self.run.state)


def statuses(shown):
    return {task["step"]: task["status"] for task in shown["tasks"]}
