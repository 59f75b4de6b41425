import os

import pytest

from podium.memory.service import Memory
from podium.search import embedder_download
from podium.search.embedder import DEFAULT, Embedder
from podium.storage.paths import Paths


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The real embedder. It and its multilingual companion are downloaded if need be."""
    home = tmp_path_factory.mktemp("embedder")
    embedder = Embedder(DEFAULT, Paths(home, home, home, home), os.environ, print)
    loaded = embedder.load(170)
    assert loaded, embedder.problem
    if embedder.companion.awaits_download:
        embedder_download.download(embedder.companion.name, os.environ)
    return loaded


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def reports():
    return []


@pytest.fixture
async def open_memory(tmp_path, home, reports, model):
    opened = []

    def open_memory(workspace="one", embedder=None, **env):
        root = tmp_path / workspace
        root.mkdir(exist_ok=True)
        opened.append(Memory(Paths(root, home, home, home), env, embedder=embedder, report=reports.append))
        return opened[-1]

    yield open_memory
    for memory in opened:
        await memory.close()


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def plain(open_memory):
    """Keyword search alone."""
    return open_memory(embedder="none")
