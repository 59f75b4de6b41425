"""The keys that `podium login` keeps: in the system keyring, or else in a file that only the user can read.

`keys.json` lists them either way, so the keyring is never imported or asked unless it holds one.
"""

import json
import os
import secrets
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from podium.core.errors import UsageError
from podium.core.text import one_line
from podium.storage.atomic_write import locked, write_text
from podium.storage.paths import Paths, private_folder
from podium.workspace.file_reader import Reader, read_text
from podium.workspace.problems import Unreadable

VERSION = 1
KEYRING_SECONDS = 10.0
"""Long enough to unlock a keyring that asks. One that is broken may never answer."""
_SERVICE = "podium"


class SavedKey(BaseModel, defer_build=True):
    owner: str
    """The provider's name, or the address of the user's own endpoint."""
    key: str = Field(default="", repr=False)
    account: str = ""
    """The keyring entry that holds the key, if `key` is empty."""


class _KeyFile(BaseModel, defer_build=True):
    version: int
    keys: dict[str, SavedKey]


def key_file(paths: Paths) -> Path:
    return paths.config / "keys.json"


def read_entries(paths: Paths) -> dict[str, SavedKey]:
    """The saved keys, by the variable that each stands in for. It does not open the keyring."""
    path = key_file(paths)
    if not os.path.exists(path):
        return {}
    try:
        stored = _KeyFile.model_validate_json(read_text(path))
    except (Unreadable, ValidationError):
        # The cause is left out, as it would quote a key.
        raise UsageError(f"{path} cannot be read. Delete it, and run `podium login` again.") from None
    if stored.version > VERSION:
        raise UsageError(f"{path} was written by a newer Podium. Upgrade Podium, or delete that file.")
    return stored.keys


def load_keys(reader: Reader, paths: Paths, env: Mapping[str, str]) -> dict[str, str]:
    """The keys by variable. The keyring is not asked for one that `env` replaces. Faults are reported."""
    if not reader.exists(path := key_file(paths)):
        return {}
    try:
        entries = read_entries(paths)
    except UsageError as error:
        reader.report(path, str(error).replace(str(path), "This file"))
        return {}
    keys = {variable: entry.key for variable, entry in entries.items() if entry.key}
    for variable, entry in entries.items():
        if not entry.key and not env.get(variable, "").strip():
            key, fault = _from_keyring(entry.account)
            if key:
                keys[variable] = key
                continue
            reader.report(
                path,
                f"The system keyring did not give the key for {entry.owner} ({fault}). "
                "Unlock it and start Podium again, or run `podium login`.",
            )
    return keys


def save_key(paths: Paths, variable: str, owner: str, key: str) -> str:
    """Keep a key, and return the words for where it went."""
    # A new account each time: the old key stays usable until the file names the new one.
    account = f"{variable}-{secrets.token_hex(4)}"

    def store(keyring: Any) -> Any:
        keyring.set_password(_SERVICE, account, key)
        return keyring.get_password(_SERVICE, account)

    kept = _ask_keyring(store)[0] == key
    _replace(
        paths, variable, SavedKey(owner=owner, account=account) if kept else SavedKey(owner=owner, key=key)
    )
    return "the system keyring" if kept else f"{key_file(paths)}, which only you can read"


def remove_key(paths: Paths, variable: str) -> str:
    """Forget a key. Returns a warning if the keyring kept its copy, or else an empty string."""
    return _replace(paths, variable, None)


def _replace(paths: Paths, variable: str, new: SavedKey | None) -> str:
    path = key_file(paths)
    private_folder(paths.config)
    with locked(paths, path):
        entries = read_entries(paths)
        old = entries.pop(variable, None)
        entries |= {variable: new} if new else {}
        with suppress(OSError):
            path.chmod(0o600)
        stored = _KeyFile(version=VERSION, keys=entries).model_dump(exclude_defaults=True)
        write_text(path, json.dumps(stored, indent=2) + "\n", private=True)
    if old and old.account:
        _, fault = _ask_keyring(lambda keyring: keyring.delete_password(_SERVICE, old.account))
        if fault:
            return f"The system keyring did not delete '{old.account}' ({fault}). Delete it there."
    return ""


@cache
def _from_keyring(account: str) -> tuple[str | None, str]:
    key, fault = _ask_keyring(lambda keyring: keyring.get_password(_SERVICE, account))
    return key, fault or "it has no such entry"


def _ask_keyring(work: Callable[[Any], Any]) -> tuple[Any, str]:
    """Call `work(keyring)` within the deadline. Returns its result and no fault, or None and the fault."""
    outcome: Future[tuple[Any, str]] = Future()

    def run() -> None:
        try:
            import keyring

            outcome.set_result((work(keyring), ""))
        except Exception as error:  # Each backend raises its own.
            outcome.set_result((None, one_line(str(error), 60) or type(error).__name__))

    # A daemon, so that quitting never waits for it.
    threading.Thread(target=run, name="keyring", daemon=True).start()
    try:
        return outcome.result(KEYRING_SECONDS)
    except TimeoutError:
        return None, "it did not answer"
