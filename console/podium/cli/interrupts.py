"""Ctrl+C ends a command with code 1 and no traceback, whenever it comes.

Inside an import, KeyboardInterrupt may be swallowed or turned into another error. So while a command
has nothing to clean up, the signal ends the process at once.
"""

import os
import signal


def _exit(*_: object) -> None:
    os._exit(1)


def end_at_once() -> None:
    # A shell starts a background job with the signal ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit)


def unwind() -> None:
    """From here on, Ctrl+C raises KeyboardInterrupt, so that clean-up runs."""
    if signal.getsignal(signal.SIGINT) is _exit:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def stop_signals() -> list[signal.Signals]:
    """The signals that ask a long command to stop. SIGHUP is left out under nohup."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


def ignore() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
