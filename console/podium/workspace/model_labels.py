"""The model that a file means by `sonnet`, or by a label from Copilot's menu such as `GPT-5 (copilot)`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

ANTHROPIC_MODELS = {
    "sonnet": "anthropic/claude-sonnet-5-5",
    "opus": "anthropic/claude-opus-5-5",
    "haiku": "anthropic/claude-haiku-5-5",
}
_INHERITED = ("", "inherit", "default", "null", "~")
_MAKERS = (
    (r"gpt-.*|o\d(-.*)?", "openai", ("OPENAI_API_KEY",)),
    (r"gemini-.*", "gemini", ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    (r"grok-.*", "xai", ("XAI_API_KEY",)),
)


@dataclass(frozen=True)
class ModelLabels:
    aliases: Collection[str]
    """The names under `[models]`."""
    env: Mapping[str, str]

    def model(self, name: str, *, label: bool = False) -> str | None:
        """A model or an alias, or None for the run's model. Set `label` for a name in a Copilot file."""
        if name in self.aliases:
            return name
        family = name.lower().removesuffix("[1m]").removesuffix("plan")
        if family in _INHERITED:
            return None
        if family in ANTHROPIC_MODELS:
            return self._claude(family)
        shown = " " in name or re.match("GPT|Claude|Gemini|Grok|Auto$", name)
        if re.search("[/:]", name) or not (label or shown):
            return name
        plain = "-".join(re.sub(r"\(.*?\)", " ", name).lower().split())
        if plain in self.aliases:
            return plain
        if claude := next((each for each in ANTHROPIC_MODELS if each in plain.split("-")), None):
            return self._claude(claude)
        for pattern, provider, keys in _MAKERS:
            if re.fullmatch(pattern, plain):
                # A server at another address has its own models, whatever format it speaks.
                if any(self.env.get(f"{provider.upper()}_{each}") for each in ("BASE_URL", "API_BASE")):
                    return None
                return f"{provider}/{plain}" if any(map(self.env.get, keys)) else None
        return None if shown else name

    def _claude(self, family: str) -> str | None:
        if family in self.aliases:
            return family
        return ANTHROPIC_MODELS[family] if self.env.get("ANTHROPIC_API_KEY") else None
