"""The questions that come before work: whether to trust the workspace, and which model to use."""

from textual.app import App

from podium.client import login, settings
from podium.client.conversation import Conversation
from podium.core.errors import PodiumError
from podium.tui import styles
from podium.tui.dialogs import ChoiceDialog, FormDialog, Option
from podium.tui.screens.connect import connect, provider_option
from podium.tui.widgets import text_viewer

_PROMINENT = ("anthropic", "openai", "gemini", "openrouter", "ollama", login.CUSTOM)
_NAMED = {
    "properties": {"name": {"title": "Model", "description": "such as anthropic/claude-sonnet-5-5"}},
    "required": ["name"],
}


async def ask_trust(app: App[int], conversation: Conversation) -> None:
    shown = conversation.workspace
    parts = [
        text_viewer.paragraph("This folder's configuration wants to:\n"),
        *(text_viewer.fields([("•", grant)], "$text-warning") for grant in shown.withheld),
        text_viewer.paragraph(
            "\nTrust it only if you know where it came from. If it changes, you are asked again.",
            styles.MUTED,
        ),
    ]
    options = [
        Option(False, "Not now", "work without these; /trust asks again", "n"),
        Option(True, "Trust it", "", "t"),
    ]
    if await app.push_screen_wait(ChoiceDialog("Trust this workspace?", parts, options, unprompted=True)):
        await settings.trust_workspace(conversation.session, shown)


async def use_model(conversation: Conversation, name: str) -> None:
    """Switch to a model. If there was none, it is saved as the user's default."""
    await settings.choose_model(conversation.session, name, save=conversation.model is None)
    await conversation.set_model(name)


async def choose_model(app: App[int], conversation: Conversation) -> bool:
    """Ask which model to use, and return whether one was chosen."""
    first, found = conversation.model is None, settings.offers(conversation.workspace.env)
    saved, offered = conversation.workspace.saved_variables, {offer.label for offer in found}
    models = [
        Option(
            each.model, each.label, f"{each.model}, by {'login' if each.variable in saved else each.variable}"
        )
        for each in found
    ]
    models += [Option(alias, alias, name) for alias, name in conversation.workspace.settings.models.items()]
    providers = [name for name in _PROMINENT if login.CHOICES[name].label not in offered]
    engine = "runs here with no key; a download of a few GB" if settings.has_engine() else "how to install it"
    # A value that starts with a space is not a model's name.
    options = [
        *models,
        *(provider_option(name, f" {name}") for name in providers),
        Option(" all", "All providers…", "DeepSeek, xAI, Mistral, Groq, LM Studio and more"),
        Option("local", "Embedded model", engine),
        Option(" named", "Another model…", "any name that litellm knows"),
    ]
    intro = (
        "Pick the model that the team thinks with." if first else f"The model is now {conversation.model}."
    )
    parts = [
        text_viewer.paragraph(intro, "bold"),
        *[
            text_viewer.paragraph(
                "Nothing is contacted until you pick. /model changes it later.", styles.MUTED
            )
        ]
        * first,
    ]
    problem: list[text_viewer.Part] = []
    heading = "Welcome to Podium" if first else "Switch model"
    while picked := await app.push_screen_wait(
        ChoiceDialog(heading, parts + problem, options, unprompted=first)
    ):
        try:
            if await _follow(app, conversation, picked):
                return True
            problem = []
        except PodiumError as error:
            problem = [text_viewer.paragraph(f"✗ {error}", "$text-error")]
    return False


async def _follow(app: App[int], conversation: Conversation, picked: str) -> bool:
    """Act on one option, and return whether it ended in a model."""
    if picked == " named":
        form = FormDialog("Another model", "", _NAMED, lambda values: use_model(conversation, values["name"]))
        return await app.push_screen_wait(form)
    if picked == " all":
        options = [provider_option(name, name) for name in login.CHOICES]
        provider = await app.push_screen_wait(ChoiceDialog("All providers", [], options))
        return provider is not None and await connect(app, conversation, provider)
    if picked.startswith(" "):
        return await connect(app, conversation, picked.strip())
    await use_model(conversation, picked)
    return True
