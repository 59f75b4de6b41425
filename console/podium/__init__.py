"""Podium, a terminal console for a team of agents.

The public surface is the `podium` command, its files and its JSON (docs/reference.md).
In Python only `__version__` is public; every submodule is internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
