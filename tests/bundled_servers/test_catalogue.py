import json
import subprocess
import sys

import pytest

from podium_servers import catalogue


@pytest.mark.parametrize("name", catalogue.NAMES)
async def test_the_stored_list_matches_the_server(name):
    live = await catalogue.live_tools(name)
    assert catalogue.tools(name) == live, "Regenerate it: python -m podium_servers.catalogue"


def test_files_and_shell_fit_a_small_model():
    text = json.dumps(catalogue.tools("files") + catalogue.tools("shell"))
    assert len(text) < 2200
    assert '"title"' not in text


def test_what_podium_calls_directly_loads_nothing_heavy(tmp_path):
    script = """
import sys, pathlib
from podium_servers import catalogue, children, http_guard, sandbox
from podium_servers.files import changes, confine
catalogue.tools("web"), children.reap(pathlib.Path(sys.argv[1]))
print(*{"mcp", "psutil", "pydantic", "httpx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() == []
