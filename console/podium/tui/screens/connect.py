"""The dialogs of `podium login` in the console: a key and an address, then one of the models listed there."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from textual.app import App

from podium.client import login, settings
from podium.client.conversation import Conversation
from podium.core.errors import PodiumError
from podium.tui.dialogs import ChoiceDialog, FormDialog, Option
from podium.tui.widgets import text_viewer

_TYPED = " typed"
_MODEL = {
    "properties": {"name": {"title": "Model", "description": "as the server names it"}},
    "required": ["name"],
}


def provider_option(name: str, value: str) -> Option[str]:
    source = login.CHOICES[name]
    about = "a server that you run" if source.self_hosted else "paste a key"
    return Option(
        value, f"{source.label}…", "any OpenAI-compatible server" if name == login.CUSTOM else about
    )


async def connect(
    app: App[int], conversation: Conversation, provider: str, address: str = "", refusal: str = ""
) -> bool:
    """Connect to a provider and switch to one of its models. Returns False if the user went back.

    `address` and `refusal` come from an attempt whose key was refused.
    """
    source, session = login.CHOICES[provider], conversation.session
    usual = next(filter(None, map(conversation.workspace.env.get, source.bases)), source.url)
    about = "paste it; it is not shown" if source.needs_key else "only if it wants one"
    fields: dict[str, Any] = {"key": {"title": "Key", "description": about, "format": "password"}}
    if source.self_hosted:
        example = "" if usual else "such as http://localhost:8000/v1"
        fields = {"url": {"title": "Address", "default": address or usual, "description": example}} | fields
    schema = {"properties": fields, "required": ["url"] * source.self_hosted + ["key"] * source.needs_key}
    found: list[login.Connection] = []

    async def check(values: dict[str, Any]) -> None:
        url = "" if values.get("url", usual) == usual else values["url"]
        await session.runtime.refresh(force=True)
        found.append(await login.connect(session.workspace, provider, values.get("key", ""), url))

    intro = "It is tested at once.\nA key is kept in your keyring, or in a file that only you can read."
    if not await app.push_screen_wait(FormDialog(source.label, refusal or intro, schema, check)):
        return False
    connection, problem = found[-1], ""
    save = conversation.model is None or bool(connection.url)
    while model := await _pick_model(app, connection, problem):
        name = connection.full_name(model)
        try:
            notes = await _while_shown(
                app, name, settings.finish_login(session, connection, model, save=save)
            )
        except login.KeyRefused as error:
            # Some servers list their models for any key.
            return await connect(app, conversation, provider, connection.url, f"✗ {error}")
        except PodiumError as error:
            problem = f"✗ {error}"
            continue
        if notes is not None:
            await conversation.set_model(name)
            app.notify("\n".join(notes), markup=False, timeout=12)
            return True
    return False


async def _pick_model(app: App[int], connection: login.Connection, problem: str) -> str | None:
    names = [each.name for each in connection.models]
    intro = "Pick a model." if names else "It lists no models. Check the address, or name a model."
    parts = [
        text_viewer.paragraph(" ".join([*connection.notes, intro])),
        *[text_viewer.paragraph(problem, "$text-error")] * bool(problem),
    ]
    options = [Option(name, name) for name in names or filter(None, [connection.suggested])]
    heading = login.CHOICES[connection.provider].label
    picked = await app.push_screen_wait(ChoiceDialog(heading, parts, [*options, Option(_TYPED, "Another…")]))
    if picked != _TYPED:
        return picked
    typed: list[str] = []

    async def take(values: dict[str, Any]) -> None:
        typed.append(values["name"])

    return typed[-1] if await app.push_screen_wait(FormDialog(heading, "", _MODEL, take)) else None


async def _while_shown(app: App[int], name: str, test: Coroutine[Any, Any, list[str]]) -> list[str] | None:
    """Run the test behind a dialog that can cancel it, as a local model may take minutes to load."""
    parts = [text_viewer.paragraph(f"Sending {name} a tiny request…")]
    dialog, task = ChoiceDialog("Testing", parts, [Option(True, "Cancel")]), asyncio.create_task(test)

    def cancel(_: object) -> None:
        task.cancel()

    await app.push_screen(dialog, cancel)
    try:
        await asyncio.wait([task])
    finally:
        task.cancel()
    if dialog.is_active:
        await dialog.dismiss()
    return None if task.cancelled() else task.result()
