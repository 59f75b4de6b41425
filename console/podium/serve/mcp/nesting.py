"""Stops Podium from calling itself without end when it is among its own MCP servers.

Each server adds its workspace to a variable that the programs it starts inherit.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from podium.core.calls import digest

VARIABLE = "PODIUM_MCP_CHAIN"


def environment(root: Path, env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """`env`, with this server added to the chain."""
    return {**env, VARIABLE: " ".join([*env.get(VARIABLE, "").split(), digest(str(root.resolve()))])}


def refusal(env: Mapping[str, str], hops: int) -> str | None:
    """Why the server that has this environment must take no work, if it must not."""
    *above, own = env.get(VARIABLE, "").split() or [""]
    if own in above:
        cause = "Your task came through this same Podium workspace, so handing it back would never end."
    elif len(above) > hops:
        cause = f"Your task has passed through {len(above)} Podium servers, and the limit is {hops} hops."
    else:
        return None
    return f"{cause} Nothing was started. Do the work with your other tools."
