"""The cases of an evaluation: reading them, and making one from a past run."""

import json
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.batch.table import read_json_lines
from podium.core import outside, templates
from podium.core.calls import SHELL
from podium.core.errors import UsageError
from podium.core.state import Call, State
from podium.core.text import suggest
from podium.journal.base import Journal
from podium.storage.atomic_write import write_text

EXPECT_NAMES = ("answer", "data", "calls", "input", "status")


class Recorded(BaseModel):
    """The answer to a call that would reach outside the copy."""

    model_config = ConfigDict(extra="forbid")

    tool: str
    arguments: dict[str, Any] = {}
    """A call matches if it has these. It may have others."""
    result: Any = ""
    output: str | None = None
    """What a flow's later steps get, if that is not `result`."""
    error: bool = False


class Case(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    input: Any
    name: str = ""
    expect: str | None = None
    check: str | None = None
    flow: str | None = None
    prompt: str | None = None
    agent: str | None = None
    """These three hold if the command gives neither a flow nor a prompt."""
    files: dict[str, str] = {}
    hidden_files: dict[str, str] = {}
    """Written into the copy after the run, for `check`."""
    recording: list[Recorded] = []


def read_cases(path: Path) -> list[Case]:
    """Raises `UsageError`, naming the line, if any case is wrong."""
    cases: dict[str, Case] = {}
    for line, fields in read_json_lines(path):
        try:
            case = _checked(fields)
            case.name = case.name or f"case {len(cases) + 1}"
            if cases.setdefault(case.name, case) is not case:
                raise ValueError(f"An earlier case is named '{case.name}' too. Rename one.")
        except (ValueError, templates.TemplateError) as error:
            raise UsageError(f"{path.name}, line {line}: {error}") from error
    if not cases:
        raise UsageError(f'{path.name} has no cases. Write one on each line: {{"input": …, "expect": "…"}}')
    return list(cases.values())


def _checked(fields: dict[str, Any]) -> Case:
    if "id" in fields:
        fields.setdefault("name", fields.pop("id"))
    try:
        case = Case.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[-1]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            raise ValueError(f"A case has no key '{key}'.{suggest(key, Case.model_fields)}") from error
        raise ValueError(f"{key}: {fault['msg']}.") from error
    if not (case.expect or case.check):
        raise ValueError("Nothing judges this case. Give it `expect` (an expression) or `check` (a command).")
    for name in sorted(templates.names_in(case.expect, expression=True).difference(EXPECT_NAMES)):
        raise ValueError(f"`expect` uses '{name}', which is not defined. Use {', '.join(EXPECT_NAMES)}.")
    for name in (*case.files, *case.hidden_files):
        parts = PurePosixPath(name).parts
        if not parts or parts[0].startswith("/") or ".." in parts or "\0" in name:
            raise ValueError(f"'{name}' is not a file inside the workspace. Give a relative path.")
    return case


def _may_leave_the_copy(call: Call) -> bool:
    # Only an outside agent's answer is replayed, and not its way there.
    if call.reported or outside.was_suspended(call):
        return False
    if call.tool == SHELL:
        return bool(call.arguments.get("access"))
    return call.tool not in BUILTIN_TOOLS and not call.tool.startswith(("files__", "shell__"))


async def case_from(journal: Journal, state: State, expect: str | None, check: str | None) -> Case:
    """A case that repeats a run's first turn. By default it expects that turn's data, or else its answer."""
    first = state.tasks[state.turns[0]]
    assert first.began is not None
    turn, own = first.began.turn, {task.id for task in state.subtree(first)}
    if not (expect or check):
        if first.end != "completed":
            raise UsageError(f"Run {state.id} gave no answer to expect. Give --expect or --check.")
        data = templates.parse_data(first.result)
        expect = f"answer == {first.result!r}" if data is None else f"data == {data!r}"
    recording = []
    for call in state.calls.values():
        if call.task in own and call.start and (end := call.finish) and _may_leave_the_copy(call):
            whole = await journal.blob(state.id, end.blob) if end.blob else None
            result = whole.decode(errors="replace") if whole else end.result
            failed = end.status != "done"
            recording.append(
                Recorded(
                    tool=call.tool, arguments=call.arguments, result=result, output=end.output, error=failed
                )
            )
    what: dict[str, Any] = (
        {"flow": turn.flow.main, "input": turn.input}
        if turn.flow
        else {"prompt": "{{ input }}", "input": turn.text, "agent": turn.agent}
    )
    try:
        return _checked({"name": state.id, **what, "expect": expect, "check": check, "recording": recording})
    except (ValueError, templates.TemplateError) as error:
        raise UsageError(str(error)) from error


def append_case(path: Path, case: Case) -> None:
    earlier = [fields for _, fields in read_json_lines(path)] if path.exists() else []
    if any(fields.get("name") == case.name for fields in earlier):
        raise UsageError(f"{path.name} has a case named '{case.name}' already. Give another with --name.")
    lines = [*earlier, case.model_dump(exclude_defaults=True)]
    write_text(path, "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in lines), private=False)
