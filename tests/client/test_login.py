import json
import socket
import stat
import threading

import keyring
import pytest
from keyring.backend import KeyringBackend

import podium
from podium.client import login
from podium.client.model_list import model_rows
from podium.core.errors import UsageError
from podium.workspace import saved_keys
from podium.workspace.workspace import Workspace
from tests.support.endpoint import call, say
from tests.support.endpoint_script import Reply
from tests.support.gateway import gateway

KEY, WRONG = "sk-right-4Fq9Zt2LmW", "sk-wrong-8Hd3Vb6PxN"


class Ring(KeyringBackend):
    priority = 1

    def __init__(self):
        self.held, self.unlocked = {}, threading.Event()
        self.unlocked.set()

    def get_password(self, service, account):
        self.unlocked.wait()
        return self.held.get(account)

    def set_password(self, service, account, password):
        self.unlocked.wait()
        self.held[account] = password

    def delete_password(self, service, account):
        del self.held[account]


@pytest.fixture
def ring():
    before, made = keyring.get_keyring(), Ring()
    keyring.set_keyring(made)
    yield made
    made.unlocked.set()
    keyring.set_keyring(before)


def load(place):
    return Workspace.load(place.root, place.env)


def stored(place):
    return "".join(path.read_text("latin-1") for path in place.home.rglob("*") if path.is_file())


async def log_in(place, provider, key, url="", model=""):
    connection = await login.connect(load(place), provider, key, url)
    return "\n".join(await login.finish(load(place), connection, model or connection.suggested, default=True))


async def ask(place):
    async with podium.Session(place.root, env=place.env) as session:
        return await (await session.start("Hello", yes=True)).result()


@pytest.mark.parametrize(
    ("provider", "variable", "path", "model"),
    [
        ("openai", "OPENAI_BASE_URL", "/v1", "openai/mock"),
        ("anthropic", "ANTHROPIC_BASE_URL", "", "anthropic/claude-sonnet-5-5"),
        ("gemini", "GEMINI_BASE_URL", "/v1beta", "gemini/gemini-3.8-flash"),
    ],
)
async def test_a_wrong_key_is_not_saved_and_a_right_one_is_used(place, provider, variable, path, model):
    with gateway(KEY, provider) as server:
        place.env[variable] = server.origin + path
        with pytest.raises(UsageError, match=r"refused the key.*Copy.*Nothing was saved") as refused:
            await log_in(place, provider, WRONG)
        assert WRONG not in str(refused.value) + stored(place) and load(place).model is None

        await log_in(place, provider, KEY)
        assert (load(place).model, (await ask(place)).answer) == (model, "ok")
    assert stat.S_IMODE((place.home / "keys.json").stat().st_mode) == 0o600
    assert login.logout(load(place), provider.upper()) == [f"Removed the key for {provider}."]
    assert KEY not in stored(place)


async def test_a_list_that_needs_no_key_does_not_vouch_for_one(place):
    with gateway(KEY, open_list=True) as server, pytest.raises(UsageError, match="key was refused"):
        await log_in(place, "custom", WRONG, f"{server.origin}/v1")
    assert WRONG not in stored(place) and load(place).model is None


@pytest.mark.parametrize("typed", ["", "/", "/v1/", "/v1/chat/completions"])
async def test_an_address_is_corrected_and_its_key_stays_with_it(place, typed):
    with gateway(KEY) as server, gateway() as other:
        notes = await log_in(place, "custom", f' export BOX_KEY="{KEY}"\r\n', server.origin + typed)
        options = load(place).settings.model_options["openai/mock"]
        assert (options.base_url, options.window) == (f"{server.origin}/v1", 32768)
        assert ("needs /v1" in notes) == ("v1" not in typed) and "OPENAI_API_KEY" not in load(place).env

        await log_in(place, "custom", "", other.origin)
        assert (await ask(place)).answer == "ok" and {key for _, key in other.seen} == {""}
        login.logout(load(place), server.origin)
    assert KEY not in stored(place)


async def test_logging_in_at_the_usual_address_replaces_an_earlier_gateway(place):
    with gateway(WRONG) as earlier, gateway(KEY) as usual:
        await log_in(place, "openai", WRONG, earlier.origin)
        place.env["OPENAI_BASE_URL"] = f"{usual.origin}/v1"
        await log_in(place, "openai", KEY)
        await ask(place)
    assert (len(earlier.endpoint.requests), len(usual.endpoint.requests)) == (1, 2)


async def test_bad_input_names_its_fix_and_saves_nothing(place):
    with (
        socket.socket() as closed,
        gateway(script=lambda seen: Reply(status=404, error="No model mokc.")) as server,
    ):
        closed.bind(("127.0.0.1", 0))
        for url, key, model, words in [
            (f"http://127.0.0.1:{closed.getsockname()[1]}", "", "", "Start the server"),
            (server.origin.replace("http", "https"), "", "", "Write http://"),
            ("localhost:8000", "", "", "not a URL"),
            (server.origin, "two words", "", "not a key"),
            (server.origin, "", "mokc", "Did you mean 'mock'"),
        ]:
            with pytest.raises(UsageError, match=words):
                await log_in(place, "custom", key, url, model)
    assert load(place).model is None
    with pytest.raises(UsageError, match="Did you mean 'anthropic'"):
        login.find_provider("antropic")
    assert [login.find_provider(name) for name in ("LM Studio", "Together")] == ["lm_studio", "together_ai"]


async def test_a_key_with_no_credit_is_saved_with_a_warning(place):
    with gateway(KEY, script=lambda seen: Reply(status=429, error="insufficient_quota")) as server:
        assert "out of credit" in await log_in(place, "custom", KEY, server.origin)
    assert KEY in stored(place)


async def test_the_keyring_holds_the_key_where_there_is_one(place, ring):
    with gateway(KEY) as server:
        place.env["OPENAI_BASE_URL"] = f"{server.origin}/v1"
        for _ in range(2):
            assert "system keyring" in await log_in(place, "openai", KEY)
        assert [*ring.held.values()] == [KEY] and (await ask(place)).answer == "ok"
        assert KEY not in stored(place) and KEY in load(place).secrets
        place.env["OPENAI_API_KEY"] = WRONG
        assert "OPENAI_API_KEY is set to another key" in await log_in(place, "openai", KEY)
    assert "still set" in login.logout(load(place), None)[-1] and not ring.held


def test_a_keyring_that_never_answers_costs_a_warning_and_no_more(place, ring, monkeypatch):
    paths = load(place).paths
    saved_keys.save_key(paths, "OPENAI_API_KEY", "openai", KEY)
    monkeypatch.setattr(saved_keys, "KEYRING_SECONDS", 0.05)
    ring.unlocked.clear()
    assert "keys.json" in saved_keys.save_key(paths, "XAI_API_KEY", "xai", WRONG)
    workspace = load(place)
    assert workspace.saved_variables == {"XAI_API_KEY"} and "did not answer" in str(workspace.problems[0])


def test_a_damaged_file_is_reported_without_its_keys(place):
    saved_keys.save_key(load(place).paths, "OPENAI_API_KEY", "openai", KEY)
    (place.home / "keys.json").write_text(f'{{"key": "{KEY}"')
    assert "Delete it" in (problem := str(load(place).problems[0])) and KEY not in problem


async def test_agents_cannot_read_a_saved_key(place):
    def script(seen):
        steps = [
            call("files__read", path=str(place.home / "keys.json")),
            call("files__read", path="notes.txt"),
            call("shell__run", command="env"),
        ]
        return say("ok") if not seen.tools or len(seen.results) == 3 else steps[len(seen.results)]

    place.write("notes.txt", f"old key: {KEY}")
    with gateway(KEY, script=script) as server:
        await log_in(place, "custom", KEY, server.origin)
        await ask(place)
    file, notes, env = server.endpoint.requests[-1].results
    assert "owner" not in file and "old key: [redacted]" in notes and "HOME=" in env and "LOGIN_" not in env


async def test_models_have_windows_and_prices_with_or_without_a_key(place):
    rows = {row.name: row for row in (await model_rows(load(place)))[0]}
    claude = rows["anthropic/claude-sonnet-5-5"]
    assert claude.window >= 200_000 and 0 < claude.price_in < claude.price_out and not claude.ready
    assert len((await model_rows(load(place), "anthropic"))[0]) > 2
    with gateway(KEY) as server:
        place.env |= {"OPENAI_BASE_URL": f"{server.origin}/v1", "OPENAI_API_KEY": KEY}
        rows, _ = await model_rows(load(place))
        assert [(row.name, row.window, row.price_in) for row in rows] == [
            ("openai/mock", 32768, None),
            ("openai/b", None, None),
        ]
        place.env["OPENAI_API_KEY"] = WRONG
        (warning,) = (await model_rows(load(place)))[1]
        assert "Invalid API key" in warning and WRONG not in warning


async def test_a_prompt_is_fitted_to_the_window_that_ollama_serves(place):
    with gateway(ollama=4096) as server:
        place.env["OLLAMA_API_BASE"] = server.origin
        assert "4,096 tokens" in await log_in(place, "ollama", "")
        server.loaded = False
        async with podium.Session(place.root, env=place.env) as session:
            await (await session.start("A long question. " * 5000)).result()
    assert server.loaded and server.endpoint.requests[-1].size < 4096 * 4


async def test_an_address_without_v1_in_the_environment_is_blamed(place):
    with gateway() as server:
        place.env |= {"OPENAI_BASE_URL": server.origin, "PODIUM_MODEL": "openai/mock"}
        assert f"set OPENAI_BASE_URL to {server.origin}/v1" in (await ask(place)).interrupted


@pytest.mark.slow
def test_the_commands_in_a_script(place):
    with gateway(KEY) as server:
        place.env["OPENAI_BASE_URL"] = f"{server.origin}/v1"
        assert "anthropic, openai" in place.podium("login", code=2).stderr
        assert "Nothing was saved" in place.podium("login", "openai", stdin=WRONG, code=2).stderr
        done = place.podium("login", "openai", stdin=f"{KEY}\n")
        assert KEY not in done.stdout + done.stderr and "It offers mock, b" in done.stdout
        assert json.loads(place.podium("models", "--json").stdout)[0]["default"]
        assert "32,768" in place.podium("models").stdout
        place.podium("logout")
        place.env["PODIUM_MODEL"] = "openai/b"
        assert "podium --model openai/mock" in place.podium("login", "openai", stdin=KEY).stdout
        place.podium("logout")
    assert KEY not in stored(place)
