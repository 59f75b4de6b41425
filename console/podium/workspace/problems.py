"""What can be wrong with a file that a user wrote."""

from dataclasses import dataclass

from podium.core.errors import UsageError


@dataclass(frozen=True)
class Problem:
    """Something that was skipped or changed on loading. The message gives the cause and the fix."""

    source: str
    message: str
    line: int | None = None

    def __str__(self) -> str:
        where = self.source if self.line is None else f"{self.source}:{self.line}"
        return f"{where}: {self.message}"


class Unreadable(Exception):
    """What is wrong with a file, and how to fix it. The caller adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line

    def problem(self, source: str) -> Problem:
        return Problem(source, str(self), self.line)

    def fatal(self, source: str) -> UsageError:
        return UsageError(str(self.problem(source)))
