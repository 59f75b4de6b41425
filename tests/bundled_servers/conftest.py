import os

import pytest

from podium_servers.config import ServerConfig


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()


@pytest.fixture
def config(root):
    (root / "data").mkdir()
    (root / "data/journal").write_text("private notes\n")
    return ServerConfig(
        root,
        protected=(root / "podium.toml", root / ".mcp.json", root / ".claude/agents"),
        hidden=(root / "data",),
        env={"PATH": os.environ["PATH"]},
        ledger=root.parent / "children",
    )
