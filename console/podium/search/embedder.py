"""The configured embedding model, loaded on first use. Callers get None while it is unavailable."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from podium.core.text import digest, one_line
from podium.search import embedder_download
from podium.search.embedder_download import MULTILINGUAL
from podium.storage.paths import Paths

if TYPE_CHECKING:
    from podium.search.encoders import Encoder, Matrix

DEFAULT = "Xenova/all-MiniLM-L6-v2"
"""Larger models rank tools only a little better, which does not repay their download and CPU time."""
BRIEF = 5.0
"""Seconds that an answer may wait for the download."""
PATIENT = 600.0
RETRY = 120.0
_PROVIDERS = (
    "azure azure_ai bedrock cohere databricks deepinfra fireworks_ai gemini hosted_vllm huggingface "
    "infinity jina_ai litellm_proxy lm_studio mistral nebius nvidia_nim ollama openai openai_like "
    "openrouter sagemaker together_ai vertex_ai voyage watsonx"
)
# Three unrelated sentences, then the first two in Chinese.
_PROBES = (
    "The weather will be cold tomorrow.",
    "She bought a new red car.",
    "Sort the table by its second column.",
    "明天天气会很冷。",
    "她买了一辆红色的新车。",
)


class Model:
    """An encoder, with its dimensions, baseline similarity and languages, measured on a few sentences."""

    def __init__(self, encoder: "Encoder", name: str) -> None:
        from podium.search.encoders import pooled

        self.encoder = encoder
        encoded = encoder.encode(_PROBES)
        probes = pooled(encoded)
        self.size: int = probes.shape[1]
        self.shows_tokens = len(encoded[0]) > 1
        alike = probes @ probes.T
        self.key = f"{name} {self.size}"
        self.unrelated = min(0.95, max(0.0, float(alike[0, 1] + alike[0, 2] + alike[1, 2]) / 3))
        self.multilingual = self.closeness(float(min(alike[0, 3], alike[1, 4]))) > 0.4

    def closeness(self, cosine: float) -> float:
        """0 for unrelated texts and 1 for equal ones: some models put everything above 0.7."""
        return (cosine - self.unrelated) / (1 - self.unrelated)


class Embedder:
    """The default reads only English, and has a `companion` that is loaded once other languages appear."""

    def __init__(
        self, name: str, paths: Paths, env: Mapping[str, str], report: Callable[[str], None]
    ) -> None:
        self.name = name.strip() or DEFAULT
        self.off = self.name.lower() == "none"
        self.problem = ""
        self._paths, self._env, self._report = paths, {**os.environ, **env}, report
        self._model: Model | None = None
        self._lock = threading.Lock()
        self._download: threading.Thread | None = None
        self._asked = self._retry = 0.0
        self.closed = False
        self.companion = Embedder(MULTILINGUAL, paths, env, report) if self.name == DEFAULT else None

    def load_foreign(self, patience: float = BRIEF) -> "tuple[Embedder, Model] | None":
        """The embedder and model for text that is not English. None if no model at hand can read that."""
        embedder = self.companion or self
        model = embedder.load(patience)
        return (embedder, model) if model and model.multilingual else None

    def load(self, patience: float = BRIEF) -> Model | None:
        """Load the model, blocking. Wait for a download until `patience` seconds after it began."""
        if self._model or self.off or time.monotonic() < self._retry:
            return self._model
        try:
            if self.repo and not self._downloaded(self.repo, patience):
                return None
            with self._lock:
                if not self._model and time.monotonic() >= self._retry:
                    self._model, self.problem = self._open(), ""
        except Exception as error:
            self._fail(error)
        return self._model

    def embed(self, model: Model, texts: Sequence[str]) -> "list[Matrix] | None":
        try:
            return model.encoder.encode(texts)
        except Exception as error:
            self._model = None
            self._fail(error)
            return None

    def close(self) -> None:
        self.closed = True
        if self.companion:
            self.companion.close()

    @property
    def awaits_download(self) -> bool:
        return bool(self.repo and not embedder_download.cached(self.repo, self._env))

    @property
    def folder(self) -> Path | None:
        path = self._paths.root / os.path.expanduser(self.name)
        return path if self.name.startswith((".", "~")) or Path(self.name).is_absolute() else None

    @property
    def repo(self) -> str | None:
        if self.name.startswith("hf:"):
            return self.name.removeprefix("hf:")
        owner, slash, _ = self.name.partition("/")
        remote = not slash or owner in _PROVIDERS.split() or owner.startswith("litellm:")
        return None if remote or self.folder else self.name

    def _open(self) -> Model:
        from podium.search.encoders import LitellmEncoder, OnnxEncoder, RobertaEncoder

        folder = embedder_download.cached(self.repo, self._env) if self.repo else self.folder
        if not folder:
            return Model(LitellmEncoder(self.name.removeprefix("litellm:"), self._env), self.name)
        if not (file := embedder_download.model_file(folder, self.repo)):
            raise FileNotFoundError(f"{folder} does not hold tokenizer.json and model.onnx")
        roberta = self.repo == MULTILINGUAL
        encoder = RobertaEncoder(folder, file) if roberta else OnnxEncoder(folder, file, self._paths.cache)
        return Model(encoder, f"{self.name} {file.stat().st_size}")

    def _downloaded(self, repo: str, patience: float) -> bool:
        if embedder_download.cached(repo, self._env):
            return True
        with self._lock:
            if not (self._download and self._download.is_alive()):
                self._report(f"Downloading the embedder {repo}. Until it arrives, search is by keyword.")
                self._asked = time.monotonic()
                # A daemon, so that quitting never waits for the network.
                self._download = threading.Thread(target=self._fetch, args=(repo,), daemon=True)
                self._download.start()
            download = self._download
        # Offline, only one process in a while pays for finding that out.
        slow = (
            self._paths.folder("memory")
            / f"slow-{digest(repo + str(embedder_download.cache_folder(self._env)))[:12]}"
        )
        with suppress(OSError):
            if patience <= BRIEF and time.time() - slow.stat().st_mtime < PATIENT:
                return False
        while download.is_alive() and not self.closed and time.monotonic() < self._asked + patience:
            download.join(0.05)
        if embedder_download.cached(repo, self._env):
            return True
        if not self.closed:
            slow.touch(0o600)
        return False

    def _fetch(self, repo: str) -> None:
        try:
            embedder_download.download(repo, self._env)
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._retry = time.monotonic() + RETRY
        cause = str(error) or type(error).__name__
        for name, value in self._env.items():
            if name.endswith(("_KEY", "_TOKEN")) and len(value) > 5:
                cause = cause.replace(value, "…")
        self.problem = (
            f"The embedder {self.name} is unavailable ({one_line(cause, 160).rstrip('.')}), so search is by "
            "keyword. Check the connection and PODIUM_EMBEDDER, or set it to none."
        )
        self._report(self.problem)
