"""Reloads the workspace when its configuration files change."""

import asyncio
import time
from collections.abc import Callable

from podium.core.errors import UsageError
from podium.workspace.workspace import Workspace

_REFRESH_SECONDS = 1.0


class ConfigReloader:
    def __init__(self, report: Callable[[str], None]) -> None:
        self._report, self._checked, self._last_error = report, time.monotonic(), ""

    async def poll(self, current: Workspace, force: bool) -> Workspace | None:
        """The reloaded workspace, or None to keep `current`. Unless forced, it looks once a second."""
        if not force and time.monotonic() - self._checked < _REFRESH_SECONDS:
            return None
        self._checked = time.monotonic()
        if not await asyncio.to_thread(current.changed):
            return None
        try:
            new = await asyncio.to_thread(current.reload)
        except UsageError as error:
            if str(error) != self._last_error:
                self._last_error = str(error)
                self._report(f"{error} The earlier settings stay in force.")
            return None
        if await asyncio.to_thread(_tainted, new):
            return None
        self._last_error = ""
        return new


def _tainted(loaded: Workspace) -> bool:
    """Whether it may have read a file that a sandboxed command made, even one that was just removed."""
    from podium_servers.preview import configuration_disturbed

    return configuration_disturbed() or loaded.changed()
