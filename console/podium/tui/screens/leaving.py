"""Leaving a run that is at work: stay, interrupt it, or let it go on in the background."""

from podium.client.conversation import Conversation
from podium.core.text import counted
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


async def may_quit(app: BaseApp, conversation: Conversation) -> bool:
    """Like `may_leave`, but first asks about unsent comments, which last only until the console closes."""
    if count := conversation.unsent_comments:
        about = text_viewer.paragraph("To send comments to the agent, open their run's /diff and press m.")
        options = [Option(False, "Stay", "", "n"), Option(True, "Quit without sending", "", "y")]
        title = f"Lose {counted(count, 'unsent comment')}?"
        if not await app.push_screen_wait(ChoiceDialog(title, [about], options)):
            return False
    return await may_leave(app, conversation)


async def detach(app: BaseApp, conversation: Conversation) -> None:
    app.notify("Detaching, once the calls under way have finished. ctrl+c interrupts them.", timeout=30)
    try:
        await conversation.run.detach()
    finally:
        app.clear_notifications()
