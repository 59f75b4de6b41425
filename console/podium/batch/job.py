"""Opens a batch: reads its file, checks every row, and brings its ledger up to date. Nothing runs yet."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from podium.batch import row_state
from podium.batch.cells import Cells
from podium.batch.matching import cells_digest, match
from podium.batch.recipe import Recipe, check_template, render, used_names
from podium.batch.results import check_format, write_results
from podium.batch.table import Table, read_table
from podium.client import model_check
from podium.client.options import Options, RunOptions, TurnInput, run_options
from podium.client.run import make_command
from podium.client.session import Session
from podium.core import templates
from podium.core.errors import UsageError
from podium.core.placement import require_branch
from podium.core.schedule import ENDED
from podium.core.state import State
from podium.core.text import counted, digest
from podium.drivers.background import BackgroundProcess
from podium.journal.base import Journal, if_stored
from podium.journal.batch_ledger import RUN_PREFIX, About, Ledger, Row
from podium.journal.sqlite.locks import RunLock
from podium.reports import summary
from podium.storage.paths import Paths
from podium.worktrees.repository import branch_point


@dataclass(frozen=True)
class Job:
    """The arguments of `podium batch`, as JSON values. The paths are absolute."""

    source: str
    results: str
    flow: str | None = None
    prompt: str | None = None
    agent: str | None = None
    sheet: str | None = None
    parallel: int = 4
    retry_failed: bool = False
    rerun_edited: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """Those of `client.options`. Budgets are totals, and `scope` and `until` are templates."""
    detached: bool = False


def lock_of(paths: Paths, batch: str) -> RunLock:
    return RunLock(paths.folder("batches"), batch)


async def stored_state(journal: Journal, run: str) -> State | None:
    """None if the run was never stored, or was deleted."""
    return await if_stored(summary.load(journal, run))


async def hand_over(session: Session, job: Job) -> None:
    """Have a background process carry out the batch."""
    process = await BackgroundProcess.start("batch", str(session.workspace.root), session.workspace)
    await process.take(**vars(replace(job, detached=True)))


class Batch:
    """A batch that this process has to itself. Get one from `open_batch`."""

    def __init__(
        self, session: Session, job: Job, recipe: Recipe, ledger: Ledger, about: About, cells: Cells
    ) -> None:
        self.session, self.job, self.recipe, self.ledger, self.about = session, job, recipe, ledger, about
        self._cells = cells
        self.shared_options = run_options(cast(Options, job.options | {"scope": None, "until": None}))

    def opening(self, row: Row) -> tuple[TurnInput, RunOptions]:
        """The turn and the options that start a row's run. Raises `UsageError` if the row does not fit."""
        given, options = self._cells.input(row.cells), self.job.options.copy()
        options["key"] = options["schema"] = None
        if options.get("scope"):
            options["scope"] = render("--scope", options["scope"], given)
        else:
            # Otherwise a fact that one row's agent remembers would be recalled for the others.
            options["scope"] = f"row-{self.run_id(row)}"
        if options.get("until"):
            try:
                options["until"] = templates.render_command(options["until"], {"input": given})
            except templates.TemplateError as error:
                raise UsageError(f"--until: {error}") from error
        title = f"{row.name} ({Path(self.job.source).name}, line {row.line})".strip()
        chosen = run_options(cast(Options, options))
        chosen = replace(chosen, schema=self.shared_options.schema, patient=self.job.detached)
        return self.recipe.turn(given, title), chosen

    def run_id(self, row: Row) -> str:
        """A run's id follows from its row, so that no crash can give a row two runs."""
        return RUN_PREFIX + digest(json.dumps([self.about.id, row.id, row.digest, row.replaces]))[:11]

    def write(self) -> None:
        write_results(Path(self.about.results), self.about.columns, self.ledger.rows)

    async def refresh(self, row: Row) -> State | None:
        """Bring a begun row up to date, since a person may have decided, resumed or retried its run."""
        if state := await stored_state(self.session.journal, row.run):
            row_state.observe(row, state)
        elif row.status == "starting":
            row.run, row.status = "", "pending"
        else:
            row.mark_deleted()
        return state

    async def prepare(self, table: Table) -> None:
        earlier = [*self.ledger.rows(), *self.ledger.retired()]
        present = {row.id for row in earlier if row.position is not None}
        for row in earlier:
            if row.run and row.status != "completed":
                await self.refresh(row)
        rows = match(table, earlier)
        if gone := [row for row in rows if row.position is None and row.id in present]:
            self.session.tell(
                f"The file no longer has {counted(len(gone), 'row')} that had begun, such as {gone[0].name} "
                f"(run {gone[0].run}). Their runs are left as they are."
            )
        first_free = max(row.id for row in rows) + 1
        replaced = [row for row in rows if row.position is not None and await self._starts_over(row)]
        for number, row in enumerate(replaced, first_free):
            rows.append(replace(row, id=number, position=None, name="", cells={}, digest=""))
            row.replaces, row.digest, row.edited = row.run, cells_digest(row.cells), False
            row.run, row.status, row.answer, row.spent, row.shares = "", "pending", "", {}, {}
            row.deleted = False
        await self._check([row for row in rows if not row.run], none_begun=not any(r.run for r in rows))
        # The results file comes last: one that exists without a ledger is taken for somebody else's.
        self.ledger.replace(self.about, rows)
        await asyncio.to_thread(self.write)

    async def _starts_over(self, row: Row) -> bool:
        """Whether the row gets a new run, because it was edited, or failed under a flow since changed."""
        if not row.edited and not (self.job.retry_failed and row.status == "failed"):
            return False
        state = await stored_state(self.session.journal, row.run)
        rejected = bool(state and row_state.rejected_tasks(state))
        harmless = state is not None and not row_state.had_effects(state)
        if not row.edited:
            began = state and state.root and state.root.began
            flow, now = began.turn.flow if began else None, self.recipe.bundle
            return bool(harmless and not rejected and flow and now and flow.flows != now.flows)
        if rejected:
            row.held = f"Edited after a person rejected it in run {row.run}. The rejection stands."
        elif not (harmless or self.job.rerun_edited):
            row.held = (
                f"Edited after run {row.run} acted on it, so it was not run again. "
                "Undo the edit, or give --rerun-edited."
            )
        elif row.status not in ENDED:
            await self.session.send(row.run, make_command("cancel"))
            row.status = "cancelled"
        self.session.tell(
            f"Line {row.line} ({row.name}): {row.held or 'edited since it ran; it runs again.'}"
        )
        return not row.held

    async def _check(self, rows: list[Row], *, none_begun: bool) -> None:
        """Hold back the rows that do not fit, and refuse the batch if none does or the options are wrong."""
        first = None
        for row in rows:
            try:
                opening = self.opening(row)
                first = first or opening
            except UsageError as error:
                row.held = " ".join(str(error).split())
        name = Path(self.job.source).name
        if first is None:
            if rows and none_begun:
                raise UsageError(
                    f"No row of {name} fits. Line {rows[0].line}: {rows[0].held}\n"
                    f"Its columns are: {', '.join(self.about.columns)}."
                )
            return
        (turn, options), runtime = first, self.session.runtime
        options.applied(turn)
        if options.worktree:
            await asyncio.to_thread(branch_point, runtime.workspace)
        else:
            require_branch(turn.turn.flow)
        if self.session.driver.runs_here:
            model_check.require_model(runtime, turn.turn, options.model)
            await model_check.check_first_model(runtime, turn.turn, options.model)
            if self.job.options.get("max_cost") is not None:
                await model_check.warn_if_unpriced(runtime, turn.turn, options.model)


@asynccontextmanager
async def open_batch(session: Session, job: Job) -> AsyncIterator[Batch]:
    """Raises `UsageError` if the job is wrong, or if another process has the batch."""
    source, results, paths = Path(job.source), Path(job.results), session.workspace.paths
    check_format(results)
    if source == results:
        raise UsageError("--out names the input file, which would be overwritten. Name another file.")
    per_row = {f"--{name}": job.options.get(name) or "" for name in ("scope", "until")}
    for option, text in per_row.items():
        check_template(option, text)
    recipe = await Recipe.load(session, job.flow, job.prompt, job.agent)
    wanted = [*recipe.names, *used_names(" ".join(per_row.values()))]
    table = await asyncio.to_thread(read_table, source, wanted, job.sheet)
    if lines := ", ".join(map(str, table.passed_over)):
        session.tell(f"Passed over as titles or totals in {source.name}: line {lines}.")
    if job.prompt and not re.search(r"\binput\b", " ".join([job.prompt, *per_row.values()])):
        column = next(iter(table.columns), "NAME")
        session.tell(
            f"The prompt is the same for every row. To use a cell, write {{{{ input[{column!r}] }}}}."
        )
    place = digest(json.dumps([session.driver.scope, job.results, job.options.get("key")]))[:12]
    name = digest(place + recipe.label)[:12]
    about = About(name, str(paths.root), job.source, job.results, recipe.label, table.columns)
    lock = lock_of(paths, name)
    if not lock.acquire():
        raise UsageError(
            f"Process {lock.holder()} is working on this batch. Watch {results.name}, or /batch in the "
            "console. To take it over, end that process and repeat this command."
        )
    try:
        with closing(Ledger.of(paths, name)) as ledger:
            if results.exists() and results.stat().st_size and ledger.about() is None:
                raise UsageError(
                    f"{results} exists, and does not hold this workspace's results for {recipe.label}. "
                    "To carry a batch on, repeat its command. To run every row anew, give another --out."
                )
            batch = Batch(session, job, recipe, ledger, about, Cells(table, wanted, recipe.schema))
            await batch.prepare(table)
            del table
            yield batch
    finally:
        lock.release()
