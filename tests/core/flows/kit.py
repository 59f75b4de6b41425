"""Steps that need no model, and ways to read a run."""

from podium.client import turn_input
from podium.drivers.base import RunOptions


def read(step, path=None, **fields):
    return {"step": step, "tool": "files__read", "arguments": {"path": path or step}, **fields}


def write(step, content, path=None, **fields):
    arguments = {"path": path or step, "content": content}
    return {"step": step, "tool": "files__write", "arguments": arguments, **fields}


def shell(step, command, **fields):
    return {"step": step, "tool": "shell__run", "arguments": {"command": command}, **fields}


def agent(step, **fields):
    """Its task is its id, by which a script knows it."""
    return {"step": step, "agent": "writer", "task": step, **fields}


def word(seen):
    return seen.first_user.split()[0]


def order(shown):
    """The steps that made calls, in the order of their calls."""
    return [call["step"] for call in shown["tool_calls"]]


def task(shown, step):
    return [each for each in shown["tasks"] if each["step"] == step][-1]


def waiting(shown):
    return [(request["step"], request["kind"]) for request in shown["waiting"]]


async def run_saved(team, name, given=None, *, yes=False):
    opening = await turn_input.flow(team.driver.runtime, name, given)
    team.run = await team.driver.start(opening, RunOptions(assume_yes=yes))
    return await team.settled()
