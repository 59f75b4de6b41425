"""Leaving a run that is at work: stay, interrupt it, or let it go on in the background."""

from podium.client.conversation import Conversation
from podium.tui.base import BaseApp
from podium.tui.dialogs import ChoiceDialog, Option
from podium.tui.widgets import text_viewer

_OPTIONS = [
    Option("stay", "Stay", "", "n"),
    Option("detach", "Leave it running", "It goes on in the background", "d"),
    Option("interrupt", "Interrupt it and leave", "", "y"),
]


def at_work_here(conversation: Conversation | None) -> bool:
    """Whether closing the open run would interrupt work."""
    run = conversation and conversation.current
    return bool(run and not run.following and run.status == "running")


async def may_leave(app: BaseApp, conversation: Conversation) -> bool:
    """Ask what to do with the open run if it is at work, and detach it if that is the answer."""
    if not at_work_here(conversation):
        return True
    about = text_viewer.paragraph("This run is at work. You can come back to it with /runs.")
    choice = await app.push_screen_wait(ChoiceDialog("Leave this run?", [about], _OPTIONS))
    if choice == "detach":
        await detach(app, conversation)
    return choice in ("detach", "interrupt")


async def detach(app: BaseApp, conversation: Conversation) -> None:
    app.notify("Detaching, once the calls under way have finished. ctrl+c interrupts them.", timeout=30)
    try:
        await conversation.run.detach()
    finally:
        app.clear_notifications()
