"""Prices, limits and abilities from litellm's bundled data, read without importing litellm.

The data is 5 MB of JSON. It is reduced once to a cached index of one line a model, so that a
look-up is a substring search and parses a single line. genai-prices lacks output limits and abilities.
"""

import contextlib
import importlib.util
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.core.reasoning import LEVELS
from podium.storage.atomic_write import write_text

_VERSION = 2
_END = "\n.\n"
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_GENERATION = re.compile(r"(claude-(?:[a-z]+-)?|gpt-|gemini-)(\d{1,2})(?:[.-](\d{1,2}))?(?!\d)(-[a-z]+)?")
_PRICES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)


@dataclass(frozen=True)
class Rate:
    """Dollars a token, for prompts longer than `above` tokens."""

    above: int
    read: float
    write: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True)
class ModelEntry:
    name: str
    provider: str
    window: int | None = None
    max_output: int | None = None
    rates: tuple[Rate, ...] = ()
    tools: bool = True
    vision: bool = False
    reasons: bool = False
    streams: bool = True
    chat: bool = True
    """False for a model served only by OpenAI's Responses API."""
    efforts: tuple[str, ...] = ()
    """The reasoning levels that it takes, lowest first."""
    adaptive: bool = False
    """A Claude that sets its own thinking budget."""
    sampling: bool = True
    """False if it refuses or ignores a temperature."""
    structured: bool = False
    """It can hold its answer to a JSON Schema."""


def generation(model: str) -> tuple[int, int] | None:
    """The version in the name of a Claude, GPT or Gemini model, on any host."""
    found = _GENERATION.search(model)
    return (int(found[2]), int(found[3] or 0)) if found else None


class ModelIndex:
    def __init__(self, cache: Path) -> None:
        self._path = cache / "model-index.tsv"

    def find(self, name: str) -> ModelEntry | None:
        row = self._row(name)
        if isinstance(row, str):
            name, row = row, self._row(row)
        if not name or not isinstance(row, dict):
            return None
        row["rates"] = tuple(Rate(*rate) for rate in row["rates"])
        row["efforts"] = tuple(row["efforts"])
        return ModelEntry(name, **row)

    def relative(self, model: str) -> ModelEntry | None:
        """For an unlisted Claude, GPT or Gemini, the abilities of its nearest forerunner, without prices."""
        if not (wanted := _GENERATION.search(model)) or not (version := generation(model)):
            return None
        maker = wanted[1].partition("-")[0]
        listed = re.findall(rf"\n({'gemini/' if maker == 'gemini' else ''}{maker}-[^\t]*)\t", self._index)
        ranked = sorted(
            (found[1] == wanted[1], known, found[4] == wanted[4], -len(name), name)
            for name in listed
            if (found := _GENERATION.search(name)) and (known := generation(name)) and known <= version
        )
        entries = (self.find(row[-1]) for row in reversed(ranked))
        entry = next((entry for entry in entries if entry and entry.tools and entry.vision), None)
        return entry and replace(entry, name=model, rates=())

    def names(self) -> list[str]:
        return [line.partition("\t")[0] for line in self._index.split("\n")[2:-2]]

    @cached_property
    def providers(self) -> dict[str, str]:
        """Every provider prefix, with the variable that holds its key where litellm's data names one."""
        return dict(self._row(""))

    def _row(self, name: str) -> Any:
        start = self._index.find(f"\n{name}\t")
        if start < 0 or "\t" in name:
            return None
        start += len(name) + 2
        return json.loads(self._index[start : self._index.index("\n", start)])

    @cached_property
    def _index(self) -> str:
        spec = importlib.util.find_spec("litellm")
        source = Path(spec.origin if spec and spec.origin else "litellm").with_name(
            "model_prices_and_context_window_backup.json"
        )
        try:
            stamp = f"{_VERSION} {source.stat().st_size} {source.stat().st_mtime_ns}\n"
        except OSError:
            return f"\n\t{{}}{_END}"
        with contextlib.suppress(OSError, ValueError):
            index = self._path.read_text("utf-8")
            if index.startswith(stamp) and index.endswith(_END):
                return index
        index = stamp + "\n".join(f"{name}\t{json.dumps(row)}" for name, row in _rows(source)) + _END
        # A cache that cannot be written only costs time.
        with contextlib.suppress(OSError, UsageError):
            self._path.unlink(missing_ok=True)  # Or a damaged file's apparent encoding would be kept.
            write_text(self._path, index, private=True)
        return index


def _rows(source: Path) -> Iterator[tuple[str, Any]]:
    models = json.loads(source.read_bytes())
    models.pop("sample_spec", None)
    chat = {name: model for name, model in models.items() if model.get("mode") in ("chat", "responses")}
    yield "", _providers(source.parent, {_provider(model) for model in chat.values()})
    for name, model in chat.items():
        row = {
            "provider": _provider(model),
            "window": _count(model.get("max_input_tokens") or model.get("max_tokens")),
            "max_output": _count(model.get("max_output_tokens")),
            "rates": _rates(model),
            "tools": model.get("supports_function_calling") is not False,
            "vision": bool(model.get("supports_vision")),
            "reasons": bool(model.get("supports_reasoning")),
            "streams": model.get("supports_native_streaming") is not False,
            "chat": model["mode"] == "chat",
            "efforts": [level for level in LEVELS if _takes(model, level)],
            "adaptive": bool(model.get("supports_adaptive_thinking")),
            "sampling": model.get("supports_sampling_params") is not False,
            "structured": bool(model.get("supports_response_schema")),
        }
        yield name, row
    yield from ((name, model["alias_of"]) for name, model in models.items() if model.get("alias_of") in chat)


def _takes(model: dict[str, Any], level: str) -> bool:
    usual = level in ("low", "medium", "high")
    if level == "none" and model.get("litellm_provider") == "anthropic":
        usual = not model.get("thinking_always_on")
    return bool(model.get("supports_reasoning") and model.get(f"supports_{level}_reasoning_effort", usual))


def _provider(model: dict[str, Any]) -> str:
    name = str(model.get("litellm_provider"))
    return "vertex_ai" if name.startswith("vertex_ai") else name.removesuffix("_converse")


def _providers(package: Path, priced: set[str]) -> dict[str, str]:
    found = dict.fromkeys(priced, "")
    with contextlib.suppress(OSError, ValueError, KeyError):
        found |= {folder.name: "" for folder in (package / "llms").iterdir() if folder.is_dir()}
        listed = json.loads((package / "provider_endpoints_support_backup.json").read_bytes())
        found |= dict.fromkeys(listed["providers"], "")
        described = json.loads((package / "llms/openai_like/providers.json").read_bytes())
        found |= {name: provider.get("api_key_env", "") for name, provider in described.items()}
    return found


def _count(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and value > 0 else None


def _rates(model: dict[str, Any]) -> list[list[Any]]:
    base = [model.get(key) for key in _PRICES]
    if None in base[:2]:
        return []
    tiers = sorted((int(match[2]) * 1000, match[1]) for key in model if (match := _TIER.fullmatch(key)))
    return [
        [above, *(model.get(key + suffix, usual) for key, usual in zip(_PRICES, base, strict=True))]
        for above, suffix in [(0, ""), *tiers]
    ]
