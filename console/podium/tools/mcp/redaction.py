"""Keeping a server's credentials out of what is stored or shown about it."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from podium.workspace.mcp_config import credentials
from podium.workspace.specs import ServerSpec

# Anything shorter is a flag or a port, and hiding it would garble the log.
_SHORTEST = 6
_BEARER = re.compile(r"(?i)\bbearer +(\S+)")


class Redactor:
    def __init__(self, secrets: Collection[str], spec: ServerSpec | None = None) -> None:
        found = [*secrets, *(_credentials(spec) if spec else ())]
        # Line by line, because the log is: a private key spans many.
        lines = {line.strip() for secret in found for line in secret.splitlines()}
        self._secrets = sorted((line for line in lines if len(line) >= _SHORTEST), key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        return [self.data(item) for item in value] if isinstance(value, list) else value


def _credentials(spec: ServerSpec) -> Iterator[str]:
    yield from credentials(spec)
    yield from (str((spec.oauth or {}).get(key, "")) for key in ("private_key", "idp_id_token"))
    # Bridges such as mcp-remote take a whole header as one argument.
    yield from _BEARER.findall("\n".join(spec.args))
