"""The options of a run, under the names that the Python API and the command line share."""

import os
import sys
from pathlib import Path
from typing import Any, TypedDict

from pydantic import BaseModel

from podium.core import schemas
from podium.core.budget import RUN_WIDE
from podium.core.errors import UsageError
from podium.core.memory_scope import scope_named
from podium.core.modes import mode_named
from podium.core.reasoning import reasoning_level
from podium.core.text import suggest
from podium.drivers.base import RunOptions, TurnInput

__all__ = ["Options", "RunOptions", "TurnInput", "run_options"]


class Options(TypedDict, total=False):
    """Each means what the option of `podium run` with the same name means. None leaves the default."""

    model: str | None
    reasoning: str | None
    mode: str | None
    yes: bool
    worktree: bool
    max_calls: int | None
    max_tokens: int | None
    max_cost: float | None
    max_seconds: float | None
    max_turns: int | None
    until: str | None
    schema: "dict[str, Any] | type[BaseModel] | str | os.PathLike[str] | None"
    key: str | None
    scope: str | None
    task_memory: bool | None


def _schema(given: Any) -> dict[str, Any] | None:
    """A JSON Schema, from itself, a pydantic model or a file."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        from podium.workspace.flowfile import Refused, load_schema

        try:
            return load_schema(Path(os.path.expanduser(given)), os.fspath(given))
        except Refused as error:
            raise UsageError(str(error)) from error
    if isinstance(given, type) and issubclass(given, BaseModel):
        try:
            given = given.model_json_schema()
        except (TypeError, RuntimeError) as error:
            raise UsageError(f"{given.__name__} has no JSON Schema. {error}") from error
    if flaw := schemas.flaw(given):
        raise UsageError(f"schema must be a JSON Schema, a pydantic model or a file. {flaw}")
    return dict(given)


def run_options(options: Options) -> RunOptions:
    """Check the options, and convert them to the form that a driver takes."""
    given: dict[str, Any] = dict(options)
    for name in given.keys() - Options.__annotations__.keys():
        raise UsageError(f"There is no option '{name}'.{suggest(name, Options.__annotations__)}")
    for name in ("yes", "worktree"):
        if not isinstance(given.get(name, False), bool):
            raise UsageError(f"{name} must be True or False, not {given[name]!r}.")
    if not isinstance(given.get("task_memory"), bool | None):
        raise UsageError(f"task_memory must be True or False, not {given['task_memory']!r}.")
    if not isinstance(given.get("model"), str | None):
        raise UsageError(f"model must be a model's name, not {given['model']!r}.")
    try:
        reasoning = None if given.get("reasoning") is None else reasoning_level(str(given["reasoning"]))
        mode = None if given.get("mode") is None else mode_named(given["mode"])
    except ValueError as error:
        raise UsageError(str(error)) from None
    limits = {topic: value for topic in RUN_WIDE if (value := given.get(f"max_{topic}")) is not None}
    for topic, value in limits.items():
        if not isinstance(value, int | float) or not 0 <= value <= sys.float_info.max:
            raise UsageError(f"The limit on {topic} must be a finite number from 0. Give another.")
    if (turns := given.get("max_turns")) is not None:
        if not isinstance(turns, int) or not 1 <= turns <= sys.maxsize:
            raise UsageError(f"The limit on turns must be a whole number from 1, not {turns!r}.")
        limits["turns"] = turns
    for name in ("until", "key"):
        if (text := given.get(name)) is not None and not (isinstance(text, str) and text.strip()):
            raise UsageError(f"{name} must be some text, not {text!r}. Give it a value, or leave it out.")
    return RunOptions(
        given.get("model"),
        limits,
        given.get("yes", False),
        reasoning=reasoning,
        until=given.get("until"),
        schema=_schema(given.get("schema")),
        name=given.get("key"),
        mode=mode,
        worktree=given.get("worktree", False),
        scope=None if given.get("scope") is None else scope_named(given["scope"]),
        task_memory=given.get("task_memory"),
    )
