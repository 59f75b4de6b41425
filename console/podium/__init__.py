"""Podium runs a team of agents, from a terminal or from Python.

The names in `__all__` are the public Python API, which docs/guides/python.md describes. Every submodule is
internal. Each name is imported on first use, so `import podium` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from podium.client.blocking import run
    from podium.client.result import Request, Result, Usage
    from podium.client.run import Run
    from podium.client.session import Session
    from podium.core.errors import PodiumError, UsageError
    from podium.core.events import Event

__version__ = "0.1.0"
__all__ = [
    "Event",
    "PodiumError",
    "Request",
    "Result",
    "Run",
    "Session",
    "Usage",
    "UsageError",
    "__version__",
    "run",
]

_MODULES = {
    "run": "client.blocking",
    "Session": "client.session",
    "Run": "client.run",
    "Result": "client.result",
    "Request": "client.result",
    "Usage": "client.result",
    "Event": "core.events",
    "PodiumError": "core.errors",
    "UsageError": "core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'podium' has no attribute '{name}'")
    return getattr(importlib.import_module(f"podium.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
