"""Imports third-party libraries, and undoes what their import does to the environment and to logging."""

import importlib
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any

TUNING: dict[str, Callable[[], AbstractContextManager[None]]] = {}
"""Process-wide tuning to wrap around a library's import. Only the `podium` command sets any."""

# Without these, litellm fetches data from the internet, and loads a .env that Podium may not trust.
_LITELLM = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_locks: dict[str, threading.Lock] = {}


@contextmanager
def importing(library: str, **variables: str) -> Iterator[None]:
    """Set environment variables while the body imports `library`, then restore them."""
    with _locks.setdefault(library, threading.Lock()), TUNING.get(library, nullcontext)():
        before = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


def load_sdk(name: str) -> Any:
    """Import a module, or a `module:name`, that brings in the MCP or the A2A SDK."""
    with importing("sdk"):
        return pkgutil.resolve_name(name)


@cache
def import_litellm() -> Any:
    """litellm, offline and silent. If the host program imported it first, it keeps the host's settings."""
    import logging
    from urllib.request import getproxies

    with importing("litellm", **_LITELLM, TIKTOKEN_CACHE_DIR=""):
        if "litellm" in sys.modules:
            return importlib.import_module("litellm")
        httpx_level = logging.getLogger("httpx").level
        litellm: Any = importlib.import_module("litellm")
        # This module sets TIKTOKEN_CACHE_DIR, and would otherwise do so during some later request.
        importlib.import_module("litellm.litellm_core_utils.default_encoding")
        # Offline mode is read again at each use, so litellm gets a private copy of the variable.
        litellm.litellm_core_utils.offline_mode.os = SimpleNamespace(getenv=_LITELLM.get)
        litellm.suppress_debug_info = True
        if any(proxy.startswith("socks") for proxy in getproxies().values()):
            # aiohttp would speak HTTP to such a proxy. httpx speaks SOCKS.
            litellm.disable_aiohttp_transport = True
        logging.getLogger("httpx").setLevel(httpx_level)
        for name, logger in list(logging.root.manager.loggerDict.items()):
            if isinstance(logger, logging.Logger):
                logger.disabled |= name.startswith("LiteLLM")
                logger.filters = [f for f in logger.filters if not type(f).__module__.startswith("litellm")]
        return litellm
