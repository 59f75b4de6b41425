"""The provider tour against real providers, which costs money. Only `make test-live` runs it.

The file's name does not start with `test_`, so pytest collects it only when it is named.
"""

import os

import pytest

from podium.models.providers import PROVIDERS, first_set
from tests.support.provider_tour import tour

CHEAP = {
    "anthropic": "anthropic/claude-haiku-5-5",
    "openai": "openai/gpt-6-luna",
    "gemini": "gemini/gemini-3.5-flash-lite",
}
MODELS = {name: os.environ.get(f"LIVE_{name.upper()}_MODEL", model) for name, model in CHEAP.items()}
KEYS = {name: key for name in MODELS if (key := first_set(PROVIDERS[name].keys, os.environ))}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", MODELS)
async def test_the_tour(place, open_team, name):
    if name not in KEYS:
        pytest.skip(f"{PROVIDERS[name].keys[0]} is not set.")
    place.env |= {key: os.environ[key] for key in KEYS.values()} | {"PODIUM_MODEL": MODELS[name]}
    place.configure("".join(f'[model_options."{model}"]\nreasoning = "low"\n' for model in MODELS.values()))
    # With only one key there is no other provider to switch to.
    ready = list(KEYS)
    await tour(place, open_team, MODELS[ready[ready.index(name) - 1]])
