"""Commands that change a setting, or save something in the workspace."""

import math
from dataclasses import replace

from podium.client import settings, turn_input, worktrees
from podium.core.budget import RUN_WIDE
from podium.core.errors import UsageError
from podium.core.modes import mode_named
from podium.tui.screens import onboarding
from podium.tui.slash.context import Context, Handlers

HANDLERS = Handlers()


@HANDLERS.handles("worktree")
async def _worktree(ctx: Context, _: str) -> None:
    wanted = not ctx.conversation.options.worktree
    notes = await worktrees.preflight(ctx.session) if wanted else []
    ctx.conversation.options = replace(ctx.conversation.options, worktree=wanted)
    where = "on a branch of their own" if wanted else "in your checkout"
    later = ["The open run stays as it is: /new starts another."] * bool(ctx.conversation.current)
    ctx.session.tell(" ".join([f"New runs work {where}.", *notes, *later]))
    ctx.screen.changed()


@HANDLERS.handles("model")
async def _model(ctx: Context, name: str) -> None:
    if name:
        await onboarding.use_model(ctx.conversation, name)
    elif not await onboarding.choose_model(ctx.app, ctx.conversation):
        return
    ctx.screen.attempt(ctx.conversation.warm())


@HANDLERS.handles("mode")
async def _mode(ctx: Context, name: str) -> None:
    from podium.tui.screens.shell_dialogs import choose_mode

    if not name:
        await choose_mode(ctx.app, ctx.conversation)
        return
    try:
        mode = mode_named(name)
    except ValueError as error:
        raise UsageError(str(error)) from error
    await ctx.conversation.set_mode(mode)


@HANDLERS.handles("limit")
async def _limit(ctx: Context, text: str) -> None:
    topic, _, number = text.partition(" ")
    try:
        value = float(number.strip().lstrip("$").replace(",", ""))
    except ValueError:
        value = math.nan
    if topic not in RUN_WIDE or not 0 <= value < math.inf:
        raise UsageError(f"Give one of {', '.join(RUN_WIDE)} and a number, as in: /limit cost 2.50")
    await ctx.conversation.set_limit(topic, value)
    ctx.app.notify(f"The limit is now {value:,.10g} {RUN_WIDE[topic]}.")


@HANDLERS.handles("trust")
async def _trust(ctx: Context, _: str) -> None:
    if ctx.conversation.workspace.withheld:
        await onboarding.ask_trust(ctx.app, ctx.conversation)
    else:
        ctx.app.notify("Nothing in this workspace waits for trust.")


@HANDLERS.handles("save-skill")
async def _save_skill(ctx: Context, name: str) -> None:
    if ctx.conversation.run.state.turns:
        await ctx.begin(turn_input.skill_draft(name))


@HANDLERS.handles("save-flow")
async def _save_flow(ctx: Context, name: str) -> None:
    path = await settings.save_flow(ctx.session, ctx.conversation.run.state, name)
    ctx.screen.tell(f"Saved {path}. Run it with /flow {name}")


@HANDLERS.handles("theme")
async def _theme(ctx: Context, name: str) -> None:
    ctx.app.use_theme(name or ("light" if ctx.app.current_theme.dark else "dark"))
