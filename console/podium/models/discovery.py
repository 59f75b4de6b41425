"""Lists the models that have a key, and checks a model's configuration, without using the network."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass

from podium.models.endpoints import EndpointResolver, is_embedded
from podium.models.errors import ModelError
from podium.models.providers import PROVIDERS, first_set
from podium.models.types import ModelConfig

NO_ENGINE = (
    'The embedded model is not installed. In a clone of Podium, run `pipx install --force ".[local]"` '
    "or `make run`."
)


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
    return None if has_engine() else NO_ENGINE


def has_engine() -> bool:
    """Whether the embedded model's engine is installed."""
    return importlib.util.find_spec("xllamacpp") is not None
