"""The record of prepared models on this machine. Reading it contacts nothing and imports nothing heavy."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from podium.storage.atomic_write import write_text

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
"""It fits a laptop, has native tool calls, and spends no time on a thinking phase."""
FALLBACK = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALL_BELOW = 3_000_000_000
SMALL_OUTPUT = 1024
"""A small model's output limit in tokens, as one that starts to repeat itself never stops."""


@dataclass(frozen=True)
class InstalledModel:
    """A GGUF file, and what its header says."""

    path: str
    context: int
    parameters: int
    template_takes_tools: bool
    stamp: str
    """A hash of the sizes and times of the file and its sources, to detect a change."""

    @property
    def small(self) -> bool:
        return self.parameters < SMALL_BELOW

    def max_output(self, window: int) -> int:
        return min(SMALL_OUTPUT, window // 4) if self.small else window // 4


def source_of(name: str) -> str:
    """What follows `local/`, with a path made absolute. Empty for the default."""
    source = name.removeprefix("local").removeprefix("/")
    if not source:
        return ""
    try:
        path = Path(source).expanduser()
        return str(path.resolve()) if path.exists() else source
    except (OSError, RuntimeError, ValueError):
        return source


def stamp(source: str, model: Path) -> str:
    files = [model]
    if Path(source).is_absolute() and Path(source).is_dir():
        kinds = (".safetensors", ".json", ".jinja", ".gguf")
        files += sorted(file for file in Path(source).iterdir() if file.suffix in kinds)
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


class InstalledModels:
    def __init__(self, cache: Path) -> None:
        # The format's version is in the folder's name, so releases that share a cache never misread it.
        self.folder = cache / "models" / "v1"
        self.fell_back = self.folder / "default-unavailable"

    def file(self, source: str, suffix: str) -> Path:
        label = re.sub(r"[^\w.-]", "-", Path(source).name, flags=re.ASCII)[:60]
        digest = hashlib.sha256(source.encode(errors="replace")).hexdigest()[:12]
        return self.folder / f"{label}-{digest}{suffix}"

    def find(self, source: str) -> InstalledModel | None:
        """None when the model is missing, changed or badly recorded: it is then prepared again."""
        if not source:
            return self.find(DEFAULT) or (self.find(FALLBACK) if self.fell_back.exists() else None)
        try:
            ready = InstalledModel(**json.loads(self.file(source, ".json").read_bytes()))
            return ready if ready.stamp == stamp(source, Path(ready.path)) else None
        except (OSError, ValueError, TypeError):
            return None

    def keep(self, source: str, ready: InstalledModel) -> None:
        write_text(self.file(source, ".json"), json.dumps(asdict(ready)), private=True)
