"""Tells the user about text that is piped into a command which did not ask for it with `-`."""

import fcntl
import os
import select
import stat
import sys
import termios

from podium.cli.output import note


def warn_of_unread_stdin() -> None:
    """Reads nothing and waits for nothing: in `cat list | while read x; do ...`, stdin is the loop's."""
    if _may_hold_data():
        note("Stdin was not sent. Add - to the prompt to send it, or </dev/null to silence this note.")


def _may_hold_data() -> bool:
    try:
        handle = sys.stdin.fileno()
        if stat.S_ISCHR(os.fstat(handle).st_mode):
            return False
        # A pipe that is open and silent may have a slow writer. One that is ready and empty has ended.
        if not select.select([handle], [], [], 0)[0]:
            return True
        return any(fcntl.ioctl(handle, termios.FIONREAD, bytes(4)))
    except (AttributeError, OSError, ValueError):
        return False
