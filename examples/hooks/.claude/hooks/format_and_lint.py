"""Formats a Python file after each edit, and tells the agent what the linter finds in it."""

import json
import subprocess
import sys

path = json.load(sys.stdin)["tool_input"]["file_path"]
if path.endswith(".py"):
    subprocess.run(["ruff", "format", "--quiet", "--no-cache", path], capture_output=True)
    lint = ["ruff", "check", "--quiet", "--no-cache", "--output-format=concise", path]
    if (found := subprocess.run(lint, capture_output=True, text=True)).returncode:
        print(found.stdout + found.stderr, file=sys.stderr)
        sys.exit(2)
