"""The mode and the model, as an editor's selectors."""

from acp import schema as acp

from podium.client import settings
from podium.client.conversation import Conversation
from podium.core.errors import UsageError
from podium.core.modes import MODES, mode_named


def modes(conversation: Conversation) -> acp.SessionModeState:
    """For the clients that do not read `options`."""
    known = [acp.SessionMode(id=name, name=name.title(), description=about) for name, about in MODES.items()]
    return acp.SessionModeState(current_mode_id=conversation.mode, available_modes=known)


def options(conversation: Conversation) -> list[acp.SessionConfigOptionSelect]:
    """The mode comes first. The models are the default one and the aliases."""
    workspace = conversation.workspace
    found = [
        _select("mode", conversation.mode, {name: (name.title(), about) for name, about in MODES.items()})
    ]
    if model := conversation.model:
        aliases = workspace.settings.models
        names = filter(None, (model, workspace.model, *aliases))
        found.append(_select("model", model, {name: (name, aliases.get(name)) for name in sorted(names)}))
    return found


def _select(
    name: str, current: str, values: dict[str, tuple[str, str | None]]
) -> acp.SessionConfigOptionSelect:
    offered = [
        acp.SessionConfigSelectOption(value=value, name=label, description=about)
        for value, (label, about) in values.items()
    ]
    return acp.SessionConfigOptionSelect(
        id=name, name=name.title(), category=name, current_value=current, options=offered
    )


async def choose(conversation: Conversation, name: str, value: str) -> None:
    if name == "mode":
        try:
            mode = mode_named(value)
        except ValueError as error:
            raise UsageError(str(error)) from error
        await conversation.set_mode(mode)
    elif name == "model":
        if conversation.runs_here:
            await settings.choose_model(conversation.session, value, save=False)
        await conversation.set_model(value)
    else:
        raise UsageError(f"There is no option '{name}'. Set mode or model.")
