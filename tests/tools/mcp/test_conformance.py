"""Every client scenario of @modelcontextprotocol/conformance."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.tools.mcp import installs
from tests.tools.mcp.support import HERE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

AUTH = """
metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd scope-from-www-authenticate
scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit
token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none pre-registration
2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback resource-mismatch
offline-access-scope offline-access-not-supported client-credentials-jwt client-credentials-basic
cross-app-access-complete-flow
"""
SCENARIOS = ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"]
SCENARIOS += [f"auth/{name}" for name in AUTH.split()]


@pytest.fixture(scope="module")
def conformance():
    env = os.environ | {"PATH": installs.npm_path(), "NO_COLOR": "1"}
    return lambda *args: subprocess.run(["conformance", *args], env=env, capture_output=True, text=True)


def test_no_scenario_is_left_out(conformance):
    assert re.findall(r"^  - (\S+)", conformance("list", "--client").stdout, re.M) == SCENARIOS


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(conformance, tmp_path, scenario):
    client = shlex.join([sys.executable, str(HERE / "conformance_client.py")])
    done = conformance(
        "client", "--command", client, "--scenario", scenario, "--timeout", "150000", "-o", str(tmp_path)
    )
    (report,) = tmp_path.rglob("checks.json")
    checks = json.loads(report.read_text())
    said = next(tmp_path.rglob("stderr.txt")).read_text()
    assert [check for check in checks if check["status"] in ("FAILURE", "WARNING")] == [], said
    assert any(check["status"] == "SUCCESS" for check in checks)
    assert done.returncode == 0, said
