"""The slash commands that an editor is offered, and those that only an editor needs."""

from acp import schema as acp

from podium.client.session import Session
from podium.client.turn_input import split_slash
from podium.core.text import one_line

_OWN = {
    "compact": ("Summarise the conversation so far", ""),
    "flow": ("Run a flow by its name or its file", "NAME [JSON input]"),
    "resume": ("Carry on an interrupted run, or ask again what it waits for", ""),
    "cancel": ("Cancel a turn that waits or was interrupted", ""),
    "approve": ("Approve what the run waits for", "[note]"),
    "reject": ("Reject what the run waits for", "[why]"),
    "resolve": ("Say what became of an interrupted call", "done|retry|fail [result]"),
}


def _own(session: Session) -> dict[str, tuple[str, str]]:
    """A saved flow goes by its name too. The user's commands and skills keep their names."""
    flows = session.workspace.flows
    named = {name: (flow.description or "A saved flow", "[JSON input]") for name, flow in flows.items()}
    taken = {each.name.casefold() for each in session.list_commands()}
    return {name: about for name, about in (named | _OWN).items() if name.casefold() not in taken}


def available(session: Session) -> list[acp.AvailableCommand]:
    found = {each.name: (each.description, each.hint) for each in session.list_commands()}
    return [
        acp.AvailableCommand(
            name=name,
            description=one_line(description, 200) or name,
            input=acp.AvailableCommandInput(acp.UnstructuredCommandInput(hint=hint)) if hint else None,
        )
        for name, (description, hint) in (found | _own(session)).items()
        if split_slash(f"/{name}") == (name, "")
    ]


def own_command(session: Session, text: str) -> tuple[str, str]:
    """The command in `text` and its arguments. Both are empty for what `Session.parse` should have."""
    name, rest = split_slash(text) or ("", "")
    known = {each.casefold(): each for each in _own(session)} if name else {}
    if (name := known.get(name.casefold(), "")) in _OWN:
        return name, rest
    return ("flow", f"{name} {rest}") if name else ("", "")
