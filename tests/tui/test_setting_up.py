"""What the console shows while something outside it is made ready."""

import threading

import httpx2
import pytest

from tests.models.embedded.tiny import Hub
from tests.tools.mcp.support import serving
from tests.tools.mcp.test_oauth import Guarded
from tests.tui.kit import console

pytestmark = pytest.mark.slow


async def test_a_server_is_signed_in_to_from_its_screen(place, tmp_path):
    guarded = Guarded()
    async with serving(guarded) as server:
        place.write(".mcp.json", {"mcpServers": {"air": {"type": "http", "url": f"{server.url}/mcp"}}})
        place.trust()
        # With nothing on the PATH, no real browser can open.
        async with console(place, size=(80, 24), env={"PATH": str(tmp_path)}) as c:
            await c.send("/servers")
            servers = (await c.opened("ServersScreen")).servers
            servers.select([each.name for each in servers.items].index("air"))
            await c.sees("needs sign-in", "s Sign in")
            await c.picture("needs-sign-in")

            async def visit():
                c.app._clipboard = ""
                await c.press("s")
                await c.until(lambda: c.app.clipboard)
                await c.sees("Open this address", c.app.clipboard[:40])
                await c.picture("sign-in")
                async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
                    await browser.get(c.app.clipboard)
                await c.until(lambda: "Open this address" not in c.text)

            guarded.consent = False
            await visit()
            await c.told("Cannot sign in to 'air'")
            guarded.consent = True
            await visit()
            await c.sees("air__add")
            await c.until(lambda: "Sign in" not in c.text)


async def test_the_embedded_models_download_shows_a_bar_and_can_be_interrupted(
    place, tmp_path, monkeypatch, quick
):
    with Hub(tmp_path / "hub") as hub:
        (hub.root / "small/model").mkdir(parents=True)
        with (hub.root / "small/model/model-Q4_K_M.gguf").open("wb") as weights:
            weights.truncate(6_000_000)
        hub.flowing.clear()
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf/hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        env = {"PODIUM_MODEL": "local/small/model", "PODIUM_CACHE": str(tmp_path / "cache")}
        try:
            async with console(place, size=(80, 24), model=False, env=env) as c:
                assert not hub.asked
                await c.send("Hello")
                await c.sees("Downloading", "░░░░░░░░░░░░ 0% of 6 MB")
                await c.picture("download")
                await c.press("escape")
                await c.status("interrupted")
                await c.until(lambda: "Downloading" not in c.text)
        finally:
            hub.flowing.set()
            hub.shutdown()
