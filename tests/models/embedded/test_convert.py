import json

import gguf
import numpy as np
import pytest

from podium.models.embedded.convert import convert
from podium.models.embedded.download import choose_gguf
from podium.models.errors import ModelError
from tests.models.embedded.tiny import make_model


def converted(tmp_path, said=None):
    convert(tmp_path / "m", tmp_path / "m.gguf", "m", (said if said is not None else []).append)
    return {
        t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(tmp_path / "m.gguf").tensors
    }


@pytest.mark.parametrize(("dtype", "shards"), [("BF16", 1), ("F16", 3), ("F32", 2)])
def test_weights_survive_conversion(tmp_path, dtype, shards):
    weights, said = make_model(tmp_path / "m", dtype, shards), []
    tensors = converted(tmp_path, said)
    assert len(tensors) == len(weights)
    assert np.allclose(tensors["token_embd.weight"], weights["model.embed_tokens.weight"], atol=0.02)
    assert np.allclose(
        tensors["blk.0.ffn_down.weight"], weights["model.layers.0.mlp.down_proj.weight"], atol=0.02
    )
    rotary = weights["model.layers.0.self_attn.q_proj.weight"][[0, 16, 1, 17, 32, 48]]
    assert np.allclose(tensors["blk.0.attn_q.weight"][[0, 1, 2, 3, 32, 33]], rotary, atol=0.02)
    assert said[-1].startswith("Converting m ████████████ 100%")
    assert (tmp_path / "m.gguf").stat().st_mode & 0o777 == 0o600


def test_llama3_scaling_slows_only_the_long_waves(tmp_path):
    scaling = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    make_model(tmp_path / "m", rope_scaling=scaling | {"original_max_position_embeddings": 512})
    factors = converted(tmp_path)["rope_freqs.weight"]
    assert (factors[0], factors[-1], len(factors)) == (1, 8, 16)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"model_type": "qwen3"}, "qwen3 model; only Llama-style"),
        ({"dtype": "I32"}, "only BF16, F16 and F32"),
        ({"rope_scaling": {"type": "yarn"}}, "yarn rope scaling"),
    ],
)
def test_other_models_are_refused(tmp_path, options, complaint):
    make_model(tmp_path / "m", **options)
    with pytest.raises(ModelError, match=complaint):
        converted(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize(
    ("file", "damage", "complaint"),
    [
        ("model-00002-of-00002.safetensors", lambda data: data[:-100], "damaged or incomplete"),
        ("model-00002-of-00002.safetensors", lambda data: b"version https://git-lfs", "damaged"),
        ("model-00002-of-00002.safetensors", None, "00002.safetensors is missing"),
        ("config.json", lambda data: b"{", "not a JSON object"),
        (
            "tokenizer.json",
            lambda data: json.dumps({"model": {"type": "Unigram"}}).encode(),
            "tokenizer unlike",
        ),
    ],
)
def test_a_damaged_folder_leaves_no_file(tmp_path, file, damage, complaint):
    make_model(tmp_path / "m", shards=2)
    path = tmp_path / "m" / file
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(ModelError, match=complaint):
        converted(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_quantization_is_chosen_by_its_whole_name():
    shards = ["BF16/m-BF16-00001-of-00002.gguf", "BF16/m-BF16-00002-of-00002.gguf"]
    files = ["README.md", "m-Q8_0.gguf", "m-Q4_K_M.gguf", "m-F16.gguf", "mmproj-F16.gguf", *shards]
    assert choose_gguf(files, None, "r") == ["m-Q4_K_M.gguf"]
    assert choose_gguf(files, "f16", "r") == ["m-F16.gguf"]
    assert choose_gguf(files, "BF16", "r") == shards
    assert choose_gguf(["only.gguf"], None, "r") == ["only.gguf"]
    with pytest.raises(ModelError, match=r"no Q4 file.*m-Q8_0"):
        choose_gguf(files, "Q4", "r")
