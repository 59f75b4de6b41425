"""Commands that look across runs: what waits, what it cost, who decided, and freeing space."""

import time
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json, Since
from podium.core.periods import moment
from podium.core.text import counted, one_line

app = typer.Typer()

Everywhere = Annotated[bool, typer.Option("--all", help="In every workspace, not only this one.")]
_WAITING = 3


class By(StrEnum):
    AGENT = "agent"
    MODEL = "model"
    FLOW = "flow"


@app.command()
@bootstrap.blocking
async def inbox(everywhere: Everywhere = False, as_json: Json = False) -> None:
    """List what waits for a person, with the commands that decide it."""
    from podium.client.inbox import live_runs
    from podium.reports import summary

    async with bootstrap.journal() as journal:
        runs = await live_runs(journal, None if everywhere else bootstrap.root())
    if as_json:
        output.data([each for run in runs for each in run.waiting()])
        return
    waiting = [run for run in runs if run.state.requests]
    for run in waiting:
        where = f" in {run.info.workspace}" if everywhere else ""
        requests = (summary.request_text(run.state, each) for each in run.state.requests.values())
        output.result("\n".join([f"Run {run.info.id}{where}: {one_line(run.info.title)}", *requests, ""]))
    if not waiting:
        output.note("Nothing waits for you" + ("." if everywhere else " here. --all looks everywhere."))
    if stopped := sum(run.info.status == "interrupted" for run in runs):
        output.note(f"Interrupted: {counted(stopped, 'run')}. See: podium runs --status interrupted")


@app.command()
@bootstrap.blocking
async def stats(
    by: Annotated[By, typer.Option(case_sensitive=False, help="What to group by.")] = By.AGENT,
    since: Since = None,
    everywhere: Everywhere = False,
    as_json: Json = False,
) -> None:
    """Show cost, failure rate and latency by agent, model or flow."""
    from podium.reports import stats

    now = time.time()
    start = moment(since, now) if since else 0.0
    async with bootstrap.journal() as journal:
        groups = await stats.collect(journal, None if everywhere else bootstrap.root(), by.value, start, now)
    if as_json:
        periods = [[{"start": at, **asdict(each)} for at, each in group.periods.items()] for group in groups]
        output.data(
            [{"name": g.name, **asdict(g.total), "periods": p} for g, p in zip(groups, periods, strict=True)]
        )
        return
    rows = [
        {by.value: group.name, **stats.cells(group.total), "tokens over time": stats.plot(group, "tokens")}
        for group in groups
    ]
    output.listing(
        rows, rows[0] if rows else (), as_json=False, empty=f"No {by.value} has worked in that time."
    )


@app.command()
@bootstrap.blocking
async def audit(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="Only this run.")] = None,
    since: Since = None,
    as_json: Json = False,
) -> None:
    """List every decision and effect: who, when and why."""
    from podium.reports import audit, summary

    start, entries = moment(since, time.time()) if since else 0.0, list[audit.Entry]()
    async with bootstrap.journal() as journal:
        if run:
            names = [await journal.find(bootstrap.root(), run)]
        else:
            names = [info.id for info in await journal.runs(bootstrap.root(), since=start)]
        for name in names:
            state = await summary.load(journal, name)
            # What a fork copied was decided, and done, in the original.
            first = max(start, state.forked.time if state.forked and not run else 0.0)
            entries += (entry for entry in audit.trail(state) if entry.time >= first)
    entries.sort(key=lambda entry: entry.time)
    if as_json:
        output.data([asdict(entry) for entry in entries])
    elif entries:
        output.result("\n".join(str(entry) if run else f"{entry.run} {entry}" for entry in entries))
    else:
        output.note("Nothing was decided or done.")


@app.command()
@bootstrap.blocking
async def prune(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="Such as 30d, or a date.")],
    yes: Annotated[bool, typer.Option("--yes", help="Erase them. Without it they are only listed.")] = False,
) -> None:
    """Erase old finished runs, with their snapshots and worktrees. Lists them first."""
    from podium.client import prune

    before = moment(older_than, time.time())
    async with bootstrap.session(quiet=True) as session:
        planned = await prune.plan(session, before)
        for info in planned.going:
            branch = "  (and its branch)" * (info.id in planned.branches)
            day = time.strftime("%Y-%m-%d", time.localtime(info.updated))
            output.result(f"{info.id}  {day}  {info.status}  {one_line(info.title, 60)}{branch}")
        for info, why in planned.kept:
            output.note(f"Run {info.id} stays: {why}.")
        if not planned.going:
            output.note("There is nothing to prune.")
        elif not yes:
            output.note(f"Nothing was changed. To erase {counted(len(planned.going), 'run')}, add --yes.")
            raise typer.Exit(_WAITING)
        else:
            erased = await prune.prune(session, planned)
            left = len(planned.going) - len(erased)
            output.note(
                f"Erased {counted(len(erased), 'run')}." + f" {left} stayed, being in use." * bool(left)
            )
