"""Exports a run as one JSON document, and imports such a document for viewing."""

import base64
import binascii
import hashlib
import json
import math
import re
import secrets
import time
from dataclasses import replace
from typing import Any

from podium.core import codec
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.state import State
from podium.core.text import REDACTED, clean_data
from podium.journal.base import Batch, Damaged, Journal, Row, if_stored
from podium.journal.run_log import describe
from podium.journal.seeking import fold_rows
from podium.journal.state_snapshots import Snapshotter
from podium.reports import summary

FORMAT, VERSION = "podium-run", 1
MAX_BYTES = 256 << 20
_MAX_DEPTH = 64
_MAX_TASKS = 1_000_000
_LATEST_TIME = 2**35
_ID = re.compile(r"[0-9a-z][0-9a-z_-]{7,63}")
_KEY = re.compile(r"[0-9a-f]{64}")


class BadExport(UsageError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"This file cannot be imported: {reason}. Nothing was stored. "
            "Make it again with: podium export RUN --format json"
        )


async def export(journal: Journal, run: str) -> str:
    """One event a line, so that the file can be searched and compared."""
    events = ",\n".join(json.dumps(json.loads(line)) for _, line in await journal.read(run))
    blobs = ",\n".join(
        f'"{key}": {json.dumps(_wrapped(data))}' for key, data in sorted((await journal.blobs(run)).items())
    )
    head = f'"format": "{FORMAT}", "version": {VERSION}, "run": {json.dumps(run)}'
    return f'{{{head},\n"events": [\n{events}\n],\n"blobs": {{\n{blobs}\n}}}}\n'


def _wrapped(data: bytes) -> dict[str, str]:
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


async def import_run(journal: Journal, workspace: str, data: bytes) -> str:
    """Import a run. It keeps its id unless that is already in use."""
    document = _parse(data)
    run = document["run"] if await _is_free(journal, document["run"]) else secrets.token_hex(5)
    blobs = {key: _blob(key, value) for key, value in document["blobs"].items()}
    state, rows, snapshots = fold_events(document["events"], document["run"], run)
    info = replace(describe(state), workspace=workspace, started=time.time(), caller=None, imported=True)
    await journal.create(Batch(rows, info, blobs, True, snapshots))
    return run


async def _is_free(journal: Journal, run: str) -> bool:
    return await if_stored(journal.info(run)) is None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _parse(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise BadExport(f"it is larger than {MAX_BYTES >> 20} MiB")
    try:
        document = clean_data(json.loads(data, parse_float=_finite, parse_constant=_finite))
    except (ValueError, RecursionError) as error:
        raise BadExport("it is not JSON, or it is cut short") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BadExport("it is not a Podium export")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise UsageError(
            f"This export is from a newer Podium (format {version}; this reads {VERSION}). Upgrade Podium."
        )
    shapes = {"version": int, "run": str, "events": list, "blobs": dict}
    if wrong := [name for name, kind in shapes.items() if not isinstance(document.get(name), kind)]:
        raise BadExport(f"its '{wrong[0]}' is missing or of the wrong type")
    if not _ID.fullmatch(document["run"]):
        raise BadExport("its run id is not one that Podium makes")
    if not document["events"]:
        raise BadExport("it has no events")
    return document


def _blob(key: str, value: Any) -> bytes:
    try:
        data: bytes = (
            value["text"].encode() if "text" in value else base64.b64decode(value["base64"], validate=True)
        )
    except (TypeError, KeyError, AttributeError, ValueError, binascii.Error) as error:
        raise BadExport("a blob is neither text nor base64") from error
    # A key is the hash of the content before any secret was taken out of it.
    if not _KEY.fullmatch(key) or (hashlib.sha256(data).hexdigest() != key and REDACTED.encode() not in data):
        raise BadExport("a blob does not match its key")
    return data


def fold_events(events: list[Any], source: str, run: str) -> tuple[State, list[Row], dict[int, bytes]]:
    state, snapshotter = State(id=run), Snapshotter()
    rows: list[Row] = []
    snapshots: dict[int, bytes] = {}
    for seq, data in enumerate(events, 1):
        try:
            event = codec.from_data(data)
        except codec.Unreadable as error:
            if "newer" in str(error):
                raise
            raise BadExport(f"event {seq} is damaged") from error
        if event.seq != seq or event.run != source or not 0 <= event.time < _LATEST_TIME:
            raise BadExport(f"event {seq} has the wrong number, run or time")
        try:
            rows.append((seq, codec.encode(event.model_copy(update={"run": run}))))
            if not _fits(state, event):
                raise ValueError(seq)
            snapshots |= fold_rows(rows[-1:], state, snapshotter)
        except (Damaged, ValueError, ArithmeticError, RecursionError) as error:
            raise BadExport(f"event {seq} does not follow from those before it") from error
    try:
        summary.as_data(state)
        summary.as_text(state)
    except (LookupError, ValueError, AssertionError, AttributeError, RecursionError) as error:
        raise BadExport("its events do not add up to a run") from error
    return state, rows, snapshots


def _fits(state: State, event: ev.Event) -> bool:
    """Check what the fold assumes, so that a crafted export cannot make it loop or overflow."""
    if isinstance(event, ev.RunStarted) != (event.seq == 1) or len(state.tasks) > _MAX_TASKS:
        return False
    name = getattr(event, "task", None) or ""
    if name.count("/") > _MAX_DEPTH:
        return False
    if isinstance(event, ev.TurnStarted):
        return name == f"t{len(state.turns) + 1}"
    if isinstance(event, ev.TaskOpened):
        return name not in state.tasks and name.startswith(f"{event.parent}/")
    if isinstance(event, ev.ModelReplied):
        used = event.usage
        return all(0 <= count < 2**32 for count in (used.tokens_in, used.tokens_out, used.tokens_cached))
    return not name or name in state.tasks
