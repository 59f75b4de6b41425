"""Recognises the commands with which an agent tests its own work."""

import re

from podium.core.calls import SHELL
from podium.core.state import Call

_TESTS = re.compile(
    r"(?:^|[;&|(]\s*)(?:\w+=\S+\s+)*(?:(?:uv|poetry|npm|pnpm|yarn|bun) run |npx |python[\d.]* -m )*(?:\S*/)?"
    r"(?:pytest|unittest|tox|nox|mypy|pyright|ruff check|eslint|tsc|jest|vitest|rspec|phpunit|ctest"
    r"|(?:make|just|npm|pnpm|yarn|bun|cargo|go|dotnet|mvn|gradlew?) (?:test|check|lint|vet|clippy|verify))"
    r"(?![\w.])"
)


def ran_command(call: Call) -> bool:
    """Whether it is a command that ran to its end."""
    ended = call.status in ("done", "failed") and not call.arguments.get("background")
    return call.tool == SHELL and ended and isinstance(call.arguments.get("command"), str)


def ran_tests(call: Call) -> bool:
    return ran_command(call) and bool(_TESTS.search(call.arguments["command"][:1000]))


def outcome_of_tests(call: Call) -> bool | None:
    """None if it ran none, or if a pipe or a later command hides their exit code."""
    command = call.arguments["command"].strip() if ran_command(call) else ""
    found = _TESTS.search(command[:1000])
    return call.status == "done" if found and not re.search(r"[|;\n]", command[found.end() :]) else None
