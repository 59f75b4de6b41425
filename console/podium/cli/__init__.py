"""The `podium` command. Ctrl+C is handled before anything else is imported."""

import atexit
import os

from podium.cli import interrupts


def main() -> None:
    interrupts.end_at_once()
    # While Python unloads its modules, the signal would kill a command that has finished.
    atexit.register(interrupts.ignore)
    # The A2A SDK's own tracing is slow, and Podium derives its traces from the journal.
    os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
    try:
        from podium.cli.dispatch import dispatch

        dispatch()
    finally:
        interrupts.end_at_once()
