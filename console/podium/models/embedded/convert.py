"""Llama-style safetensors to an 8-bit GGUF file, a slab of rows at a time and without PyTorch."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from podium.models.embedded.download import WEIGHTS
from podium.models.embedded.progress import Bar, Say
from podium.models.errors import ModelError

Floats = NDArray[np.float32]
STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
Q8 = gguf.GGMLQuantizationType.Q8_0
Q8_BLOCK, Q8_BLOCK_BYTES = gguf.GGML_QUANT_SIZES[Q8]
SLAB_ROWS = 256
USE_GGUF = "Use a GGUF build of this model instead."


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    stored: NDArray[Any]

    def floats(self, rows: slice | NDArray[np.intp]) -> Floats:
        if self.dtype == "BF16":
            return (self.stored[rows].astype(np.uint32) << 16).view(np.float32)
        return self.stored[rows].astype(np.float32)

    @property
    def quantized(self) -> bool:
        return self.stored.ndim == 2 and self.stored.shape[1] % Q8_BLOCK == 0


def check(folder: Path, label: str) -> None:
    """Refuses what cannot be converted. Needs no weights, so it runs before they are downloaded."""
    config = _json(folder / "config.json")
    if config.get("model_type") != "llama":
        kind = config.get("model_type", "unknown")
        raise ModelError(f"{label} is a {kind} model; only Llama-style safetensors are converted. {USE_GGUF}")
    if (scaling := _rope(config).get("rope_type", "default")) not in ("default", "llama3"):
        raise ModelError(f"{label} uses {scaling} rope scaling, which is not converted. {USE_GGUF}")
    _splitter(_json(folder / "tokenizer.json"), label)


def convert(folder: Path, target: Path, label: str, say: Say) -> None:
    """Convert the model and write `target` atomically. The caller holds its lock."""
    check(folder, label)
    draft = target.with_name(f"{target.name}.part")
    out = gguf.GGUFWriter(draft, "llama")
    try:
        config = _json(folder / "config.json")
        _describe(out, config)
        _add_tokenizer(out, folder, config, label)
        draft.touch(0o600)
        _write(out, config, _tensors(folder), label, say)
        out.close()
        draft.replace(target)
    except (KeyError, ValueError, TypeError) as error:
        raise ModelError(f"{label} is damaged or incomplete ({error!r}). Download it again.") from error
    finally:
        draft.unlink(missing_ok=True)
        out.close()


def _json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ModelError(f"{path} is missing, so the model cannot be converted. {USE_GGUF}") from None
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ModelError(f"{path} is not a JSON object. Download the model again.")
    return value


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """The rotary settings, which transformers has spelled three ways."""
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 1e4), "rope_type": given.get("type", "default"), **given}


def _heads(config: dict[str, Any]) -> tuple[int, int, int]:
    """Query heads, key heads and the size of each."""
    heads = config["num_attention_heads"]
    size = config.get("head_dim") or config["hidden_size"] // heads
    return heads, config.get("num_key_value_heads") or heads, size


def _describe(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads, key_heads, head_size = _heads(config)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(key_heads)
    out.add_key_length(head_size)
    out.add_value_length(head_size)
    out.add_rope_dimension_count(head_size)
    out.add_rope_freq_base(_rope(config)["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _splitter(tokenizer: dict[str, Any], label: str) -> str:
    """llama.cpp's name for how this tokenizer splits text. A wrong guess would quietly degrade the model."""
    first = tokenizer.get("pre_tokenizer") or {}
    stages = first.get("pretokenizers", [first])
    kinds = [stage.get("type") for stage in stages]
    if tokenizer.get("model", {}).get("type") == "BPE":
        if kinds == ["ByteLevel"]:
            return "gpt-2"
        if kinds == ["Digits", "ByteLevel"]:
            return "smollm"
        if kinds == ["Split", "ByteLevel"] and r"|\p{N}{1,3}| ?[^\s" in stages[0]["pattern"].get("Regex", ""):
            return "llama-bpe"
    raise ModelError(f"{label} has a tokenizer unlike those of SmolLM, Llama 3 and GPT-2. {USE_GGUF}")


def _add_tokenizer(out: gguf.GGUFWriter, folder: Path, config: dict[str, Any], label: str) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    kinds = gguf.TokenType
    known = {number: (text, kinds.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens", ()):
        known[added["id"]] = (added["content"], kinds.CONTROL if added["special"] else kinds.USER_DEFINED)
    # The embedding matrix may have spare rows, and llama.cpp wants a token for each.
    tokens = [known.get(number, (f"[PAD{number}]", kinds.UNUSED)) for number in range(config["vocab_size"])]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre(_splitter(tokenizer, label))
    out.add_token_list([text for text, _ in tokens])
    out.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out, quiet=True)


def _tensors(folder: Path) -> list[Tensor]:
    index = folder / "model.safetensors.index.json"
    if index.exists():
        files = sorted(set(_json(index)["weight_map"].values()))
    else:
        files = sorted(file.name for file in folder.iterdir() if WEIGHTS.fullmatch(file.name))
    if missing := [file for file in files or ["model.safetensors"] if not (folder / file).is_file()]:
        raise ModelError(f"{folder / missing[0]} is missing. Download the model again.")
    tensors = []
    for file in files:
        data = np.asarray(np.memmap(folder / file, np.uint8, "r"))
        body = 8 + int.from_bytes(data[:8].tobytes(), "little")
        if body > len(data):
            raise ValueError(f"{file} is not a safetensors file")
        for name, entry in json.loads(data[8:body].tobytes()).items():
            if name == "__metadata__" or name.endswith("rotary_emb.inv_freq"):
                continue
            if entry["dtype"] not in STORED_AS:
                raise ModelError(f"{name} is {entry['dtype']}; only BF16, F16 and F32 convert. {USE_GGUF}")
            start, end = entry["data_offsets"]
            stored = data[body + start : body + end].view(STORED_AS[entry["dtype"]]).reshape(entry["shape"])
            tensors.append(Tensor(name, entry["dtype"], stored))
    return tensors


def _llama3_factors(rope: dict[str, Any], head_size: int) -> Floats:
    """The divisor of each rotary frequency: 1 for short waves, `factor` for long ones, a blend between."""
    waves = 2 * math.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((rope["original_max_position_embeddings"] / waves - low) / (high - low), 0, 1)
    return np.asarray(1 / ((1 - kept) / rope["factor"] + kept), np.float32)


def _row_order(tensor: Tensor, head_size: int) -> NDArray[np.intp]:
    """Hugging Face stores each head's rotary pairs as two halves; llama.cpp wants them adjacent."""
    rows = np.arange(len(tensor.stored))
    if re.search(r"\.[qk]_proj\.", tensor.name):
        return rows.reshape(-1, 2, head_size // 2).swapaxes(1, 2).reshape(-1)
    return rows


def _write(out: gguf.GGUFWriter, config: dict[str, Any], tensors: list[Tensor], label: str, say: Say) -> None:
    head_size = _heads(config)[2]
    mapping = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    named = {}
    for tensor in tensors:
        if (name := mapping.get_name(tensor.name, try_suffixes=(".weight", ".bias"))) is None:
            raise ModelError(f"{label} has a tensor, {tensor.name}, that Llama models lack. {USE_GGUF}")
        named[name] = tensor
    if (rope := _rope(config))["rope_type"] == "llama3":
        named["rope_freqs.weight"] = Tensor("rope_freqs", "F32", _llama3_factors(rope, head_size))

    single = np.dtype(np.float32)
    for name, tensor in named.items():
        shape, count = tensor.stored.shape, tensor.stored.size
        if tensor.quantized:
            out.add_tensor_info(name, shape, single, count // Q8_BLOCK * Q8_BLOCK_BYTES, Q8)
        else:
            out.add_tensor_info(name, shape, single, count * single.itemsize)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_ti_data_to_file()

    bar = Bar(f"Converting {label}", sum(tensor.stored.nbytes for tensor in tensors), say)
    for tensor in named.values():
        order = _row_order(tensor, head_size)
        slabs = (tensor.floats(order[at : at + SLAB_ROWS]) for at in range(0, len(order), SLAB_ROWS))
        parts = [gguf.quantize(slab, Q8) if tensor.quantized else slab for slab in slabs]
        out.write_tensor_data(np.concatenate(parts))
        bar.advance(tensor.stored.nbytes)
