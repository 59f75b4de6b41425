"""Outside programs for the slow tests, pinned and installed once under .cache/."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

CACHE = Path(__file__).parents[3] / ".cache" / "mcp-client"
NPM_PACKAGES = (
    "@modelcontextprotocol/conformance@0.1.16",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
)


def _once(name, pins, install):
    folder = CACHE / f"{name}-{hashlib.sha256(repr(pins).encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / "installed").touch()
    return folder


def _run(*command, env=None):
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


def node_path():
    """A PATH with Node.js 22 or later, which the conformance suite needs."""
    if shutil.which("node") and int(subprocess.check_output(["node", "-v"])[1:].split(b".")[0]) >= 22:
        return os.environ["PATH"]
    assert shutil.which("micromamba"), "These tests need Node.js 22 or later, or micromamba to install it."
    pin = "nodejs=24.16.0"
    folder = _once(
        "node", pin, lambda to: _run("micromamba", "create", "-y", "-p", to, "-c", "conda-forge", pin)
    )
    return f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"


def npm_path(*packages):
    """A PATH with Node.js and the commands of these packages, or else of NPM_PACKAGES."""
    path, packages = node_path(), packages or NPM_PACKAGES

    def install(to):
        flags = ("--ignore-scripts", "--no-audit", "--no-fund")
        _run("npm", "install", "--prefix", to, *flags, *packages, env=os.environ | {"PATH": path})

    return f"{_once('npm', packages, install) / 'node_modules' / '.bin'}{os.pathsep}{path}"


def python_with(name, *pins):
    def install(to):
        _run(sys.executable, "-m", "venv", to)
        _run(to / "bin" / "python", "-m", "pip", "install", "--quiet", *pins)

    return str(_once(name, pins, install) / "bin" / "python")
