"""Other people's A2A implementations, each pinned in an environment of its own under .cache/."""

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
}


def peer_python(name: str) -> Path:
    """The interpreter of "a2a03" or "fast-agent", installed on first need. Its commands are beside it."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(PINS[name]).encode()).hexdigest()[:8]}"
    python = folder / "bin" / "python"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _run(_python_3_13() if name == "fast-agent" else sys.executable, "-m", "venv", folder)
            if uv := shutil.which(
                "uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            ):
                _run(uv, "pip", "install", "--quiet", "--python", python, *PINS[name])
            else:
                _run(python, "-m", "pip", "install", "--quiet", *PINS[name])
            (folder / "installed").touch()
    return python


def _python_3_13() -> Path:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    conda = CACHE / "python3.13" / "bin" / "python"
    # A pyenv shim may exist and still refuse to run.
    probe = "import sys; sys.exit(sys.version_info[:2] != (3, 13))"
    for found in filter(None, (*pyenv.glob("versions/3.13*/bin/python"), shutil.which("python3.13"), conda)):
        if (
            os.path.exists(found)
            and subprocess.run([found, "-c", probe], capture_output=True).returncode == 0
        ):
            return Path(found)
    assert shutil.which("micromamba"), "This test needs Python 3.13, or micromamba to install it."
    _run("micromamba", "create", "-y", "-p", conda.parents[1], "-c", "conda-forge", "python=3.13")
    return conda


def _run(*command) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
