"""The console's dialogs for the mode and for background jobs."""

from typing import Any

from textual.app import App

from podium.client import jobs, settings
from podium.client.conversation import Conversation
from podium.core.errors import UsageError
from podium.core.modes import MODES, Mode
from podium.core.text import one_line, visible
from podium.tui import styles
from podium.tui.dialogs import ChoiceDialog, Option
from podium.tui.widgets import text_viewer


async def choose_mode(app: App[Any], conversation: Conversation) -> None:
    """Ask for a mode, and save it as the one that the console starts in."""
    order: tuple[Mode, ...] = ("edit", "ask", "plan")
    options = [
        Option(mode, mode + " (recommended)" * (mode == "edit"), MODES[mode], mode[0]) for mode in order
    ]
    parts = [
        text_viewer.paragraph(f"The mode is now {conversation.mode}.", "bold"),
        text_viewer.paragraph(
            "Your rules hold in every mode. Git writes, the network and leaving the sandbox still ask, "
            "and so does every command if there is no sandbox. The console will start in the one you pick.",
            styles.MUTED,
        ),
    ]
    if picked := await app.push_screen_wait(ChoiceDialog("Mode", parts, options)):
        await conversation.set_mode(picked)
        await settings.save_mode(conversation.session, picked)


async def show_jobs(app: App[Any], conversation: Conversation) -> None:
    run, session = conversation.run, conversation.session
    options = [Option(name, name, one_line(job.command_line, 60)) for name, job in run.state.jobs.items()]
    if not options:
        raise UsageError("No background job is running.")
    name = (
        options[0].value
        if len(options) == 1
        else await app.push_screen_wait(ChoiceDialog("Jobs", [], options))
    )
    if name not in run.state.jobs:
        return
    parts = [
        text_viewer.paragraph(visible(f"$ {run.state.jobs[name].command_line}"), "bold"),
        *text_viewer.listing(jobs.latest_output(session, run.id, name) or "(no output yet)"),
    ]
    choices = [Option(False, "Leave it running", "", "n"), Option(True, "Stop it", "", "x")]
    if await app.push_screen_wait(ChoiceDialog(f"Job {name}", parts, choices, tall=True)):
        jobs.stop(session, run.id, name)
