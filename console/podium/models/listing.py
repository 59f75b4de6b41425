"""Asks an endpoint which models it serves."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

import httpx

from podium.models.adapters.http import open_transport
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind, from_connecting, from_status

SECONDS = 10
_URLS = {
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
    "xai": "https://api.x.ai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "groq": "https://api.groq.com/openai/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "moonshot": "https://api.moonshot.ai/v1",
    "together_ai": "https://api.together.ai/v1",
    "fireworks_ai": "https://api.fireworks.ai/inference/v1",
}
"""For providers whose endpoint may have no `base_url`, since litellm knows it."""
_NOT_CHAT = re.compile(
    r"embed|rerank|moderation|whisper|transcribe|\btts\b|dall-e|\bimage|realtime|\baudio|\bsora|davinci|babbage"
)
# What Gemini, Anthropic, vLLM, OpenRouter, Groq and Mistral call the window.
_WINDOWS = (
    "inputTokenLimit", "max_input_tokens", "max_model_len", "context_length", "context_window",
    "max_context_length",
)  # fmt: skip


@dataclass(frozen=True)
class Listed:
    name: str
    """As the endpoint names it, with no provider in front."""
    window: int | None = None


async def open_client(url: str, certificates: str) -> httpx.AsyncClient:
    """A client for other requests than model calls, with their proxy and certificates. Raises `Fault`."""
    transport = await asyncio.to_thread(open_transport, url, certificates)
    return httpx.AsyncClient(transport=transport, trust_env=False, timeout=None)


def address(endpoint: Endpoint) -> str:
    """Where the endpoint's models are listed, without any credentials in the URL."""
    return endpoint.address if endpoint.base_url else _URLS.get(endpoint.provider, endpoint.address)


async def list_models(endpoint: Endpoint) -> list[Listed]:
    """The chat models that the endpoint lists; none if it is not known to have a list. Raises `Fault`."""
    provider, key = endpoint.provider, endpoint.key
    if provider == "azure" or not (url := endpoint.base_url or _URLS.get(provider)):
        return []
    route, headers = "models", {"Authorization": f"Bearer {key}"} if key else {}
    if provider == "anthropic":
        url, route = url.removesuffix("/v1"), "v1/models?limit=1000"
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    elif provider == "gemini":
        route, headers = "models?pageSize=1000", {"x-goog-api-key": key}
    try:
        async with asyncio.timeout(SECONDS), await open_client(url, endpoint.certificates) as client:
            response = await client.get(f"{url}/{route}", headers=headers)
    except TimeoutError:
        raise Fault(Kind.UNREACHABLE, f"no answer in {SECONDS} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise from_connecting(str(error) or "the connection was lost") from None
    if response.status_code != 200:
        raise from_status(response.status_code, response.text, response.headers)
    try:
        return _parse(response.json())
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Fault(Kind.GARBLED) from None


def _parse(body: Any) -> list[Listed]:
    # Together answers with a bare list, and an Ollama that has no models with null.
    rows = body if isinstance(body, list) else body["data" if "data" in body else "models"] or ()
    found = {}
    for row in rows:
        name = (row.get("id") or row["name"].removeprefix("models/")).strip()
        window = next((row[key] for key in _WINDOWS if type(row.get(key)) is int and row[key] >= 256), None)
        chats = "generateContent" in row.get("supportedGenerationMethods", ["generateContent"])
        if chats and name.isprintable() and not _NOT_CHAT.search(name.lower()):
            found[name] = Listed(name, window)
    return list(found.values())
