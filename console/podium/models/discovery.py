"""Lists the models that have a key, and checks a model's configuration, without using the network."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass

from podium.models.endpoints import EndpointResolver, is_embedded
from podium.models.errors import ModelError
from podium.models.providers import PROVIDERS, first_set
from podium.models.types import ModelConfig


@dataclass(frozen=True)
class Offer:
    label: str
    model: str
    variable: str
    """The variable in which the key was found."""


def offers(env: Mapping[str, str]) -> list[Offer]:
    return [
        Offer(provider.label, provider.suggested, variable)
        for provider in PROVIDERS.values()
        if provider.suggested and (variable := first_set(provider.keys, env))
    ]


def check(name: str, config: ModelConfig) -> str | None:
    """Why `name` cannot work as configured, with the fix; None if only a request could tell."""
    resolver = EndpointResolver(config)
    try:
        if not is_embedded(resolver.resolve(name)):
            resolver.endpoint(name)
            return None
        resolver.options(name)
    except ModelError as error:
        return str(error)
    if importlib.util.find_spec("xllamacpp") is None:
        return (
            "The embedded model is not installed. Install Podium with its `local` extra, or use `make run`."
        )
    return None
