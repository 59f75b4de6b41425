"""Refuses a model's write that would destroy text which the model has not seen, or has only elided.

What a model knows of a file is rebuilt from its thread, so it survives a crash.
"""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

from podium.core.messages import Attachment
from podium.core.rules import READ, WRITES
from podium.core.state import Call
from podium.core.text import counted
from podium.journal.segment import Segment
from podium.tools.base import Inspection, Refusal
from podium.tools.environment import ToolEnvironment
from podium_servers.errors import Refused

MAX_DIFF_CHARS = 12_000
WRITE, EDIT = WRITES
_UNSEEN = "\0"
"""Stands for a line that was not read, or for the end of a line that was cut."""
_VERSION = re.compile(r"\A[^\n]* \(now version (\w{12})\)")
_CODE_COMMENT = r"(?:\#+|//+|\{?/\*+|<!--)"
_COMMENT = rf"(?:{_CODE_COMMENT}|--|;+|%+|\(|\[)"
_DOTS = r"(?:\.{3}|…)"
_KEPT = r"(?:rest|remain\w*|existing|unchanged|same|previous|original|other|omitted|more|keep|as before)"
_ELISION = re.compile(
    rf"""\s*(?: {_COMMENT}?\s*{_DOTS}\s.*\b{_KEPT}\b.* | {_COMMENT}.*\b{_KEPT}\b.*{_DOTS}\W*
    | {_CODE_COMMENT}\s*{_DOTS} (?: \W* | .*\b{_KEPT}\b.* )
    | {_COMMENT}\s*(?:the\ |all\ |keep\ )?(?:rest\ of|remaining|existing|other|everything\ else|previous)\b
      .*\b(?:unchanged|same|omitted|as\ before|as\ is|here)\W*
    | {_COMMENT}\s*(?:rest\ of\ (?:the\ )?(?:file|code|class|module)|unchanged
      |.*omitted\ for\ brevity)\W* )""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass
class _View:
    """A file as the model believes it to be."""

    lines: list[str] = field(default_factory=list)
    version: str = ""
    """The start of the digest of a version whose every difference from `lines` it has been shown."""

    def read(self, call: Call) -> None:
        from podium_servers.views import parse_page

        page, total, cut = parse_page(call.result)
        self.lines = (self.lines + [_UNSEEN] * total)[:total]
        column = max(int(call.arguments.get("column") or 1), 1)
        for number, line in page.items():
            if column > 1 and number == min(page):
                begun = self.lines[number - 1].removesuffix(_UNSEEN)
                line = (begun or _UNSEEN) + line
            self.lines[number - 1] = line + _UNSEEN * (cut and number == max(page))

    def edit(self, call: Call) -> None:
        old, new = (call.arguments[name].replace("\r\n", "\n") for name in ("old", "new"))
        self.lines = _lines("".join(f"{line}\n" for line in self.lines).replace(old, new))
        if self.version and call.change and call.change.before.startswith(self.version):
            self.version = call.change.after[:12]


async def check(
    segment: Segment, environment: ToolEnvironment, call: Call, found: Inspection, *, readable: bool
) -> None:
    """Raise `Refusal` if a write or an edit by a model would lose work. `found` has its preview."""
    change = found.change
    if not (change and change.before and segment.task.thread):
        return
    if call.decision and call.decision.action == "edited":
        return
    path, arguments = change.path, call.arguments
    if call.tool == EDIT:
        _refuse_elision(path, _lines(arguments["old"]), _lines(arguments["new"]))
        return
    texts = await asyncio.to_thread(_texts, environment, path, arguments["content"])
    if texts is None:
        return
    now, new = (_lines(segment.log.redact(text)) for text in texts)
    _refuse_elision(path, now, new)
    view = await _view(segment, environment, path)
    if view and not (view.version and change.before.startswith(view.version)):
        await asyncio.to_thread(_refuse_unseen, path, view.lines, now, new, change.before, readable)


def _texts(environment: ToolEnvironment, path: str, content: str) -> tuple[str, str] | None:
    """The file now and after the write, as a model would read them."""
    from podium_servers.preview import load
    from podium_servers.views import shown_text

    try:
        data = load(environment.root / path, path) or b""
        return shown_text(data, path), shown_text(content.encode(), path)
    except Refused:
        return None


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _refuse_elision(path: str, old: list[str], new: list[str]) -> None:
    before, after = (Counter(filter(None, map(str.strip, each))) for each in (old, new))
    marks = [line for line in after - before if len(line) < 200 and _ELISION.fullmatch(line)]
    if marks and (lost := (before - after).total()) > 2 and after.total() < before.total():
        raise Refusal(
            f"Nothing was written. `{marks[0]}` looks like a placeholder, but it would be saved as it is and "
            f"{counted(lost, 'line')} of {path} would be lost. Use {EDIT} on just the part that changes, or "
            "give the text in full."
        )


def _refuse_unseen(
    path: str, known: list[str], now: list[str], new: list[str], digest: str, readable: bool
) -> None:
    from podium_servers.views import unified

    had, has, will = Counter(known), Counter(now), Counter(new)
    dropped = (has - had) & (has - will)
    if unread := [number for number, line in enumerate(known, 1) if _UNSEEN in line]:
        if dropped:
            raise Refusal(
                f"Nothing was written. You have read only part of {path}, and this would drop "
                f"{counted(dropped.total(), 'line')} that you have not seen. Use {EDIT} to change a part, or "
                f"first read the rest with offset={unread[0]}."
            )
        return
    restored = (had - has) & (will - has)
    reordered = had == has and known != now and new != now
    if not (dropped or restored or reordered):
        return
    said = f"Nothing was written. {path} has changed since you last saw it"
    diff = unified(path, *("".join(f"{line}\n" for line in each) for each in (known, now)))
    if not readable or len(diff) > MAX_DIFF_CHARS:
        raise Refusal(f"{said}, and this would undo that. Read it again, or use {EDIT}.")
    raise Refusal(
        f"{said} (now version {digest[:12]}), and this would undo that. Write it again with these changes "
        f"kept, or use {EDIT}.\n{diff}"
    )


async def _view(segment: Segment, environment: ToolEnvironment, path: str) -> _View | None:
    """None if the thread has never read, written or been given the file."""
    real = os.path.realpath(environment.root / path)

    @cache
    def is_it(name: str) -> bool:
        return "\0" not in name and os.path.realpath(environment.root / os.path.expanduser(name)) == real

    view = None
    for item in _history(segment, is_it):
        if isinstance(item, Attachment):
            data = await segment.log.blob(item.blob)
            view = view if data is None else _View(_lines(data.decode()))
        elif item.status != "done":
            if view and item.tool == WRITE and (shown := _VERSION.match(item.result)):
                view.version = shown[1]
        elif item.tool == WRITE:
            view = _View(_lines(item.arguments["content"]), item.change.after[:12] if item.change else "")
        elif item.tool == READ and re.match(r"\d+\t|\[The file is empty", item.result):
            (view := view or _View()).read(item)
        elif item.tool == EDIT and view:
            view.edit(item)
    return view


def _history(segment: Segment, is_it: Callable[[str], bool]) -> Iterator[Call | Attachment]:
    """The thread's attachments of one file and its finished calls on it, in order."""
    state, task = segment.state, segment.task

    def on_it(call: Call | None) -> Iterator[Call]:
        if call and call.finish and call.tool in (READ, *WRITES) and is_it(str(call.arguments.get("path"))):
            yield call

    for message in state.threads[task.thread].messages:
        yield from (each for each in message.attachments if each.kind == "text" and is_it(each.label))
        yield from on_it(state.calls.get(message.call))
    # Of the present reply, the model knows what it changed, but has not yet seen any result.
    for call in (state.calls[name] for name in task.calls):
        if call.tool != READ and call.status == "done":
            yield from on_it(call)
