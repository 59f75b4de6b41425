"""Ctrl+C before a command has begun its work, and after."""

import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
module, sys.argv[1:] = sys.argv[1], sys.argv[2:]
sys.addaudithook(lambda event, given: event == "import" and given[0] == module and signal.raise_signal(2))
from podium.cli import main
main()
"""


@pytest.mark.parametrize(
    ("module", "command"),
    [("podium.core.errors", "runs"), ("typer", "agents"), ("asyncio", "tools"), ("tomlkit", "trust")],
)
def test_ctrl_c_during_an_import_exits_1_without_a_traceback(place, module, command):
    arguments = [sys.executable, "-c", PROGRAM, module, command]
    done = subprocess.run(arguments, cwd=place.root, env=place.env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.strip()) == (1, "", "")
