"""Ctrl+C ends a command with code 1 and no traceback, whenever it comes.

Inside an import, KeyboardInterrupt may be swallowed or turned into another error. So while a command
has nothing to put away, the signal ends the process on the spot.
"""

import os
import signal


def _leave(*_: object) -> None:
    os._exit(1)


def end_at_once() -> None:
    # A shell starts a background job with the signal ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _leave)


def unwind() -> None:
    """From here on there may be something to put away."""
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def ignore() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
