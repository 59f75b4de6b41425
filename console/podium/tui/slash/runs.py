"""Commands that start, steer or leave a run."""

import json

from podium.core import commands
from podium.core.apply import apply
from podium.core.errors import UsageError
from podium.core.events import Turn
from podium.tui.screens import leaving
from podium.tui.slash.context import Context, Handlers

HANDLERS = Handlers()


@HANDLERS.handles("new")
async def _new(ctx: Context, _: str) -> None:
    if await ctx.may_leave():
        await ctx.conversation.leave()


@HANDLERS.handles("flow")
async def _flow(ctx: Context, text: str) -> None:
    name, _, given = text.partition(" ")
    try:
        value = json.loads(given) if given.strip() else None
    except ValueError as error:
        raise UsageError(
            f'The input is not JSON ({error}). Write it as: /flow {name} {{"key": 1}}'
        ) from error
    await ctx.begin(await ctx.session.flow(name, value))


@HANDLERS.handles("resume")
async def _resume(ctx: Context, run: str) -> None:
    if run or ctx.conversation.current is None:
        await ctx.open_run(run or "last", resume=True)
    elif apply(ctx.conversation.run.state, commands.Resume()):
        await ctx.conversation.run.submit(commands.Resume())
    else:
        raise UsageError(f"This run is {ctx.conversation.run.status}, so there is nothing to resume.")


@HANDLERS.handles("cancel")
async def _cancel(ctx: Context, step: str) -> None:
    await ctx.conversation.run.submit(commands.Cancel(task=step or None))


@HANDLERS.handles("queue")
async def _queue(ctx: Context, text: str) -> None:
    await ctx.begin(await ctx.parse(text))


@HANDLERS.handles("approve")
async def _approve(ctx: Context, _: str) -> None:
    await ctx.conversation.decide(ctx.screen.outbox.request_seen(), "approve")


@HANDLERS.handles("reject")
async def _reject(ctx: Context, why: str) -> None:
    await ctx.conversation.decide(ctx.screen.outbox.request_seen(), "reject", text=why)


@HANDLERS.handles("answer")
async def _answer(ctx: Context, text: str) -> None:
    await ctx.conversation.decide(ctx.screen.outbox.request_seen(), "answer", text=text)


@HANDLERS.handles("compact")
async def _compact(ctx: Context, _: str) -> None:
    await ctx.conversation.run.submit(commands.Say(turn=Turn(compact=True)))


@HANDLERS.handles("copy")
async def _copy(ctx: Context, _: str) -> None:
    said = (entry.text for entry in reversed(ctx.conversation.run.state.entries) if entry.kind == "assistant")
    if (answer := next(said, None)) is None:
        raise UsageError("There is no answer to copy yet.")
    ctx.app.copy_to_clipboard(answer)


@HANDLERS.handles("editor")
async def _editor(ctx: Context, _: str) -> None:
    ctx.screen.action_edit_draft()


@HANDLERS.handles("detach")
async def _detach(ctx: Context, _: str) -> None:
    await leaving.detach(ctx.app, ctx.conversation)
    ctx.app.exit()


@HANDLERS.handles("quit")
async def _quit(ctx: Context, _: str) -> None:
    await ctx.app.action_quit()
