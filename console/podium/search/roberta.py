"""Runs an XLM-RoBERTa encoder straight from its safetensors file, with numpy.

The file is mapped and not read, so only the rows of the vocabulary that a text uses ever reach memory.
"""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
_VOCABULARY = "embeddings.word_embeddings.weight"


class Roberta:
    def __init__(self, file: Path) -> None:
        config = json.loads(file.with_name("config.json").read_bytes())
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon, self._first_position = config["layer_norm_eps"], config["pad_token_id"] + 1
        stored = _tensors(file)
        self._vocabulary = stored.pop(_VOCABULARY)
        self._weights = {name: _floats(tensor) for name, tensor in stored.items()}

    def states(self, ids: list[int]) -> Floats:
        """The last layer's vector for each token."""
        positions = self._weights["embeddings.position_embeddings.weight"][self._first_position :]
        states = _floats(self._vocabulary[ids]) + positions[: len(ids)]
        states = self._norm(
            states + self._weights["embeddings.token_type_embeddings.weight"][0], "embeddings"
        )
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            attended = self._linear(self._attend(states, layer), f"{layer}.attention.output.dense")
            states = self._norm(states + attended, f"{layer}.attention.output")
            inner = _gelu(self._linear(states, f"{layer}.intermediate.dense"))
            states = self._norm(states + self._linear(inner, f"{layer}.output.dense"), f"{layer}.output")
        return states

    def _attend(self, states: Floats, layer: str) -> Floats:
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{name}")
            .reshape(len(states), self._heads, -1)
            .swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(query.shape[2])
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed: Floats = shares @ value / shares.sum(axis=2, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(states.shape)

    def _linear(self, states: Floats, name: str) -> Floats:
        return states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, states: Floats, name: str) -> Floats:
        centred = states - states.mean(axis=1, keepdims=True)
        scaled: Floats = centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + self._epsilon)
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(x: Floats) -> Floats:
    """The usual approximation by tanh, as numpy has no erf."""
    return np.asarray(0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x))), np.float32)


def _tensors(file: Path) -> dict[str, NDArray[np.uint16]]:
    """The file's tensors as raw bfloat16, a type that numpy, and so safetensors' own reader for it, lacks."""
    data = np.asarray(np.memmap(file, np.uint8, "r"))
    body = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:body].tobytes())
    header.pop("__metadata__", None)
    if any(entry["dtype"] != "BF16" for entry in header.values()):
        raise ValueError(f"{file.name} does not hold bfloat16 weights")
    return {
        name: data[body:][slice(*entry["data_offsets"])].view("<u2").reshape(entry["shape"])
        for name, entry in header.items()
    }


def _floats(raw: NDArray[np.uint16]) -> Floats:
    return (raw.astype(np.uint32) << 16).view(np.float32)
