"""The questions that come before work: whether to trust the workspace, and which model to use."""

from typing import Any

from textual.app import App

from podium.client import settings
from podium.client.conversation import Conversation
from podium.core.errors import PodiumError
from podium.tui import styles
from podium.tui.dialogs import ChoiceDialog, FormDialog, Option
from podium.tui.widgets import text_viewer

_ENDPOINT = {
    "properties": {
        "url": {
            "title": "Address",
            "default": "http://localhost:11434/v1",
            "description": "Ollama's is filled in",
        },
        "name": {"title": "Model", "description": "as the server names it, such as qwen3:8b"},
        "key": {"title": "Key variable", "description": "if it wants a key: its name, such as BOX_KEY"},
    },
    "required": ["url", "name"],
}
_NAMED = {
    "properties": {"name": {"title": "Model", "description": "such as anthropic/claude-sonnet-4-6"}},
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
    options = [Option(offer.model, offer.label, f"{offer.model}, by {offer.variable}") for offer in found]
    options += [Option(alias, alias, name) for alias, name in conversation.workspace.settings.models.items()]
    options += [
        Option("local", "Embedded model", "runs here with no key; a download of a few GB"),
        Option(" endpoint", "Your own endpoint…", "Ollama, llama.cpp, vLLM and the like"),
        Option(" named", "Another model…", "any name that litellm knows"),
    ]
    intro = (
        "Pick the model that the team thinks with." if first else f"The model is now {conversation.model}."
    )
    notes = "Nothing is contacted until you pick. /model changes it later." * first
    notes += "\nNo provider key was found. To use one, set it in the environment or in .env." * (not found)
    parts = [
        text_viewer.paragraph(intro, "bold"),
        *[text_viewer.paragraph(notes.strip(), styles.MUTED)] * bool(notes),
    ]

    async def endpoint(values: dict[str, Any]) -> None:
        name = f"openai/{values['name'].removeprefix('openai/')}"
        await settings.add_endpoint(conversation.session, name, values["url"], values.get("key"))
        await conversation.set_model(name)

    problem: list[text_viewer.Part] = []
    heading = "Welcome to Podium" if first else "Switch model"
    while picked := await app.push_screen_wait(
        ChoiceDialog(heading, parts + problem, options, unprompted=first)
    ):
        if picked == " endpoint":
            form = FormDialog(
                "Your own endpoint", "Any server that speaks OpenAI's chat API.", _ENDPOINT, endpoint
            )
        elif picked == " named":
            form = FormDialog(
                "Another model", "", _NAMED, lambda values: use_model(conversation, values["name"])
            )
        else:
            try:
                await use_model(conversation, picked)
            except PodiumError as error:
                problem = [text_viewer.paragraph(f"✗ {error}", "$text-error")]
                continue
            return True
        if await app.push_screen_wait(form):
            return True
    return False
