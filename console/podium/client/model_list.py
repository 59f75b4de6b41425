"""The models that a workspace can use, with their windows and prices."""

import asyncio
from dataclasses import dataclass

from podium.client.login import CHOICES, CUSTOM, find_provider
from podium.core.text import one_line
from podium.models import discovery, listing
from podium.models.client import Models
from podium.models.endpoints import EndpointResolver, is_embedded
from podium.models.errors import Fault, ModelError
from podium.models.pricing import ModelIndex
from podium.models.providers import first_set
from podium.models.types import DEFAULT_WINDOW, ModelConfig, ModelInfo
from podium.runtime.runtime import model_config
from podium.workspace.workspace import Workspace


@dataclass(frozen=True)
class ModelRow:
    name: str
    window: int | None
    """In tokens. None if it is unknown."""
    max_output: int | None
    price_in: float | None
    """Dollars for a million tokens. None if it is unknown."""
    price_out: float | None
    default: bool
    aliases: list[str]
    ready: bool
    """It has the key, address or engine that it needs. No request was sent to prove that."""


async def model_rows(workspace: Workspace, provider: str | None = None) -> tuple[list[ModelRow], list[str]]:
    """One provider's models, or else the configured and the connected ones. Also returns any warnings."""
    config, warnings = model_config(workspace), list[str]()
    resolver, chosen = EndpointResolver(config), provider and find_provider(provider)
    agents = (name for agent in workspace.agents.values() for name in (agent.model, *agent.fallback))
    configured = [
        resolver.resolve(n) for n in (workspace.model, *config.aliases, *config.options, *agents) if n
    ]
    connected = [name for name, each in CHOICES.items() if first_set(each.keys + each.bases, config.env)]
    asked = [chosen] if chosen else connected
    offered = await asyncio.gather(*(_offered(name, config, warnings) for name in asked if name != CUSTOM))
    windows = {name: window for each in offered for name, window in each.items()}
    if chosen == CUSTOM:
        names = [name for name in configured if resolver.options(name).base_url]
    elif chosen:
        names = [*(name for name in configured if name.startswith(f"{chosen}/")), *windows]
    else:
        names = [*configured, *(windows or (each.suggested for each in CHOICES.values() if each.suggested))]

    def row(name: str, info: ModelInfo) -> ModelRow:
        rate = info.rate(0)
        known = rate or info.max_output or info.window != DEFAULT_WINDOW or resolver.options(name).window
        try:
            ready = discovery.has_engine() if is_embedded(name) else bool(resolver.endpoint(name))
        except ModelError:
            ready = False
        return ModelRow(
            name,
            info.window if known else windows.get(name),
            info.max_output,
            round(rate.read * 1e6, 6) if rate else None,
            round(rate.write * 1e6, 6) if rate else None,
            name == resolver.resolve(workspace.model or ""),
            [alias for alias in config.aliases if resolver.resolve(alias) == name],
            ready,
        )

    models = Models(config)
    try:
        return [row(name, await models.info(name)) for name in dict.fromkeys(names)], warnings
    finally:
        await models.close()


async def _offered(provider: str, config: ModelConfig, warnings: list[str]) -> dict[str, int | None]:
    """What the provider lists, with any windows that it states; failing that, what the bundled data has."""
    try:
        endpoint = EndpointResolver(config).endpoint(f"{provider}/any")
        if listed := await listing.list_models(endpoint):
            return {f"{provider}/{each.name}": each.window for each in listed}
    except Fault as fault:
        why = one_line(fault.detail.replace(endpoint.key or "\0", "[key]"), 100).rstrip(".") or "no list"
        warnings.append(f"{listing.address(endpoint)} did not list its models ({why}). Try `podium login`.")
    except ModelError:
        pass  # It has no key yet.
    if CHOICES[provider].self_hosted:
        return {}
    index = ModelIndex(config.cache)
    names = [name for name in index.names() if (entry := index.find(name)) and entry.provider == provider]
    return dict.fromkeys(sorted(f"{provider}/{name.removeprefix(f'{provider}/')}" for name in names))
