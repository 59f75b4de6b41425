"""A record of child processes on disk, so that those of a killed owner can be ended later."""

import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

VERSION = 1
_PROC = os.path.exists("/proc/self/stat")
_SIBLING_SECONDS = 5


class _Process(NamedTuple):
    started: float
    group: int
    running: bool


def _inspect(pid: int) -> _Process | None:
    if _PROC:
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            # Seconds since boot, which no change of the clock can move.
            started = int(fields[19]) / os.sysconf("SC_CLK_TCK")
            return _Process(started, int(fields[2]), fields[0] not in (b"Z", b"X"))
        except (OSError, IndexError):
            return None
    import psutil

    try:
        process = psutil.Process(pid)
        return _Process(process.create_time(), os.getpgid(pid), process.status() != psutil.STATUS_ZOMBIE)
    except (psutil.Error, OSError):
        return None


def _members(group: int) -> Iterator[_Process]:
    try:
        os.killpg(group, 0)
    except OSError:
        return
    if _PROC:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    else:
        import psutil

        pids = psutil.pids()
    for pid in pids:
        with contextlib.suppress(OSError):
            if os.getpgid(pid) == group and (process := _inspect(pid)) and process.running:
                yield process


def kill_group(group: int, patience: float = 5) -> bool:
    """Kills a process group and waits for it. False if some of it still runs after `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
        if not any(_members(group)):
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)


def _system() -> dict[str, str]:
    """Identify this boot and pid namespace, outside which a pid means nothing."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return {"boot": boot, "namespace": os.readlink("/proc/self/ns/pid")}
    except OSError:
        return {"boot": "", "namespace": ""}


class Ledger:
    """Records each child process in a file of its own. A child should lead its process group."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, pid: int, label: str) -> None:
        owner, child = _inspect(os.getpid()), _inspect(pid)
        if not owner or not child:
            return
        entry = {
            "version": VERSION,
            **_system(),
            "owner": os.getpid(),
            "owner_started": owner.started,
            "pid": pid,
            "started": child.started,
            "label": " ".join(label.split())[:200],
        }
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._file(pid).with_suffix(".tmp")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(entry, file)
        draft.replace(self._file(pid))

    def remove(self, pid: int) -> None:
        with contextlib.suppress(OSError):
            self._file(pid).unlink()

    def _file(self, pid: int) -> Path:
        return self.folder / f"{os.getpid()}-{pid}.json"


def reap(folder: Path) -> list[str]:
    """Kills what dead owners left running. Returns a line for each group."""
    report = []
    for file in sorted(folder.glob("*.json")):
        try:
            entry, here = json.loads(file.read_bytes()), _system()
            if entry["version"] > VERSION:
                report.append(f"Left {file} alone: a newer Podium wrote it. Upgrade to clear it.")
                continue
            if entry["boot"] == here["boot"]:
                owner = _inspect(entry["owner"])
                alive = owner and owner.running and owner.started == entry["owner_started"]
                if alive or entry["namespace"] != here["namespace"]:
                    continue
                if line := _end(entry):
                    report.append(line)
        except OSError:
            continue
        except (ValueError, KeyError, TypeError):
            report.append(f"Removed {file}, a damaged record of a child process.")
        with contextlib.suppress(OSError):
            file.unlink()
    return report


def _end(entry: dict[str, Any]) -> str | None:
    pid, started = entry["pid"], entry["started"]
    if pid <= 1:
        raise ValueError(pid)
    leader = _inspect(pid)
    if leader and leader.started != started:
        return None
    if leader and leader.group != pid:
        if not leader.running:
            return None
        os.kill(pid, signal.SIGKILL)
        ended = True
    # With the leader gone, only a member born about when it was proves that the id was not used again.
    elif any(leader or 0 <= member.started - started <= _SIBLING_SECONDS for member in _members(pid)):
        ended = kill_group(pid)
    else:
        return None
    verb = "Stopped" if ended else "Could not stop"
    return f"{verb} process {pid} ({entry['label']}), left running by a Podium that died."
