"""Choosing the driver."""

from podium.drivers.local import LocalDriver
from podium.drivers.port import Driver
from podium.journal.sqlite import SqliteJournal
from podium.team.services import Services
from podium.workspace.workspace import Workspace


async def open_driver(workspace: Workspace, *, interactive: bool = False) -> Driver:
    journal = await SqliteJournal.open(workspace.paths)
    try:
        return LocalDriver(journal, Services(workspace, interactive=interactive))
    except BaseException:
        await journal.close()
        raise
