import os

import pytest

from podium.storage.paths import Paths
from podium.tools.mcp.manager import McpManager
from podium_servers.config import ServerConfig


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "work").mkdir()
    return Paths(tmp_path / "work", tmp_path / "home", tmp_path / "home", tmp_path / "cache")


@pytest.fixture
def child_env():
    return {"PATH": os.environ["PATH"]}


@pytest.fixture
def bundled(paths, child_env):
    return ServerConfig(paths.root, env=child_env, sandbox=False)


@pytest.fixture
async def new_hub(paths, bundled, child_env):
    hubs = []

    def make(*specs, **options):
        hubs.append(McpManager(paths, bundled, {spec.name: spec for spec in specs}, child_env, **options))
        return hubs[-1]

    yield make
    for hub in hubs:
        await hub.close()


@pytest.fixture
def listed(new_hub):
    async def make(*specs, **options):
        hub = new_hub(*specs, **options)
        await hub.discover(90)
        return hub

    return make
