"""Adding a remote A2A agent to the settings, from its card. It needs no session."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from podium.core.errors import UsageError
from podium.team import agent_cards
from podium.workspace.edits import agents
from podium.workspace.frontmatter import slug
from podium.workspace.settings import check_url
from podium.workspace.specs import RemoteSpec
from podium.workspace.workspace import Workspace


@dataclass(frozen=True)
class Added:
    name: str
    path: Path
    capabilities: Sequence[str]
    warning: str


async def add_remote(
    workspace: Workspace,
    url: str,
    name: str | None,
    *,
    token_env: str | None,
    api_key_env: str | None,
    user: bool,
    replace: bool,
) -> Added:
    """Fetch the card at `url` and write the agent to podium.toml. The name defaults to the card's."""
    try:
        url = check_url(url.strip())
    except ValueError as error:
        raise UsageError(f"Cannot add the agent. {error}") from error
    if not all(each.isascii() and each.isidentifier() for each in (token_env, api_key_env) if each):
        raise UsageError("Give the name of an environment variable, such as MY_TOKEN, and not its value.")
    old = workspace.remotes.get(name or "") or RemoteSpec("", ())
    spec = RemoteSpec("", (url,), token_env or old.token_env, api_key_env or old.api_key_env)
    seen = await agent_cards.fetch(url, spec, workspace.env, None)
    if (card := seen.card) is None:
        raise UsageError(f"{seen.error} Nothing was added.")
    if not card.usable:
        raise UsageError(f"'{card.name}' offers neither JSON-RPC nor HTTP+JSON, so Podium cannot call it.")
    if name is None:
        name = next(
            (each.name for each in workspace.remotes.values() if url in each.urls), slug(card.name.lower())
        )
        namesake = workspace.remotes.get(name)
        # A stranger's card must not be able to join an agent, and so get its work and its credentials.
        if not name or name in workspace.agents or (namesake and url not in namesake.urls):
            aim = "move it" if replace else "add a replica of it"
            replica = f", or pass --name {name} to {aim}" if namesake else ""
            raise UsageError(
                f"The card's name, '{card.name}', is taken or unusable. Choose one with --name{replica}."
            )
    agent_cards.save_cached(workspace.paths, url, seen)
    path = agents.add_remote(
        workspace, name, url, token_env=token_env, api_key_env=api_key_env, user=user, alone=replace
    )
    warning = agent_cards.NO_CREDENTIALS if card.lacks_credentials(spec) else ""
    return Added(name, path, card.capabilities, warning)
