"""Chroma and the embedder: missing, damaged, busy, changed or remote."""

import asyncio
import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from podium.core.errors import PodiumError
from podium.memory.vector_store import VectorStore
from podium.search import embedder_download
from podium.search.embedder import DEFAULT
from podium.search.encoders import pooled

DOG, TEA = "My dog is called Biscuit", "Green tea is kept in the left cupboard"


async def best(search, query):
    return (await search(query))[0].text


def in_chroma(home):
    """How many vectors each local collection holds."""
    counts = []
    for path in home.rglob("chroma.sqlite3"):
        with closing(sqlite3.connect(path)) as db:
            counts.append(db.execute("SELECT count(*) FROM embeddings").fetchone()[0])
    return counts


def hosts(home):
    return [child for child in psutil.Process().children() if Path(child.cwd()).is_relative_to(home)]


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def server(model):
    """Embeds as OpenAI does, at twice the width, and has no files."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            keys.append(self.headers["Authorization"])
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            vectors = enumerate(pooled(model.encoder.encode(texts)).tolist())
            data = [{"object": "embedding", "index": at, "embedding": row * 2} for at, row in vectors]
            usage = {"prompt_tokens": 1, "total_tokens": 1}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"object": "list", "model": "m", "data": data, "usage": usage}).encode()
            )

        def do_HEAD(self):
            self.send_error(403)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", keys
        running.shutdown()


async def test_chroma_answers_and_a_second_console_carries_on(open_memory, home, monkeypatch):
    first, second = open_memory(), open_memory()
    dog = await first.add(DOG)
    await first.search("pet name")
    await first.catch_up()
    with monkeypatch.context() as patch:
        patch.setattr(VectorStore, "scan", lambda *_: [])
        assert await best(first.recall, "pet name") == DOG

    await second.add(TEA)
    await second.catch_up()
    assert len(hosts(home)) == 1
    for memory in (first, second):
        assert await best(memory.recall, "which kitchen cabinet has the herbal drinks") == TEA
        assert await best(memory.recall, "pet name") == DOG
    await second.forget(dog.id)
    assert await first.recall("pet name") == []
    await first.catch_up()
    await first.close()
    assert (in_chroma(home), hosts(home)) == ([1], [])


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["chroma.sqlite3", "*.bin"])
@pytest.mark.parametrize("garbage", [b"", b"\xff\x13" * 4000], ids=["emptied", "overwritten"])
async def test_a_damaged_index_is_rebuilt(open_memory, home, reports, pattern, garbage):
    memory = open_memory()
    await memory.add(DOG)
    # Chroma writes its graph to disk after a thousand vectors.
    count = 1100 if pattern == "*.bin" else 1
    memory.store.put_file("n", "", [(n, f"n{n}") for n in range(count)])
    await memory.catch_up()
    await memory.close()
    for path in home.rglob(pattern):
        path.write_bytes(garbage)
    memory = open_memory()
    assert await best(memory.recall, "pet name") == DOG
    assert (await memory.status())[0]
    assert any("rebuilt" in line for line in reports)
    assert in_chroma(home) == [count + 1]


@pytest.mark.slow
async def test_a_crash_in_chroma_does_not_reach_the_caller(memory, home, reports):
    await memory.add(DOG)
    await memory.search("pet name")
    await memory.catch_up()
    (host,) = hosts(home)
    host.kill()
    assert await best(memory.recall, "pet name") == DOG
    assert (await memory.status())[0]
    assert any("rebuilt" in line for line in reports)


@pytest.mark.slow
async def test_another_embedder_gets_its_own_index_and_rebuild_drops_the_old(open_memory, home):
    await open_memory().add(DOG)
    await open_memory().catch_up()
    folder = open_memory(embedder="none", PODIUM_EMBEDDER=str(embedder_download.cached(DEFAULT, os.environ)))
    await folder.catch_up()
    assert in_chroma(home) == [1, 1]
    steps = []
    assert await folder.rebuild(lambda *step: steps.append(step)) == 1
    assert (steps, in_chroma(home)) == ([(1, 1, "embedded")], [1])
    assert await best(folder.recall, "pet name") == DOG


@pytest.mark.parametrize("embedder", [DEFAULT, "./missing"])
async def test_with_no_embedder_to_be_had_keywords_carry_on(open_memory, tmp_path, server, reports, embedder):
    memory = open_memory(embedder=embedder, HF_HUB_CACHE=str(tmp_path / "empty"), HF_ENDPOINT=server[0])
    await memory.add(DOG)
    assert await best(memory.recall, "what is my dog called") == DOG
    await memory.catch_up()
    ok, line = await memory.status()
    assert not ok
    assert "unavailable" in line and "…" not in line
    assert line in reports


@pytest.mark.slow
async def test_a_litellm_embedder_takes_its_key_from_the_given_environment(open_memory, server):
    url, keys = server
    memory = open_memory(PODIUM_EMBEDDER="openai/embed", OPENAI_BASE_URL=url, OPENAI_API_KEY="sk-given")
    await memory.add(DOG)
    await memory.add(TEA)
    await memory.catch_up()
    assert [item.text for item in await memory.recall("pet name")] == [DOG]
    assert set(keys) == {"Bearer sk-given"}


@pytest.mark.slow
async def test_a_chroma_server_holds_vectors_and_no_text(open_memory, tmp_path, home, port):
    url = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", tmp_path / "served"]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as process:
        try:
            while not any(c.status == "LISTEN" for c in psutil.Process(process.pid).net_connections()):
                assert process.poll() is None
                await asyncio.sleep(0.1)
            for text in (DOG, TEA):
                memory = open_memory(PODIUM_CHROMA_URL=url)
                await memory.add(text)
                await memory.catch_up()
                assert await best(memory.search, "pet name") == DOG
            assert (await memory.status()) == (True, f"2 memories; {DEFAULT} and a Chroma server")
        finally:
            process.kill()
    assert (in_chroma(home), in_chroma(tmp_path / "served")) == ([], [2])
    assert b"Biscuit" not in (tmp_path / "served" / "chroma.sqlite3").read_bytes()
    assert await best(memory.recall, "pet name") == DOG
    ok, line = await memory.status()
    assert not ok
    assert "PODIUM_CHROMA_URL" in line


@pytest.mark.parametrize("records", ["id > 10", "id > 0"])
async def test_a_damaged_keyword_index_is_rebuilt(open_memory, home, reports, records):
    await open_memory(embedder="none").add(DOG)
    with closing(sqlite3.connect(home / "memory" / "memory.db")) as db, db:
        db.execute(f"UPDATE words_data SET block = x'ffffffffffff' WHERE {records}")
    assert await best(open_memory(embedder="none").recall, "dog") == DOG
    assert "rebuilt" in reports[0]


@pytest.mark.slow
async def test_rebuilding_without_the_embedder_keeps_the_vectors(memory, open_memory, model):
    await memory.add(DOG)
    await memory.recall("pet name")
    with pytest.raises(PodiumError, match="vectors are kept"):
        await open_memory(embedder="./missing").rebuild()
    assert VectorStore.find(memory.store, model.key).count(0, 5) == 1


async def test_a_hub_out_of_reach_is_named(open_memory, tmp_path, port):
    memory = open_memory(HF_HUB_CACHE=str(tmp_path / "empty"), HF_ENDPOINT=f"http://127.0.0.1:{port}")
    await memory.add(DOG)
    assert "cannot be reached" in (await memory.status())[1]
