import threading

import pytest

from podium.client import settings
from podium.models import discovery
from podium.workspace.workspace import Workspace
from tests.support.endpoint import KEY, Endpoint, refuse, say
from tests.support.gateway import gateway
from tests.tui.kit import console

pytestmark = pytest.mark.slow


def first_start(place, **env):
    return console(place, size=(80, 24), model=False, ready=False, env=env)


async def pick(c, label):
    await c.sees(label)
    dialog = await c.opened("ChoiceDialog")
    row = next(at for at, option in enumerate(dialog._options) if option.label.startswith(label))
    await c.press(*["down"] * row, "enter")


async def test_a_pasted_key_is_hidden_tested_and_kept(place):
    with gateway(KEY) as server:
        async with first_start(place, OPENAI_BASE_URL=f"{server.origin}/v1", XAI_API_KEY="xai-1") as c:
            await c.sees("Welcome to Podium", "XAI_API_KEY", "Anthropic", "Embedded model")
            await c.picture("welcome")
            await pick(c, "OpenAI")
            form = await c.opened("FormDialog")
            assert not server.seen
            await c.paste("sk-mistaken-key")
            await c.press("enter")
            await c.sees("refused the key")
            assert "mistaken" not in c.text and not (place.home / "keys.json").exists()
            form.fields["key"].value = KEY
            await c.press("enter")
            await pick(c, "mock")
            await c.until(lambda: c.main.handlers)
            await c.ask("Hello")
    workspace = Workspace.load(place.root, place.env)
    assert (workspace.model, workspace.env["OPENAI_API_KEY"]) == ("openai/mock", KEY)


async def test_an_endpoint_of_ones_own_gets_its_v1_and_the_key_that_is_named_for_it(place):
    answer = threading.Event()
    with gateway(KEY, script=lambda seen: answer.wait(60) and say("ok")) as server:
        async with first_start(place) as c:
            await pick(c, "Your own endpoint")
            form = await c.opened("FormDialog")
            form.fields["url"].value = "localhost"
            await c.press("ctrl+s")
            await c.sees("is not a URL")
            await c.picture("endpoint")
            place.write(".env", f"BOX_KEY={KEY}")
            form.fields["url"].value, form.fields["key"].value = server.origin, "BOX_KEY"
            await c.press("ctrl+s")
            await c.sees("needs /v1")
            await pick(c, "mock")
            await pick(c, "Cancel")
            await c.sees("Pick a model")
            assert Workspace.load(place.root, place.env).model is None
            answer.set()
            await pick(c, "mock")
            await c.until(lambda: c.main.handlers)
            await c.ask("Hello")
    options = Workspace.load(place.root, place.env).settings.model_options["openai/mock"]
    assert options.api_key_env == "BOX_KEY" and not (place.home / "keys.json").exists()


async def test_a_key_that_only_the_model_refuses_is_asked_for_again(place):
    with Endpoint(lambda seen: "ok" if KEY in seen.headers["authorization"] else refuse(401)) as server:
        async with first_start(place) as c:
            await pick(c, "Your own endpoint")
            form = await c.opened("FormDialog")
            form.fields["url"].value, form.fields["key"].value = server.url, "sk-mistaken-key"
            await c.press("ctrl+s")
            await pick(c, "mock")
            await c.sees("The key was refused")
            form = await c.opened("FormDialog")
            assert (form.fields["url"].value, form.fields["key"].value) == (server.url, "")
            form.fields["key"].value = KEY
            await c.press("ctrl+s")
            await pick(c, "mock")
            await c.until(lambda: c.main.handlers)
    assert Workspace.load(place.root, place.env).model == "openai/mock"


async def test_a_plain_install_says_how_to_get_the_embedded_model(place, monkeypatch):
    for module in (discovery, settings):
        monkeypatch.setattr(module, "has_engine", lambda: False)
    async with first_start(place) as c:
        await c.sees("how to install it")
        await pick(c, "Embedded model")
        await c.sees("pipx", "[local]")
    assert Workspace.load(place.root, place.env).model is None
