"""Where a run stands, as the Python API reports it. The values are those of `podium show --json`."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from podium.core.schedule import RunStatus
from podium.core.state import State
from podium.reports import summary


@dataclass(frozen=True)
class Request:
    """Something that waits for a person. Pass `id` to `Run.approve`, `reject`, `answer` or `resolve`."""

    id: str
    kind: Literal["approval", "checkpoint", "question", "unknown_outcome", "limit"]
    step: str
    agent: str
    title: str
    why: str
    body: str
    """What is being decided: a diff, a command, a plan or the call's arguments."""
    form: dict[str, Any] | None
    """The JSON Schema of the answer, if a form asks for it."""
    rules: list[str]
    """The rules that approving with `allow="run"` or `"always"` would add."""
    wide_rules: list[str]
    """The same for the whole program or folder, which `podium approve --wide` would add."""
    access: list[str]
    """What a command asks for beyond its sandbox: `git`, `network` or `host`."""
    data: dict[str, Any] | None = None
    """What a checkpoint approves. To edit it, pass a changed copy to `Run.approve` as `arguments`."""


@dataclass(frozen=True)
class Usage:
    """What the run has spent so far."""

    model_calls: int
    tokens_in: int
    tokens_out: int
    tokens_cached: int
    unpriced_calls: int
    cost: float | None
    """In US dollars. None if no price is known."""
    unmetered_tasks: int = 0
    """Tasks whose outside agent reported no tokens."""


@dataclass(frozen=True)
class Result:
    """A run that has ended, or that cannot go on without a person."""

    id: str
    status: RunStatus
    answer: str
    data: Any
    """The answer as a JSON value, or None if it is not JSON."""
    interrupted: str | None
    """Why the run was interrupted, if it was."""
    waiting: list[Request]
    usage: Usage
    branch: str | None = None
    """The git branch that holds the work of a run with `worktree=True`."""


def result_of(state: State) -> Result:
    shown = summary.as_data(state)
    shown["waiting"] = [Request(**_own(Request, each)) for each in shown["waiting"]]
    shown["usage"] = Usage(**_own(Usage, shown["usage"]))
    return Result(**_own(Result, shown))


def _own(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    return {field.name: values[field.name] for field in fields(kind)}
