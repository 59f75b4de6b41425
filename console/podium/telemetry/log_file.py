"""Podium's log: JSON Lines in an owner-only file, with keys removed. Nothing is logged to the terminal."""

import json
import logging
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from podium.workspace.workspace import Workspace

_ROTATE_BYTES = 10 << 20


class _JsonFile(logging.Handler):
    def __init__(self, path: Path, secrets: Collection[str]) -> None:
        super().__init__()
        self.path, self.secrets = path, secrets

    def emit(self, record: logging.LogRecord) -> None:
        """A record's `fields`, given through `extra`, become keys of its line."""
        # A full disk, or a library's malformed record, must not take a run down.
        with suppress(OSError, TypeError, ValueError):
            entry = {
                "time": record.created,
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": self.format(record),
            }
            line = json.dumps(entry | getattr(record, "fields", {}), default=str)
            for secret in sorted(self.secrets, key=len, reverse=True):
                line = line.replace(json.dumps(secret)[1:-1], "[redacted]")
            descriptor = os.open(self.path, os.O_CREAT | os.O_APPEND | os.O_WRONLY, 0o600)
            try:
                os.write(descriptor, f"{line}\n".encode())
                if os.fstat(descriptor).st_size > _ROTATE_BYTES:
                    self.path.replace(self.path.with_suffix(".1.jsonl"))
            finally:
                os.close(descriptor)


def start_logging(workspace: Workspace) -> None:
    root = logging.getLogger()
    root.handlers = [handler for handler in root.handlers if not isinstance(handler, _JsonFile)]
    root.addHandler(_JsonFile(workspace.paths.folder("logs") / "podium.jsonl", workspace.secrets))
    logging.getLogger("podium").setLevel(logging.INFO)
    logging.captureWarnings(True)


def hide(secrets: Collection[str]) -> None:
    """Keep these out of the log, with any that the collection gains later."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler, _JsonFile):
            handler.secrets = secrets
