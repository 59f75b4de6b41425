"""Asks Ollama for the context window that it gives a model. It cuts a longer prompt without an error.

Its OpenAI-compatible route cannot set the window, and only `/api/ps` states it, for models that are loaded.
"""

import re
from contextlib import suppress
from typing import Any

import httpx

from podium.models.endpoints import Endpoint
from podium.models.errors import Fault
from podium.models.listing import open_client

DEFAULT_WINDOW = 4096
"""The least that Ollama gives by default: docs.ollama.com/context-length."""


async def served_window(endpoint: Endpoint) -> int | None:
    """The window in tokens, after loading the model if need be. None if Ollama did not answer."""
    root, model = endpoint.base_url.removesuffix("/v1"), endpoint.model
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}

    async def ask(route: str, body: dict[str, str] | None = None) -> Any:
        timeout = httpx.Timeout(endpoint.first_chunk_seconds, connect=15)
        method, url = "POST" if body else "GET", f"{root}/api/{route}"
        response = await client.request(method, url, json=body, headers=headers, timeout=timeout)
        return response.raise_for_status().json()

    async def loaded() -> int:
        names = (model.lower(), f"{model.lower()}:latest")
        running = [each for each in (await ask("ps"))["models"] or () if each["name"].lower() in names]
        return int(running[0].get("context_length") or 0) if running else 0

    with suppress(Fault, httpx.HTTPError, ValueError, LookupError, TypeError, AttributeError):
        async with await open_client(root, endpoint.certificates) as client:
            if window := await loaded():
                return window
            shown = await ask("show", {"model": model})
            limits = (v for k, v in (shown.get("model_info") or {}).items() if k.endswith(".context_length"))
            if re.search(r"[:-]cloud$", model) or shown.get("remote_host"):
                return next(map(int, limits), None)  # A cloud model always has its whole window.
            await ask("generate", {"model": model})  # With no prompt, this only loads the model.
            own = re.search(r"num_ctx\s+(\d+)", shown.get("parameters") or "")
            return await loaded() or (int(own[1]) if own else DEFAULT_WINDOW)
    return None
