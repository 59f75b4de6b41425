"""The models that turn text into unit vectors: one on this machine, or any that litellm reaches."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from podium.search.tokenizer import terms
from podium.workspace.library_imports import import_litellm, importing

with importing("numpy"):
    import numpy as np
    from numpy.typing import NDArray

if TYPE_CHECKING:
    from tokenizers import Encoding

Matrix = NDArray[np.float32]
MAX_TOKENS = 256


class Encoder(Protocol):
    batch: int
    """How many texts to send at once."""

    def encode(self, texts: Sequence[str]) -> list[Matrix]:
        """For each text, its pooled vector, then its content tokens' vectors if the model gives them."""

    def tokens(self, text: str) -> list[int]:
        """The ids of those tokens."""


class LocalEncoder(ABC):
    """A model on this machine, with the tokenizer in its folder."""

    batch = 16
    first_token = False
    """The first token's vector stands for the text, and not the mean of all."""

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

    @abstractmethod
    def _states(self, ids: list[int]) -> Matrix:
        """A vector for each token, or one for the whole text."""

    def encode(self, texts: Sequence[str]) -> list[Matrix]:
        # One at a time: a quantised model scales by the batch, so other texts would change a text's vector.
        return [self._encode(text) for text in texts]

    def tokens(self, text: str) -> list[int]:
        encoded, content = self._split(text)
        return list(compress(encoded.ids, content))

    def _split(self, text: str) -> tuple["Encoding", list[bool]]:
        encoded = self._tokenizer.encode(text[: MAX_TOKENS * 12])
        pairs = zip(encoded.tokens, encoded.special_tokens_mask, strict=True)
        return encoded, [not special and _is_content(token) for token, special in pairs]

    def _encode(self, text: str) -> Matrix:
        encoded, content = self._split(text)
        states = self._states(encoded.ids)
        if states.ndim == 1:  # The export pools by itself.
            return unit(states[None])
        return unit(np.vstack([states[0] if self.first_token else states.mean(axis=0), states[content]]))


class OnnxEncoder(LocalEncoder):
    def __init__(self, folder: Path, model: Path, cache: Path) -> None:
        from podium.search.onnx_session import open_session

        super().__init__(folder)
        self._session = open_session(model, cache)
        self._inputs = [given.name for given in self._session.get_inputs()]
        pooling = folder / "1_Pooling" / "config.json"
        self.first_token = pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")

    def _states(self, ids: list[int]) -> Matrix:
        row = np.array([ids], dtype=np.int64)
        feed = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        states: Matrix = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        return states


class RobertaEncoder(LocalEncoder):
    first_token = True

    def __init__(self, folder: Path, model: Path) -> None:
        from podium.search.roberta import Roberta

        super().__init__(folder)
        self._model = Roberta(model)

    def _states(self, ids: list[int]) -> Matrix:
        return self._model.states(ids)


@lru_cache(maxsize=8192)
def _is_content(token: str) -> bool:
    return token.startswith("##") or (token != "[UNK]" and bool(terms(token)))


class LitellmEncoder:
    batch = 64

    def __init__(self, model: str, env: Mapping[str, str]) -> None:
        litellm = import_litellm()
        self._embedding = litellm.embedding
        try:
            provider = litellm.get_llm_provider(model)[1].upper()
        except litellm.exceptions.BadRequestError as error:
            raise ValueError("it is not OWNER/NAME, ./FOLDER or a model that litellm knows") from error
        options = {
            "api_key": env.get(f"{provider}_API_KEY"),
            "api_base": env.get(f"{provider}_BASE_URL") or env.get(f"{provider}_API_BASE"),
            "api_version": env.get(f"{provider}_API_VERSION"),
        }
        self._options: dict[str, Any] = {name: value for name, value in options.items() if value}
        self._options |= {"model": model, "timeout": 15, "max_retries": 0}

    def encode(self, texts: Sequence[str]) -> list[Matrix]:
        reply = self._embedding(input=[text[:4000] or " " for text in texts], **self._options)
        vectors = np.array([row["embedding"] for row in reply.data], dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise ValueError("the reply does not hold one vector for each text")
        return list(unit(vectors)[:, None])

    def tokens(self, text: str) -> list[int]:
        return []


def pooled(encoded: Sequence[Matrix]) -> Matrix:
    return np.stack([vectors[0] for vectors in encoded])


def unit(vectors: Matrix) -> Matrix:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), dtype=np.float32)


def pack(vectors: Matrix) -> list[bytes]:
    """Quantise to one byte a dimension, which moves a cosine by about 0.001."""
    peaks = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return [row.tobytes() for row in np.rint(vectors / peaks * 127).astype(np.int8)]


def unpack(packed: Sequence[bytes]) -> Matrix:
    return unit(np.frombuffer(b"".join(packed), dtype=np.int8).reshape(len(packed), -1).astype(np.float32))
