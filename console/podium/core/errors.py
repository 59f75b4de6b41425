"""Errors meant for a person: each message names the cause and the fix, and is shown without a traceback."""


class PodiumError(Exception):
    """Something failed after work began."""

    exit_code = 1


class UsageError(PodiumError):
    """Bad usage, configuration or file. Nothing ran."""

    exit_code = 2


class WrongInput(UsageError):
    """A flow's input does not fit its schema."""


class MissingInput(UsageError):
    """A flow uses input that it was not given. `names` are as its templates write them."""

    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message)
        self.names = names


class Refused(UsageError):
    """A command does not fit the state of its run."""
