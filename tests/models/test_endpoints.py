import json
import os
import subprocess
import sys

import pytest

from podium.models.discovery import check, offers
from podium.models.endpoints import EndpointResolver
from podium.models.pricing import ModelIndex, Rate
from podium.models.providers import PROVIDERS
from podium.models.types import ModelConfig, ModelInfo
from tests.support.endpoint import KEY, Endpoint, Reply, say

KEYS = {provider.keys[0]: KEY for provider in PROVIDERS.values()}
EU_URL = "https://eu.api.openai.com/v1"
LOCAL_URL = "http://127.0.0.1:9/v1"


@pytest.fixture
def config(index_cache):
    return lambda env=KEYS, aliases=None, options=None: ModelConfig(
        env, aliases or {}, options or {}, index_cache
    )


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        ("gpt-4.1", KEYS, ("openai_chat", "gpt-4.1", "https://api.openai.com/v1")),
        ("openai/gpt-6.2-sol", KEYS, ("openai_responses", "gpt-6.2-sol", "https://api.openai.com/v1")),
        ("gpt-5.5-pro", KEYS, ("openai_responses", "gpt-5.5-pro", "https://api.openai.com/v1")),
        ("openai/gpt-6.2-sol", {"OPENAI_BASE_URL": LOCAL_URL}, ("openai_chat", "gpt-6.2-sol", LOCAL_URL)),
        ("mine", {"OPENAI_API_BASE": LOCAL_URL + "/"}, ("openai_chat", "mine", LOCAL_URL)),
        (
            "openai/a/b",
            {"OPENAI_BASE_URL": LOCAL_URL, "PODIUM_FORCE_LITELLM": "1"},
            ("litellm", "a/b", LOCAL_URL),
        ),
        ("ollama_chat/qwen3:4b", {}, ("openai_chat", "qwen3:4b", "http://localhost:11434/v1")),
        ("ollama/x", {"OLLAMA_API_BASE": "http://127.0.0.1:9"}, ("openai_chat", "x", LOCAL_URL)),
        ("hosted_vllm/org/x", {"HOSTED_VLLM_API_BASE": LOCAL_URL}, ("openai_chat", "org/x", LOCAL_URL)),
        ("openrouter/org/x", KEYS, ("openai_chat", "org/x", "https://openrouter.ai/api/v1")),
        ("claude-sonnet-4-6", KEYS | {"OPENAI_BASE_URL": LOCAL_URL}, ("anthropic", "claude-sonnet-4-6", "")),
        ("claude-sonnet-4-6", KEYS | {"PODIUM_FORCE_LITELLM": "1"}, ("litellm", "claude-sonnet-4-6", "")),
        ("gemini-3.8-flash", KEYS, ("gemini", "gemini-3.8-flash", "")),
        ("gpt-6.2-sol", KEYS | {"OPENAI_BASE_URL": EU_URL}, ("openai_responses", "gpt-6.2-sol", EU_URL)),
        ("bedrock/some.model", {}, ("litellm", "some.model", "")),
    ],
)
def test_routing(config, name, env, expected):
    endpoint = EndpointResolver(config(env)).endpoint(name)
    assert (endpoint.api, endpoint.model, endpoint.base_url) == expected
    assert KEY not in repr(endpoint)


def test_options_follow_an_alias_and_keep_the_providers_key_at_home(config):
    options = {"fast": {"base_url": LOCAL_URL, "window": 4096, "price_in": 2, "price_out": 4}}
    resolver = EndpointResolver(config(aliases={"quick": "fast", "fast": "some-org/x"}, options=options))
    for name in ("quick", "fast", "some-org/x"):
        endpoint = resolver.endpoint(name)
        assert (endpoint.api, endpoint.model, endpoint.base_url, endpoint.key) == (
            "openai_chat",
            "some-org/x",
            LOCAL_URL,
            "",
        )
        assert endpoint.info == ModelInfo("some-org/x", 4096, rates=(Rate(0, 2e-6, 4e-6),))


def test_a_fine_tune_is_priced_as_fine_tunes_of_its_base_are(config):
    tuned, base = (
        EndpointResolver(config()).info(f"openai/ft:gpt-4.1-2025-04-14{end}") for end in (":org::id", "")
    )
    assert base.rates and (tuned.rates, tuned.window) == (base.rates, base.window)


def test_an_unknown_model_gets_the_defaults(config):
    assert EndpointResolver(config({})).info("openai/mock") == ModelInfo(
        "openai/mock", 128_000, None, True, False
    )


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("anthropic/claude-sonnet-4-6", {"env": {"ANTHROPIC_API_KEY": " "}}, "Set ANTHROPIC_API_KEY"),
        ("antropic/x", {}, "Did you mean 'anthropic'?"),
        ("Qwen/Qwen3", {"env": {"OPENAI_BASE_URL": LOCAL_URL}}, "write openai/Qwen/Qwen3"),
        ("fsat", {"aliases": {"fast": "gpt-4.1"}}, "Did you mean 'fast'?"),
        ("openai/", {}, "Unknown model"),
        ("", {}, "Unknown model"),
        ("a", {"aliases": {"a": "b", "b": "a"}}, "leads back to itself"),
        ("hosted_vllm/x", {}, "Set HOSTED_VLLM_API_BASE"),
        ("openai/x", {"env": {"OPENAI_BASE_URL": "localhost:8000"}}, "OPENAI_BASE_URL is not a URL"),
        ("openai/x", {"env": {"OPENAI_BASE_URL": "http://host:port"}}, "OPENAI_BASE_URL is not a URL"),
        ("openai/x", {"env": {"OPENAI_API_KEY": "“sk-quoted”"}}, "Copy the key again"),
        ("x", {"options": {"x": {"base_url": LOCAL_URL, "api_key_env": "MY_KEY"}}}, "Set MY_KEY"),
        ("gpt-4.1", {"options": {"gpt-4.1": {"windw": 1}}}, "Did you mean 'window'?"),
        ("local", {"options": {"local": {"window": -1}}}, "'window'"),
    ],
)
def test_check_names_the_problem_and_the_fix(config, name, given, words):
    assert words in check(name, config(**given))


def test_every_offer_is_a_priced_model_with_tools(config):
    assert offers({"OPENAI_API_KEY": ""}) == []
    assert [offer.variable for offer in offers({"GOOGLE_API_KEY": "k"})] == ["GOOGLE_API_KEY"]
    found = offers(KEYS)
    assert len(found) >= 5
    for offer in found:
        info = EndpointResolver(config()).info(offer.model)
        assert check(offer.model, config()) is None
        assert info.rate(0).read and info.native_tools, offer


def test_the_index_survives_damage_and_an_unwritable_cache(tmp_path):
    expected = ModelIndex(tmp_path).find("gpt-4.1")
    [index] = tmp_path.iterdir()
    whole = index.read_bytes()
    index.write_bytes(whole[:3000])
    assert ModelIndex(tmp_path).find("gpt-4.1") == expected
    assert index.read_bytes() == whole
    assert ModelIndex(index / "below-a-file").find("gpt-4.1") == expected
    assert expected.window > 1_000_000


@pytest.mark.parametrize("via", ["direct", "anthropic"])
async def test_cost_counts_cached_tokens_at_their_own_price(rig, via):
    it = rig([say("Hi", usage=(1000, 10, 800))], via, model="openai/gpt-4.1" if via == "direct" else "")
    info = await it.models.info(it.model)
    assert 0 < info.rate(0).cache_read < info.rate(0).read
    expected = 200 * info.rate(0).read + 800 * info.rate(0).cache_read + 10 * info.rate(0).write
    assert (await it.ask()).usage.cost == pytest.approx(expected)


async def test_a_long_prompt_costs_the_higher_rate(rig):
    it = rig([say("Hi", usage=(200_000, 1)), say("Hi", usage=(400_000, 2))], model="openai/gpt-5.5")
    short, long = (await it.ask()).usage.cost, (await it.ask()).usage.cost
    assert long > 3 * short


@pytest.mark.parametrize("variant", [":nitro", ":online:floor"])
def test_an_openrouter_variant_has_its_models_window_and_no_known_price(config, variant):
    plain, varied = (
        EndpointResolver(config()).info(f"openrouter/openai/gpt-4.1{end}") for end in ("", variant)
    )
    assert varied.window == plain.window > 1_000_000
    assert plain.rates and not varied.rates


async def test_openrouter_reports_its_own_cost(rig):
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 3, "cost": 0.25}}
    it = rig(
        [Reply(raw=json.dumps(body).encode())], model="openrouter/a/b", env={"OPENROUTER_API_BASE": "{url}"}
    )
    assert (await it.ask()).usage.cost == 0.25


PROGRAM = """
import asyncio, gc, json, logging, os, pathlib, sys
from podium.core.messages import Message
from podium.models.client import Models
from podium.models.types import ModelConfig, ModelRequest

def process():
    loggers = [logging.getLogger(name) for name in ("", "asyncio", "httpx", "uvicorn.error")]
    logs = [(log.level, log.disabled, list(log.handlers), list(log.filters)) for log in loggers]
    return dict(os.environ), gc.get_freeze_count(), logs, sys.modules.get("httpx._main", 1) is None

async def main(env):
    before = process()
    models = Models(ModelConfig(env, {}, {}, pathlib.Path(sys.argv[2])))
    await models.warm(env["PODIUM_MODEL"])
    await models.info("claude-sonnet-4-6")
    reply = await models.complete(ModelRequest(env["PODIUM_MODEL"], "", [Message(role="user", content="Hi")]))
    await models.close()
    assert process() == before, (process(), before)
    if "litellm" in sys.modules:
        assert sys.modules["litellm.litellm_core_utils.offline_mode"].is_offline_mode()
    print(reply.message.content, "litellm" in sys.modules, "sk-" in str(os.environ))

asyncio.run(main(json.loads(sys.argv[1])))
"""


@pytest.mark.parametrize(
    "format", ["openai", *(pytest.param(each, marks=pytest.mark.slow) for each in ("anthropic", "litellm"))]
)
def test_a_fresh_process_loads_only_what_it_needs_and_is_left_unchanged(format, index_cache, tmp_path):
    (tmp_path / ".env").write_text("OTHER_API_KEY=sk-untrusted\n")
    with Endpoint(["Hello"]) as endpoint:
        forced = endpoint.env("anthropic") | {"PODIUM_FORCE_LITELLM": "1"}
        env = forced if format == "litellm" else endpoint.env(format)
        command = [sys.executable, "-c", PROGRAM, json.dumps(env), str(index_cache)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env={"PATH": os.defpath})
    assert (done.stdout, done.stderr) == (f"Hello {format == 'litellm'} False\n", "")
    assert len(endpoint.requests) == 1
