"""Choosing a model's files, and downloading them into Hugging Face's own cache."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from podium.core.text import one_line
from podium.models.embedded.progress import Bar, Say
from podium.models.errors import ModelError

REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?")
PREFERRED = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0")
SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
DESCRIPTIONS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
)
LISTING_SECONDS = 15
SHOWN_FROM_BYTES = 5_000_000


class Unavailable(ModelError):
    """The hub cannot be reached, or does not give this model."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem} {fix}")
        self.problem = problem


def choose_gguf(files: Sequence[str], quant: str | None, where: str) -> list[str]:
    """One model's file, or all of its shards in order."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".gguf") and "mmproj" not in file.lower():
            models.setdefault(SHARD.sub("", file), []).append(file)
    for wanted in [quant] if quant else PREFERRED:
        ending = re.compile(rf"(^|[-._/]){re.escape(wanted.removesuffix('.gguf'))}\.gguf$", re.IGNORECASE)
        if matches := [model for model in models if ending.search(model)]:
            return models[min(matches, key=len)]
    if not models:
        raise ModelError(f"{where} holds no GGUF file. Name a GGUF model, or Llama-style safetensors.")
    if len(models) == 1 and not quant:
        return next(iter(models.values()))
    problem = f"has no {quant} file" if quant else "holds several models"
    raise ModelError(f"{where} {problem}. Choose one of: {', '.join(models)}.")


class Repository:
    def __init__(self, name: str, say: Say) -> None:
        from huggingface_hub import HfApi, snapshot_download

        self._name, self._say = name, say
        self._offline = False
        try:
            listing = HfApi().model_info(name, timeout=LISTING_SECONDS)
            self.files: list[str] = [file.rfilename for file in listing.siblings or ()]
        except Exception as error:  # The hub's client lets its transport's own errors through.
            try:
                cached = Path(snapshot_download(name, local_files_only=True))
            except Exception:
                raise self._unavailable(error) from error
            self._offline = True
            self.files = [file.relative_to(cached).as_posix() for file in cached.rglob("*")]
            if not any(file.endswith((".gguf", ".safetensors")) for file in self.files):
                raise self._unavailable(error) from error

    def download(self, files: Sequence[str]) -> list[Path]:
        from huggingface_hub import hf_hub_download

        paths = []
        for number, file in enumerate(files, 1):
            part = f" ({number}/{len(files)})" if len(files) > 1 else ""
            meter = _meter(f"Downloading {self._name.partition('/')[2]}{part}", self._say)
            try:
                path = hf_hub_download(self._name, file, tqdm_class=meter, local_files_only=self._offline)
            except Exception as error:
                raise self._unavailable(error) from error
            paths.append(Path(path))
        return paths

    def _unavailable(self, error: Exception) -> Unavailable:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            fix = "Check the name; for a gated or private model, run `hf auth login`."
            return Unavailable(f"Cannot fetch {self._name} (HTTP {status}).", fix)
        cause = one_line(str(error), 120) or type(error).__name__
        return Unavailable(f"Cannot fetch {self._name} ({cause}).", "Check the network and free disk space.")


def _meter(label: str, say: Say) -> type:
    """A tqdm class that passes progress to `say`. The hub's client reports it no other way."""
    from huggingface_hub.utils import tqdm

    class Meter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})
            total = options.get("total") or 0
            self._bar = Bar(label, total, say) if total >= SHOWN_FROM_BYTES else None
            self.update(options.get("initial") or 0)

        def update(self, n: float | None = 1) -> None:
            if self._bar:
                self._bar.advance(int(n or 0))

    return Meter
