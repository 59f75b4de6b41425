import pytest

from podium.core import commands
from podium_servers.shell import sandbox
from tests.support.harness import Team

sandboxed = pytest.mark.skipif(not sandbox.available(), reason="bubblewrap cannot run here")


def shell(command):
    return "shell__run", {"command": command}


def ends(shown):
    return [each["status"] for each in shown["tool_calls"]]


def waits(shown):
    return [each["kind"] for each in shown["waiting"]]


async def restart(team, open_team, *, yes=False, resume=True) -> Team:
    """Let go of the run, and take it up with a driver that knows only the journal."""
    await team.run.close()
    again = await open_team()
    again.run = await again.driver.attach(team.run.id, assume_yes=yes)
    if resume:
        await again.run.submit(commands.Resume())
    return again


def stored_in(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
