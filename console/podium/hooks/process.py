"""Runs one hook, within its time limit: as a command, as a command in the sandbox, or as an HTTP request."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import IO, Any

from podium.workspace.hooks.specs import Hook, expand
from podium.workspace.workspace import Workspace
from podium_servers.config import ServerConfig
from podium_servers.shared.process_ledger import kill_group

MAX_OUTPUT_BYTES = 16 * 2**20
MAX_PREAMBLE_BYTES = 32_000
_POLL_SECONDS = 0.1
# Nothing is written to its stdin. End of file means that Podium has gone, however that happened.
_WATCHER = 'read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2"'


class Failed(Exception):
    """The hook gave no answer. The text says why."""


@dataclass(frozen=True)
class Reply:
    code: int
    stdout: str
    stderr: str = ""
    preamble: str = ""
    """What a SessionStart hook wrote to CLAUDE_ENV_FILE."""


async def run(
    hook: Hook,
    workspace: Workspace,
    payload: Mapping[str, Any],
    files: Mapping[str, str] = {},
    config: ServerConfig | None = None,
) -> Reply:
    """`files` maps fields of the payload to the text of a file that each names while the hook runs."""
    try:
        with _folder(workspace) as folder:
            paths = {name: folder / f"{name.removesuffix('_path')}.jsonl" for name in files}
            for name, path in paths.items():
                await asyncio.to_thread(path.write_text, files[name], "utf-8", "replace")
            body = json.dumps({**payload, **paths}, default=str, separators=(",", ":")) + "\n"
            async with asyncio.timeout(hook.timeout):
                if hook.sandboxed:
                    return await _confined(hook, workspace, body, folder, config)
                if hook.url:
                    return await _post(hook, workspace, body)
                return await _command(hook, workspace, body, folder, payload["cwd"])
    except TimeoutError:
        raise Failed(f"it took more than {hook.timeout:g} s, and was stopped.") from None
    except OSError as error:
        raise Failed(f"it could not be started: {error}.") from error


@contextmanager
def _folder(workspace: Workspace) -> Iterator[Path]:
    folder = mkdtemp(dir=workspace.paths.folder("hooks"))
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _launch(hook: Hook, workspace: Workspace) -> tuple[list[str], dict[str, str]]:
    """The arguments and the environment."""
    env = workspace.env_for(hook.command) | dict(hook.variables)
    if data := hook.variables.get("CLAUDE_PLUGIN_DATA"):
        os.makedirs(data, mode=0o700, exist_ok=True)
    if hook.args is None:
        return [shutil.which("bash") or "/bin/sh", "-c", hook.command], env
    return [expand(word, hook.variables) for word in (hook.command, *hook.args)], env


async def _command(hook: Hook, workspace: Workspace, body: str, folder: Path, cwd: str) -> Reply:
    argv, env = _launch(hook, workspace)
    preamble = folder / "env.sh"
    env.pop("CLAUDE_ENV_FILE", None)
    if hook.point == "SessionStart":
        preamble.touch()
        env["CLAUDE_ENV_FILE"] = str(preamble)
    deadline = time.monotonic() + hook.timeout
    # Files, unlike pipes, hold up neither a hook that does not read nor one whose children stay.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(body.encode())
        stdin.seek(0)
        process = subprocess.Popen(
            argv, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd, env=env, start_new_session=True
        )
        try:
            watcher = _watch(process.pid, folder)
            loop = asyncio.get_running_loop()
            waiting = asyncio.Event()
            arguments = (process, watcher, deadline, lambda: loop.call_soon_threadsafe(waiting.set))
            threading.Thread(target=_attend, args=arguments, name="podium-hook", daemon=True).start()
            while not waiting.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(waiting.wait(), _POLL_SECONDS)
                if max(os.fstat(each.fileno()).st_size for each in (stdout, stderr)) > MAX_OUTPUT_BYTES:
                    raise Failed(f"it printed more than {MAX_OUTPUT_BYTES // 2**20} MB, and was stopped.")
        except BaseException:
            kill_group(process.pid, 1)
            raise
        return Reply(process.returncode, _text(stdout), _text(stderr), _preamble(preamble))


def _preamble(path: Path) -> str:
    if not path.is_file():
        return ""
    if path.stat().st_size > MAX_PREAMBLE_BYTES:
        raise Failed(f"it wrote more than {MAX_PREAMBLE_BYTES:,} bytes to CLAUDE_ENV_FILE.")
    return path.read_text("utf-8-sig", "replace").replace("\0", "").strip()


def _watch(group: int, folder: Path) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, "podium-hook-watcher", str(group), str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    )


def _attend(
    process: "subprocess.Popen[bytes]", watcher: "subprocess.Popen[bytes]", deadline: float, ended: Any
) -> None:
    """Wait for the hook. What it leaves running, such as a sound, may go on until its time limit."""
    process.wait()
    with suppress(RuntimeError):
        ended()
    with suppress(OSError):
        while time.monotonic() < deadline:
            os.killpg(process.pid, 0)
            time.sleep(_POLL_SECONDS)
        kill_group(process.pid)
    watcher.kill()
    watcher.communicate()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(MAX_OUTPUT_BYTES).decode("utf-8-sig", "replace")


async def _confined(
    hook: Hook, workspace: Workspace, body: str, folder: Path, config: ServerConfig | None
) -> Reply:
    """Run it as an agent's command would run, so that it can change nothing but the working folder."""
    from podium_servers.preview import Command, sandbox

    if hook.url or not config or not await asyncio.to_thread(sandbox.confines, config):
        raise Failed("an evaluation runs only hooks that the sandbox can confine.")
    variables = {name: value for name, value in hook.variables.items() if name != "CLAUDE_PLUGIN_DATA"}
    argv, env = _launch(replace(hook, variables=variables), workspace)
    code = [Path(hook.variables.get("CLAUDE_PLUGIN_ROOT", folder)), *hook.scripts]
    outside = (each for each in code if each.exists() and not each.is_relative_to(config.root))
    config = replace(config, env=env, exposed=(*config.exposed, folder, *outside))
    command = Command(config, shlex.join(argv), hook.timeout + 1, whole=True, stdin=body)
    try:
        outcome = await asyncio.wrap_future(command.outcome)
    finally:
        command.stop()
    exited = re.fullmatch(r"Exit code (\d+)\.", outcome.failure or "Exit code 0.")
    if not exited:
        raise Failed(outcome.failure)
    stdout = outcome.stdout or ""
    return Reply(int(exited[1]), stdout, outcome.output.replace(stdout.strip(), "", 1))


async def _post(hook: Hook, workspace: Workspace, body: str) -> Reply:
    import httpx

    def variable(found: re.Match[str]) -> str:
        return workspace.env.get(found[1], "") if found[1] in hook.allowed_variables else ""

    headers = {name: re.sub(r"\$\{?(\w+)\}?", variable, text).strip() for name, text in hook.headers.items()}
    headers["Content-Type"] = "application/json"
    data = bytearray()
    try:
        async with (
            httpx.AsyncClient(timeout=None) as client,
            client.stream("POST", hook.url, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                raise Failed(f"it answered with HTTP {response.status_code}.")
            async for chunk in response.aiter_bytes():
                if len(data := data + chunk) > MAX_OUTPUT_BYTES:
                    raise Failed(f"it sent more than {MAX_OUTPUT_BYTES // 2**20} MB.")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise Failed(f"it could not be reached ({type(error).__name__}).") from None
    return Reply(0, data.decode("utf-8-sig", "replace"))
