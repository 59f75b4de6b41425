"""Confines a command with Anthropic's sandbox runtime, `srt`, where bubblewrap cannot be used."""

import functools
import json
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.shell import scratch
from podium_servers.shell.layout import Layout, Permit

_MARK = "podium-sandbox-works"


def _program() -> str:
    return shutil.which("srt") or ""


def installed() -> bool:
    return bool(_program())


@functools.cache
def obstacle() -> str | None:
    """Why srt cannot be used, with the fix. None if it runs. A subtitle tool has the same name."""
    if not installed():
        return "srt is not installed"
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "settings.json")).write_text(_settings((), (), (), ()))
        argv = [_program(), "--settings", str(file), "-c", f"echo {_MARK}$SANDBOX_RUNTIME"]
        try:
            done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"srt does not start ({type(error).__name__}); reinstall it"
    if done.stdout.strip() == f"{_MARK}1".encode():
        return None
    said = " ".join(done.stderr.decode(errors="replace").split())[:160]
    return f"srt cannot run here ({said}); reinstall it with npm install -g @anthropic-ai/sandbox-runtime"


def _settings(hide: Iterable[Path], show: Iterable[Path], write: Iterable[Path], lock: Iterable[Path]) -> str:
    paths = {"denyRead": hide, "allowRead": show, "allowWrite": write, "denyWrite": lock}
    network: dict[str, list[str]] = {"allowedDomains": [], "deniedDomains": []}
    return json.dumps({"network": network, "filesystem": {k: sorted(map(str, v)) for k, v in paths.items()}})


@contextmanager
def wrap(
    config: ServerConfig, argv: list[str], permit: Permit, layout: Layout, folder: Path
) -> Iterator[list[str]]:
    """`argv` as it runs in the sandbox, which it may do inside the block. `folder` is its scratch folder."""
    tmp = folder.resolve() / "tmp"
    hidden, writable = layout.hidden_folders | layout.hidden_files | layout.env_files, {*layout.writable, tmp}
    shown = {path for path in writable | layout.read_only if not hidden.isdisjoint(path.parents)}
    # In srt a denial beats everything under it, so one that holds a writable folder is left out.
    locked = {
        path
        for path in layout.read_only | hidden
        if not writable.isdisjoint(path.parents) and not any(path in each.parents for each in writable)
    }
    variables = {"CLAUDE_CODE_TMPDIR": str(tmp), **scratch.moved_caches(config, tmp)}
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=folder) as file:
        file.write(_settings(hidden, shown, writable, locked))
        file.flush()
        exported = [f"{name}={value}" for name, value in variables.items()]
        yield ["env", *exported, _program(), "--settings", file.name, "-c", shlex.join(argv)]
