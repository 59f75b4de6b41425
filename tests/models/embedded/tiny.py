"""A random one-layer Llama that llama.cpp really loads, and a loopback hub to fetch it from."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "max_position_embeddings": 1024,
    "hidden_size": 64,
    "intermediate_size": 48,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "vocab_size": 264,
    "eos_token_id": 257,
}
SHAPES = {
    "model.embed_tokens": (264, 64),
    "model.norm": (64,),
    "model.layers.0.input_layernorm": (64,),
    "model.layers.0.post_attention_layernorm": (64,),
    "model.layers.0.self_attn.q_proj": (64, 64),
    "model.layers.0.self_attn.k_proj": (32, 64),
    "model.layers.0.self_attn.v_proj": (32, 64),
    "model.layers.0.self_attn.o_proj": (64, 64),
    "model.layers.0.mlp.gate_proj": (48, 64),
    "model.layers.0.mlp.up_proj": (48, 64),
    "model.layers.0.mlp.down_proj": (64, 48),
}


def make_model(folder: Path, dtype="BF16", shards=1, **config) -> dict[str, np.ndarray]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    vocab = {text: number for number, text in enumerate([*sorted(ByteLevel.alphabet()), "ab"])}
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": vocab, "merges": ["a b"]},
        "added_tokens": [{"id": 257, "content": "<|im_end|>", "special": True}],
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    random = np.random.default_rng(0)
    weights = {f"{name}.weight": random.uniform(-1, 1, shape).astype("f4") for name, shape in SHAPES.items()}
    where = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors" if shards > 1 else "model.safetensors"
        header, body = {"__metadata__": {}}, b""
        for name, weight in list(weights.items())[shard::shards]:
            forms = {"BF16": (weight.view("u4") >> 16).astype("u2"), "F16": weight.astype("f2")}
            start, body = len(body), body + forms.get(dtype, weight).tobytes()
            header[name] = {"dtype": dtype, "shape": weight.shape, "data_offsets": [start, len(body)]}
            where[name] = file
        text = json.dumps(header).encode()
        (folder / file).write_bytes(len(text).to_bytes(8, "little") + text + body)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": where}))
    return weights


class Hub(ThreadingHTTPServer):
    """Serves `root/OWNER/NAME/*` as Hugging Face would. Weights are withheld while `flowing` is clear."""

    def __init__(self, root: Path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.asked = root, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.flowing = threading.Event()
        self.flowing.set()

    def handle_error(self, *_):
        """Tests kill their clients in mid-download."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        """Keep the test's output clean."""

    def do_GET(self):
        path = urlsplit(self.path).path
        self.server.asked.append(f"{self.command} {path}")
        name, _, rest = path.removeprefix("/api/models").strip("/").partition("/resolve/")
        folder = self.server.root / name
        file = folder / rest.partition("/")[2]
        if not file.exists():
            return self.send_error(404)
        listing = {"id": name, "siblings": [{"rfilename": each.name} for each in folder.iterdir()]}
        body = file.read_bytes() if rest else json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        if self.command == "GET":
            if file.suffix in (".gguf", ".safetensors"):
                self.server.flowing.wait()
            self.wfile.write(body)
        return None

    do_HEAD = do_GET
