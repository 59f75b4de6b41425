"""A development cluster on one machine: Postgres, Temporal's dev server and Chroma, on loopback."""

import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.storage.atomic_write import write_text
from podium.storage.paths import private_folder
from podium_servers.shared.process_ledger import Ledger, reap

VERSION = 1
SERVERS = ("postgres", "temporal", "chroma")
INSTALL = "micromamba create -p DIR -c conda-forge temporalio-cli postgresql"

_START_SECONDS = 120
_HOST = "127.0.0.1"
_PASSED = ("PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH")


class DevCluster:
    """Its data, ports and password are kept in `folder`, so the same variables work after a restart."""

    def __init__(
        self, folder: Path, programs: Path | None = None, env: Mapping[str, str] = os.environ
    ) -> None:
        self._env = {name: value for name, value in env.items() if name in _PASSED}
        debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        path = [str(programs.resolve())] if programs else [env.get("PATH", ""), *debian]
        self.programs = {name: _find(name, path) for name in ("temporal", "initdb")}
        self.programs["postgres"] = str(Path(self.programs["initdb"]).resolve().with_name("postgres"))
        self.programs["chroma"] = _find("chroma", [str(Path(sys.executable).parent), env.get("PATH", "")])
        self.folder = private_folder(folder)
        # Postgres refuses to run as root.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._ledger = Ledger(folder / "children")
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.settings = self._settings()

    def _settings(self) -> dict[str, Any]:
        path = self.folder / "cluster.json"
        if not path.exists():
            # Another user cannot reach into an owner-only home.
            outside = self._owner and tempfile.mkdtemp(prefix="podium-postgres-", dir="/var/tmp")
            made = {
                "version": VERSION,
                "password": secrets.token_hex(16),
                "ports": dict(zip(SERVERS, _free_ports(len(SERVERS)), strict=True)),
                "postgres": outside or str(private_folder(self.folder / "postgres")),
            }
            write_text(path, json.dumps(made, indent=1), private=True)
        return read_settings(path)

    @property
    def variables(self) -> dict[str, str]:
        ports, password = self.settings["ports"], self.settings["password"]
        return {
            "PODIUM_TEMPORAL": f"{_HOST}:{ports['temporal']}",
            "PODIUM_DATABASE_URL": f"postgresql://podium:{password}@{_HOST}:{ports['postgres']}/postgres",
            "PODIUM_CHROMA_URL": f"http://{_HOST}:{ports['chroma']}",
        }

    def start(self, names: Sequence[str] = SERVERS) -> None:
        """Returns once they all answer."""
        reap(self._ledger.folder)
        for name in names:
            if self._listens(name):
                raise UsageError(
                    f"Port {self.settings['ports'][name]} is taken. If this trial cluster is not running "
                    f"already, give {name} another port in {self.folder / 'cluster.json'}."
                )
        for name in names:
            self.processes[name] = self._spawn(name, self._command(name))
            self._ledger.add(self.processes[name].pid, name)
        deadline = time.monotonic() + _START_SECONDS
        for name in names:
            while not self._ready(name):
                if self.processes[name].poll() is not None or time.monotonic() > deadline:
                    raise self._failed(name)
                time.sleep(0.1)

    def _command(self, name: str) -> list[str]:
        port, program = str(self.settings["ports"][name]), self.programs[name]
        if name == "chroma":
            return [program, "run", "--path", str(self.folder / "chroma"), "--host", _HOST, "--port", port]
        if name == "temporal":
            store = ["--db-filename", str(self.folder / "temporal.db"), "--sqlite-pragma", "journal_mode=wal"]
            # Few workers find their work sooner on a queue that is not split.
            queues = [
                f"--dynamic-config-value=matching.numTaskqueue{way}Partitions=1" for way in ("Read", "Write")
            ]
            return [
                program,
                "server",
                "start-dev",
                "--headless",
                "--ip",
                _HOST,
                "--port",
                port,
                *store,
                *queues,
            ]
        data = str(self._database())
        return [program, "-D", data, "-p", port, "-h", _HOST, "-k", "", "-c", "max_connections=200"]

    def _database(self) -> Path:
        base = Path(self.settings["postgres"])
        if not (base / "data" / "PG_VERSION").exists():
            password = base / "password"
            write_text(password, self.settings["password"], private=True)
            for path in (password, base) if self._owner else ():
                os.chown(path, self._owner.pw_uid if self._owner else -1, -1, follow_symlinks=False)
            options = ["-U", "podium", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
            command = [self.programs["initdb"], "-D", str(base / "data"), f"--pwfile={password}", *options]
            made = self._spawn("postgres", command)
            with suppress(subprocess.TimeoutExpired):
                made.wait(_START_SECONDS)
            made.kill()
            password.unlink()
            if made.wait():
                raise self._failed("postgres")
        return base / "data"

    def _spawn(self, name: str, command: Sequence[str]) -> "subprocess.Popen[bytes]":
        owner = self._owner if name == "postgres" else None
        identity: dict[str, Any] = (
            {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []} if owner else {}
        )
        log = os.open(self.folder / f"{name}.log", os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600)
        try:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/" if owner else self.folder,
                env=self._env | {"HOME": str(self.folder)},
                umask=0o077,
                # Ctrl+C must reach the worker alone, which needs the servers while it drains.
                start_new_session=True,
                **identity,
            )
        except OSError as error:
            fix = (
                "Install it where the user nobody may run it, or do not run as root"
                if owner
                else "Install it again"
            )
            raise UsageError(f"Cannot run {command[0]}: {error.strerror}. {fix}.") from error
        finally:
            os.close(log)

    def _listens(self, name: str) -> bool:
        with suppress(OSError), socket.create_connection((_HOST, self.settings["ports"][name]), 2):
            return True
        return False

    def _ready(self, name: str) -> bool:
        # These two open their ports some time before they serve.
        sign = {"postgres": "ready to accept connections", "temporal": "Server:"}.get(name, "")
        return sign in self._said(name) and self._listens(name)

    def _said(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def _failed(self, name: str) -> UsageError:
        last = (self._said(name).strip().splitlines() or ["it said nothing"])[-1]
        return UsageError(f"{name} did not start: {last[:300]} See {self.folder / f'{name}.log'}.")

    def stop(self, names: Sequence[str] = SERVERS) -> None:
        leaving = [self.processes.pop(name) for name in names if name in self.processes]
        for process in leaving:
            process.send_signal(signal.SIGINT)
        for process in leaving:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            self._ledger.remove(process.pid)


def read_settings(path: Path) -> dict[str, Any]:
    try:
        found = dict(json.loads(path.read_bytes()))
        if found["version"] > VERSION:
            raise UsageError(f"{path} was written by a newer Podium. Upgrade Podium.")
        ports = {name: int(found["ports"][name]) for name in SERVERS}
        return {"password": str(found["password"]), "postgres": str(found["postgres"]), "ports": ports}
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged. Fix it, or remove its folder to start afresh.") from error


def _find(name: str, path: Sequence[str]) -> str:
    if found := shutil.which(name, path=os.pathsep.join(path)):
        return found
    raise UsageError(
        f"The trial cluster needs the program `{name}`. Install it with `{INSTALL}`, "
        "then run: podium cluster --programs DIR/bin"
    )


def _free_ports(count: int) -> list[int]:
    """Free ports below the ephemeral range, so that they are likely still free after a restart."""
    ports: list[int] = []
    with ExitStack() as held:
        while len(ports) < count:
            port = 20_000 + secrets.randbelow(12_000)
            with suppress(OSError):
                held.enter_context(socket.create_server((_HOST, port)))
                ports.append(port)
    return ports
