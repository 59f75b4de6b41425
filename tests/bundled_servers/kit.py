import contextlib
import sys
import uuid

import mcp
import psutil

from podium_servers import catalogue


async def call(target, tool, meta=None, **arguments):
    """Calls `server.tool` for a config, or `tool` on a built server. Returns (is_error, text)."""
    name, _, tool = tool.rpartition(".")
    async with mcp.Client(catalogue.build(name, target) if name else target) as client:
        result = await client.call_tool(tool, arguments, meta=meta)
    return result.is_error, result.content[0].text


async def ok(target, tool, meta=None, **arguments):
    failed, text = await call(target, tool, meta, **arguments)
    assert not failed, text
    return text


async def refused(target, tool, meta=None, **arguments):
    failed, text = await call(target, tool, meta, **arguments)
    assert failed, text
    return text


class Sleeper:
    """A long sleep that can be told from every other process, from outside a pid namespace too."""

    def __init__(self):
        self.seconds = f"300.{uuid.uuid4().int % 10**12}"

    def __str__(self):
        return f"sleep {self.seconds}"

    def running(self):
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error):
                if psutil.Process(pid).cmdline() == ["sleep", self.seconds]:
                    return True
        return False


def server_command(*arguments):
    return [sys.executable, "-m", "podium_servers", *map(str, arguments)]
