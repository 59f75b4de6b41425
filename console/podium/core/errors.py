"""Errors meant for a person: each message names the cause and the fix, and is shown without a traceback."""


class PodiumError(Exception):
    """Something failed after work began."""

    exit_code = 1


class UsageError(PodiumError):
    """Bad usage, configuration or file. Nothing ran."""

    exit_code = 2
