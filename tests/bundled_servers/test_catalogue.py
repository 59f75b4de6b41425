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
    # It is not offered the tools for background jobs.
    run = [tool for tool in catalogue.tools("shell") if tool["name"] == "run"]
    text = json.dumps(catalogue.tools("files") + run)
    assert len(text) < 2200
    assert '"title"' not in text


def test_what_podium_calls_directly_loads_nothing_heavy(tmp_path):
    script = """
import sys, pathlib
from podium_servers import catalogue, preview
from podium_servers.shared import gitignore, http_middleware, process_ledger, public_address, text_encoding
catalogue.tools("web"), process_ledger.reap(pathlib.Path(sys.argv[1]))
print(*{"mcp", "psutil", "pydantic", "httpx", "charset_normalizer"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() == []
