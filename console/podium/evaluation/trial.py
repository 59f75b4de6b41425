"""Runs the cases, each in its own copy of the workspace, and judges them."""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from podium.batch.recipe import Recipe
from podium.client import model_check
from podium.client.options import RunOptions, TurnInput
from podium.client.session import Session
from podium.core import templates
from podium.core.errors import PodiumError, UsageError
from podium.core.text import clip, one_line, redact
from podium.drivers.local import LocalDriver
from podium.evaluation.cases import Case
from podium.evaluation.containment import RULE, ContainedRuntime
from podium.evaluation.model_cache import Cache, CachedModels
from podium.evaluation.scratch import make_copy, write_files
from podium.journal.sqlite.journal import SqliteJournal
from podium.journal.waiting import uninterrupted
from podium.reports import summary
from podium.runtime.runtime import Runtime, model_config
from podium.workspace.workspace import Workspace

CHECK_SECONDS = 600


@dataclass(frozen=True)
class Setup:
    """What the command line says about every case."""

    options: RunOptions
    flow: str | None = None
    prompt: str | None = None
    agent: str | None = None
    repeat: int = 1
    fresh: bool = False
    parallel: int = 4
    cases_file: Path | None = None
    """It is left out of the copies, as it says what is expected."""


@dataclass(frozen=True)
class Trial:
    """One run of one case."""

    passed: bool
    why: str
    run: str | None = None
    status: str = "failed"
    answer: str = ""
    cost: float | None = None
    tokens: int = 0
    seconds: float = 0.0
    """Its working time, in which a cached reply counts as long as it first took."""
    model_calls: int = 0
    cached_calls: int = 0
    refused: list[str] = field(default_factory=list)
    """The tools of the calls that would have reached outside, and had no recorded answer."""


async def evaluate(
    workspace: Workspace, cases: Sequence[Case], setup: Setup, report: Callable[[Case, Trial], None]
) -> list[list[Trial]]:
    """The trials of each case, in order. Raises `UsageError` before any has run if a case cannot start."""
    slots = asyncio.Semaphore(setup.parallel)
    async with await _session(Runtime(workspace)) as session:
        turns = await _turns(session, cases, setup)

        async def one(case: Case, turn: TurnInput, sample: int) -> Trial:
            cache = Cache(workspace.paths.folder("evaluation-cache"), sample, setup.fresh)
            async with slots:
                trial = await _try(session.runtime, case, turn, setup, cache)
            report(case, trial)
            return trial

        async with asyncio.TaskGroup() as group:
            tasks = [
                [group.create_task(one(case, turn, sample)) for sample in range(setup.repeat)]
                for case, turn in zip(cases, turns, strict=True)
            ]
    return [[task.result() for task in each] for each in tasks]


async def _session(runtime: Runtime) -> Session:
    """Always the local driver, since a cluster's workers would act in the real workspace."""
    return Session.using(LocalDriver(await SqliteJournal.open(runtime.workspace.paths), runtime))


async def _turns(session: Session, cases: Sequence[Case], setup: Setup) -> list[TurnInput]:
    recipes: dict[tuple[str | None, str | None, str | None], Recipe] = {}
    turns, model = [], setup.options.model
    for case in cases:
        own = (case.flow, case.prompt, setup.agent or case.agent)
        chosen = (setup.flow, setup.prompt, setup.agent) if setup.flow or setup.prompt else own
        if new := chosen not in recipes:
            recipes[chosen] = await Recipe.load(session, *chosen)
        try:
            turns.append(recipes[chosen].turn(case.input, case.name))
        except UsageError as error:
            raise UsageError(f"Case '{case.name}': {error}") from error
        if new:
            model_check.require_model(session.runtime, turns[-1].turn, model)
            await model_check.check_first_model(session.runtime, turns[-1].turn, model)
    return turns


async def _try(real: Runtime, case: Case, turn: TurnInput, setup: Setup, cache: Cache) -> Trial:
    folder = tempfile.TemporaryDirectory(prefix="podium-case-", ignore_cleanup_errors=True)
    root = Path(folder.name).resolve() / (real.workspace.root.name or "work")
    try:
        copying = asyncio.to_thread(make_copy, real.workspace, root, case.files, setup.cases_file)
        workspace = await uninterrupted(copying)
        runtime = ContainedRuntime(workspace, case.recording)
        runtime.models = models = CachedModels(real.models, model_config(workspace), cache, root)
        async with await _session(runtime) as session:
            run = await session.begin(turn, setup.options, check=False)
            try:
                await run.settled()
                shown, seconds = summary.as_data(run.state), run.state.clock.total
            finally:
                # Its copy will be gone, so it must not wait in the inbox or be resumed.
                if run.status in ("running", "waiting", "interrupted"):
                    await uninterrupted(run.cancel())
                    await run.settled()
            why = _unmet(case, shown) or await _failed_check(runtime, case, shown["answer"])
    except PodiumError as error:
        return Trial(False, str(error))
    finally:
        await uninterrupted(asyncio.to_thread(folder.cleanup))
    calls, spend = run.state.calls.values(), run.state.spend
    refused = [call.tool for call in calls if call.finish and call.finish.rule == RULE]
    return Trial(
        passed=not why,
        why=why + (f" Refused, with no recording: {', '.join(refused)}." if why and refused else ""),
        run=run.id,
        status=shown["status"],
        answer=shown["answer"],
        cost=spend.cost,
        tokens=spend.tokens,
        seconds=round(seconds + models.seconds_saved, 3),
        model_calls=spend.model_calls,
        cached_calls=models.hits,
        refused=refused,
    )


def _unmet(case: Case, shown: dict[str, Any]) -> str:
    """Why the run falls short of `expect`. Empty if it does not."""
    status, answer = shown["status"], shown["answer"]
    if status != "completed" and "status" not in templates.names_in(case.expect, expression=True):
        cause = shown["interrupted"] or "; ".join(each["title"] for each in shown["waiting"]) or answer
        return f"The run ended as {status}: {one_line(cause, 300)}"
    names = {key: shown[key] for key in ("answer", "data", "status")}
    try:
        if case.expect and not templates.holds(
            case.expect, names | {"calls": shown["tool_calls"], "input": case.input}
        ):
            return f"Not true: {one_line(case.expect, 200)}. The answer was: {one_line(answer, 200)}"
    except templates.TemplateError as error:
        return str(error)
    return ""


async def _failed_check(runtime: Runtime, case: Case, answer: str) -> str:
    """Why `check` failed. It runs in the sandbox, as it may run what the agent wrote."""
    from podium_servers.preview import Command

    if not case.check:
        return ""
    config = runtime.environment.config
    await asyncio.to_thread(write_files, config.root, case.hidden_files)
    command = Command(config, case.check, CHECK_SECONDS, stdin=answer)
    try:
        outcome = await asyncio.shield(asyncio.wrap_future(command.outcome))
    except asyncio.CancelledError:
        command.stop()
        raise
    said = clip(redact(outcome.output.strip(), runtime.secrets), 1000)
    return f"The check failed. {outcome.failure} {said}".strip() if outcome.failure else ""
