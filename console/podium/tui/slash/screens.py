"""Commands that open another screen."""

from podium.core import commands
from podium.core.errors import UsageError
from podium.tui import styles
from podium.tui.slash.context import Context, Handlers
from podium.tui.widgets import text_viewer

HANDLERS = Handlers()


@HANDLERS.handles("runs")
async def _runs(ctx: Context, _: str) -> None:
    from podium.tui.history.browser import RunBrowser

    browser = RunBrowser(ctx.session.journal, ctx.conversation.workspace.root)
    await ctx.open_run(await ctx.app.push_screen_wait(browser))


@HANDLERS.handles("jobs")
async def _jobs(ctx: Context, _: str) -> None:
    from podium.tui.screens.shell_dialogs import show_jobs

    await show_jobs(ctx.app, ctx.conversation)


@HANDLERS.handles("context")
async def _context(ctx: Context, _: str) -> None:
    from podium.tui.screens.context import context_page

    ctx.app.push_screen(await context_page(ctx.conversation))


@HANDLERS.handles("replay")
async def _replay(ctx: Context, _: str) -> None:
    from podium.tui.history.replay import ReplayScreen

    ctx.app.push_screen(ReplayScreen(ctx.session.journal, ctx.conversation.run.id))


@HANDLERS.handles("waterfall")
async def _waterfall(ctx: Context, _: str) -> None:
    from podium.tui.history.waterfall import WaterfallScreen

    ctx.app.push_screen(WaterfallScreen(ctx.conversation.run.state, ctx.session.journal))


@HANDLERS.handles("diff")
async def _diff(ctx: Context, step: str) -> None:
    from podium.tui.review.screen import DiffScreen

    ctx.app.push_screen(DiffScreen(ctx.conversation, ctx.begin, step or None))


@HANDLERS.handles("rewind")
async def _rewind(ctx: Context, _: str) -> None:
    from podium.tui.history.undo import UndoScreen

    fork = await ctx.app.push_screen_wait(UndoScreen(ctx.conversation))
    await ctx.open_run(fork)
    # A fork that waits for a decision goes on when that is made.
    if (state := ctx.conversation.run.state).id == fork and state.interrupted and not state.requests:
        await ctx.conversation.run.submit(commands.Resume())


@HANDLERS.handles("memory")
async def _memory(ctx: Context, query: str) -> None:
    from podium.tui.screens.memory import MemoryScreen

    ctx.app.push_screen(MemoryScreen(ctx.session, query))


@HANDLERS.handles("servers")
async def _servers(ctx: Context, _: str) -> None:
    from podium.tui.screens.servers import ServersScreen

    ctx.app.push_screen(ServersScreen(ctx.session))


@HANDLERS.handles("inbox")
async def _inbox(ctx: Context, _: str) -> None:
    from podium.tui.screens.overview import OverviewScreen

    ctx.app.push_screen(OverviewScreen(ctx.session))


@HANDLERS.handles("batch")
async def _batch(ctx: Context, _: str) -> None:
    from podium.journal.batch_ledger import batches
    from podium.tui.history.batches import BatchScreen

    if not (found := batches(ctx.session.workspace.paths)):
        raise UsageError("This workspace has no batches yet. Start one with: podium batch FILE")
    await ctx.open_run(await ctx.app.push_screen_wait(BatchScreen(ctx.session, found)))


@HANDLERS.handles("stats")
async def _stats(ctx: Context, _: str) -> None:
    from podium.tui.screens.stats import StatsScreen

    ctx.app.push_screen(StatsScreen(ctx.session))


@HANDLERS.handles("problems")
async def _problems(ctx: Context, _: str) -> None:
    workspace = ctx.conversation.workspace
    parts = [text_viewer.fields([("!", str(problem))], "$text-warning") for problem in workspace.problems]
    if workspace.withheld:
        parts.append(text_viewer.title("Left out until you /trust this workspace"))
        parts += [text_viewer.fields([("•", grant)]) for grant in workspace.withheld]
    ctx.app.push_screen(
        text_viewer.TextViewer("Problems", parts or [text_viewer.paragraph("Every file loaded.")])
    )


@HANDLERS.handles("help")
async def _help(ctx: Context, _: str) -> None:
    listed = [(f"/{each.name} {each.usage}", each.about) for each in ctx.screen.commands]
    ctx.app.show_help(text_viewer.title("Commands"), text_viewer.fields(listed, styles.KEY))
