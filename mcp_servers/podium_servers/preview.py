"""What Podium may ask the bundled servers outside a tool call, such as what an edit would change.

Import it on first use, to keep it out of launch.
"""

from podium_servers.files.changes import digest, preview
from podium_servers.files.confine import locate
from podium_servers.files.disk import load
from podium_servers.files.whole_text import read_text, write_text
from podium_servers.shell import sandbox
from podium_servers.shell.enclosure import Enclosure
from podium_servers.shell.git_folders import Repository
from podium_servers.shell.guarding import configuration_disturbed
from podium_servers.shell.jobs import Job, Jobs
from podium_servers.shell.layout import Permit
from podium_servers.shell.process import Command
from podium_servers.shell.scratch import erase_run
from podium_servers.shell.terminal import Excerpt

__all__ = [
    "Command",
    "Enclosure",
    "Excerpt",
    "Job",
    "Jobs",
    "Permit",
    "Repository",
    "configuration_disturbed",
    "digest",
    "erase_run",
    "killed_output",
    "load",
    "locate",
    "preview",
    "read_text",
    "sandbox",
    "write_text",
]


async def killed_output(call: str) -> str | None:
    """Stop the shell call with this `podium/call` id and return its output, or None if it is unknown."""
    from podium_servers.shell import server  # Imports the MCP SDK.

    return await server.killed_output(call)
