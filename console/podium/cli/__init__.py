"""The `podium` command. Ctrl+C is seen to before anything else is imported."""

import atexit

from podium.cli import interrupts


def main() -> None:
    interrupts.end_at_once()
    # While Python unloads its modules, the signal would kill a command that has finished.
    atexit.register(interrupts.ignore)
    try:
        from podium.cli.dispatch import dispatch

        dispatch()
    finally:
        interrupts.end_at_once()
