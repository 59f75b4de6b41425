"""Other people's agents and A2A implementations, each pinned in an environment of its own under .cache/."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

CACHE = Path(__file__).parents[2] / ".cache" / "peers"
PINS = {
    "a2a03": ("a2a-sdk[http-server]==0.3.26", "uvicorn==0.35.0"),
    "fast-agent": ("fast-agent-mcp==0.10.48",),
    "deepagents": ("deepagents-code==0.2.2",),
}
CODEX = "@openai/codex@0.177.3"
PYTHONS = {"fast-agent": (3, 13, 5), "deepagents": (3, 14, 0)}


def peer_python(name: str) -> Path:
    """The interpreter of one of PINS, installed on first need. Its commands are beside it."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(PINS[name]).encode()).hexdigest()[:8]}"
    python = folder / "bin" / "python"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _run(_python(*PYTHONS[name]) if name in PYTHONS else sys.executable, "-m", "venv", folder)
            if uv := shutil.which(
                "uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            ):
                _run(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *PINS[name])
            else:
                _run(python, "-m", "pip", "install", "--quiet", *PINS[name])
            (folder / "installed").touch()
    return python


def codex() -> Path:
    """Codex's own program, without the Node script that launches it. It is installed on first need."""
    folder = CACHE / CODEX.rpartition("/")[2]
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            assert shutil.which("npm"), "This needs npm."
            _run("npm", "install", "--ignore-scripts", "--prefix", folder, CODEX)
            (folder / "installed").touch()
    return next(folder.glob("node_modules/@openai/codex-*/vendor/*/bin/codex"))


def _python(major: int, minor: int, least: int) -> Path:
    version = f"{major}.{minor}"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    conda = CACHE / f"python{version}" / "bin" / "python"
    # A pyenv shim may exist and still refuse to run.
    probe = f"import sys; sys.exit(not {(major, minor, least)} <= sys.version_info < {(major, minor + 1)})"
    for found in filter(
        None, (*pyenv.glob(f"versions/{version}*/bin/python"), shutil.which(f"python{version}"), conda)
    ):
        if (
            os.path.exists(found)
            and subprocess.run([found, "-c", probe], capture_output=True).returncode == 0
        ):
            return Path(found)
    assert shutil.which("micromamba"), f"This needs Python {version}, or micromamba to install it."
    _run("micromamba", "create", "-y", "-p", conda.parents[1], "-c", "conda-forge", f"python={version}")
    return conda


def _run(*command) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
