import asyncio
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import psutil
import pytest

from podium.core.messages import Message, ToolSpec
from podium.models.client import Models
from podium.models.embedded.convert import convert
from podium.models.embedded.engine import Embedded
from podium.models.embedded.installed import DEFAULT, FALLBACK
from podium.models.errors import ModelError
from podium.models.types import ModelConfig, ModelRequest, Watcher
from tests.models.embedded.tiny import Hub, make_model

CACHE = Path(__file__).parents[3] / ".cache" / "podium"
REAL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
ONE_THREAD = {"PODIUM_LOCAL_THREADS": "1"}


def servers(parent=None):
    children = psutil.Process(parent).children()
    return [
        c
        for c in children
        if c.status() != "zombie" and "podium.models.embedded.server_process" in c.cmdline()
    ]


@pytest.fixture
async def engine(tmp_path):
    engine = Embedded(tmp_path / "cache", ONE_THREAD)
    yield engine
    await engine.close()
    assert not servers()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub(tmp_path / "hub") as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        yield hub
        hub.flowing.set()
        hub.shutdown()


def publish_gguf(hub, tmp_path, name):
    make_model(tmp_path / "source", max_position_embeddings=2048)
    file = hub.root / name / "m-Q4_K_M.gguf"
    file.parent.mkdir(parents=True)
    convert(tmp_path / "source", file, "m", lambda line: None)
    file.write_bytes(file.read_bytes().ljust(6_000_000, b"\0"))


async def status_of(url, key):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        body = {"prompt": "ab", "max_tokens": 1, "grammar": 'root ::= "a"'}
        headers = {"Authorization": f"Bearer {key}"}
        return (await client.post(f"{url}/completions", json=body, headers=headers)).status_code


async def test_a_folder_is_served_privately_and_quietly(engine, tmp_path, monkeypatch, capfd):
    for variable in ("OPENAI_API_KEY", "HF_TOKEN"):
        monkeypatch.setenv(variable, "provider-secret")
    make_model(tmp_path / "m")
    (tmp_path / "gguf.py").write_text("raise SystemExit('a workspace file was imported')")
    monkeypatch.chdir(tmp_path)
    first, second = await asyncio.gather(*(engine.endpoint("local/m", Watcher()) for _ in range(2)))
    url, key = first
    assert first == second and url.startswith("http://127.0.0.1:")
    assert (await status_of(url, key), await status_of(url, "wrong")) == (200, 401)
    [child] = servers()
    assert "provider-secret" not in child.environ().values()
    assert key not in " ".join(child.cmdline())
    assert capfd.readouterr() == ("", "")
    assert engine.info("local/m").window == 1024
    make_model(tmp_path / "m", max_position_embeddings=512)
    assert engine.info("local/m").window != 1024, "a changed folder must be converted again"


async def test_the_default_falls_back_once_and_can_be_fetched_later(engine, hub, tmp_path):
    before = engine.info("local")
    assert before.small and not before.native_tools and not hub.asked
    make_model(hub.root / FALLBACK, shards=2)
    said = []
    await engine.endpoint("local", Watcher(status=said.append))
    assert any("HTTP 404" in line and "Falling back" in line for line in said)

    await engine.close()
    hub.asked.clear()
    said.clear()
    assert await status_of(*await engine.endpoint("local", Watcher(status=said.append))) == 200
    assert not hub.asked and not any("Converting" in line for line in said)

    publish_gguf(hub, tmp_path, DEFAULT)
    await engine.endpoint(f"local/{DEFAULT}", Watcher(status=said.append))
    assert "Downloading Qwen3-4B-Instruct-2507-GGUF ████████████ 100% of 6 MB" in said
    assert engine.info("local").window == 2048


async def test_cancelling_a_download_ends_the_child(engine, hub, tmp_path):
    publish_gguf(hub, tmp_path, "a/b")
    hub.flowing.clear()
    begun = asyncio.Event()
    watcher = Watcher(status=lambda line: begun.set() if "Downloading" in line else None)
    starting = asyncio.create_task(engine.endpoint("local/a/b:q4_k_m", watcher))
    await begun.wait()
    starting.cancel()
    await asyncio.wait([starting])
    assert starting.cancelled() and not servers()
    hub.flowing.set()
    assert await status_of(*await engine.endpoint("local/a/b:q4_k_m", Watcher())) == 200


async def test_another_architecture_is_refused_before_its_weights_are_fetched(engine, hub):
    make_model(hub.root / "a/b", model_type="gemma")
    with pytest.raises(ModelError, match="gemma model"):
        await engine.endpoint("local/a/b", Watcher())
    assert not any("safetensors" in line for line in hub.asked)


async def test_bad_files_are_named(engine, tmp_path):
    with pytest.raises(ModelError, match="not a file, a folder or a repository"):
        await engine.endpoint(f"local/{tmp_path}/missing.gguf", Watcher())
    (tmp_path / "bad.gguf").write_text("not a model")
    with pytest.raises(ModelError, match=r"bad\.gguf is not a whole GGUF"):
        await engine.endpoint(f"local/{tmp_path}/bad.gguf", Watcher())


async def test_a_model_that_cannot_load_gives_the_cause(engine, tmp_path):
    make_model(tmp_path / "m", num_hidden_layers=2)
    with pytest.raises(ModelError, match=r"stopped while starting.*blk\.1"):
        await engine.endpoint(f"local/{tmp_path}/m", Watcher())


async def test_a_missing_extra_and_a_bad_setting_name_the_fix(engine, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match=r"podium\[local\]"):
        await engine.endpoint("local", Watcher())
    with pytest.raises(ModelError, match="PODIUM_LOCAL_WINDOW is 'big'"):
        Embedded(tmp_path, {"PODIUM_LOCAL_WINDOW": "big"}).info("local")


@pytest.mark.slow
async def test_two_podiums_convert_once_and_a_crashed_server_is_replaced(engine, tmp_path):
    make_model(tmp_path / "m")
    name, other, said = f"local/{tmp_path}/m", Embedded(tmp_path / "cache", ONE_THREAD), []
    try:
        await asyncio.gather(*(each.endpoint(name, Watcher(status=said.append)) for each in (engine, other)))
    finally:
        await other.close()
    assert sum("100%" in line for line in said) == 1
    [child] = servers()
    child.kill()
    while engine._children[f"{tmp_path}/m"].process.returncode is None:
        await asyncio.sleep(0.01)
    assert await status_of(*await engine.endpoint(name, Watcher())) == 200


@pytest.mark.slow
async def test_files_that_the_hub_client_already_has_need_no_hub(engine, hub, tmp_path):
    publish_gguf(hub, tmp_path, "a/b")
    await engine.endpoint("local/a/b", Watcher())
    await engine.close()
    shutil.rmtree(tmp_path / "cache")
    shutil.rmtree(hub.root)
    assert await status_of(*await engine.endpoint("local/a/b", Watcher())) == 200


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_a_real_model_answers_calls_a_tool_and_reuses_its_prompt():
    models = Models(ModelConfig(ONE_THREAD, {}, {}, CACHE))
    asked = [Message(role="user", content="What is the capital of France?")]
    request = ModelRequest(REAL, "Be brief.", asked, temperature=0, max_tokens=40)
    path = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    reading = [Message(role="user", content="Who is named in plan.md?")]
    tools = [ToolSpec(name="files__read", parameters=path)]
    try:
        assert "Paris" in (await models.complete(request)).message.content
        assert (await models.complete(request)).usage.tokens_cached > 10
        reply = await models.complete(ModelRequest(REAL, "Be brief.", reading, tools, max_tokens=60))
        assert [(call.name, call.error) for call in reply.message.calls] == [("files__read", None)]
    finally:
        await models.close()
    assert not servers()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_server_exits_when_podium_is_killed():
    script = f"""
import asyncio, pathlib
from podium.models.embedded.engine import Embedded, Watcher
async def main():
    engine = Embedded(pathlib.Path({str(CACHE)!r}), {ONE_THREAD!r})
    await engine.endpoint({REAL!r}, Watcher())
    print("serving", flush=True)
    await asyncio.Event().wait()
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "serving\n"
            [child] = servers(parent.pid)
        finally:
            parent.kill()
    # An orphan stays a zombie where process 1 reaps nothing.
    for _ in range(120):
        if not psutil.wait_procs([child], timeout=0.5)[1] or child.status() == "zombie":
            return
    child.kill()
    pytest.fail("The server outlived Podium.")
