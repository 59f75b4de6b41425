"""Elicitation: a server's questions for a person, on old and new protocol revisions."""

import asyncio
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from podium.core.text import clean_data
from podium.tools.mcp.types import Elicit, Form, FormReply, NeedsInput, NotSent

VERSION = 1


def form_of(params: dict[str, Any]) -> Form:
    params = clean_data(params)
    return Form(params.get("message", ""), params.get("requestedSchema"), params.get("url"))


def answer_to(form: Form, reply: FormReply) -> dict[str, Any]:
    """The reply as it goes on the wire, with the form's defaults for fields left out."""
    if reply.action != "accept" or form.schema is None:
        return {"action": reply.action}
    fields = form.schema.get("properties") or {}
    defaults = {name: f["default"] for name, f in fields.items() if isinstance(f, dict) and "default" in f}
    given = {name: value for name, value in (reply.content or {}).items() if value is not None}
    return {"action": "accept", "content": defaults | clean_data(given)}


@dataclass
class Round:
    """On 2026-07-28 a server ends a request with questions, and the next request carries all the answers."""

    state: str | None = None
    questions: dict[str, dict[str, Any]] = field(default_factory=dict)
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def resumed(cls, continuation: dict[str, Any], reply: FormReply) -> "Round":
        if continuation.get("version") != VERSION:
            raise NotSent("This form was saved by another version of Podium. Upgrade Podium to answer it.")
        # Pairs, because a store may reorder an object's keys.
        (key, asked), *rest = continuation["questions"]
        answers = continuation["answers"] | {key: answer_to(form_of(asked), reply)}
        return cls(continuation["state"], dict(rest), answers)

    def pause(self) -> NeedsInput:
        questions = [[key, asked] for key, asked in self.questions.items()]
        saved = {"version": VERSION, "state": self.state, "questions": questions, "answers": self.answers}
        return NeedsInput(form_of(next(iter(self.questions.values()))), saved)


@dataclass(eq=False)
class _OpenCall:
    elicit: Elicit | None
    deadline: asyncio.Timeout
    ended: asyncio.Future[None]
    forms: int = 0
    pauses: int = 0
    remaining: float | None = None

    def stop_clock(self) -> None:
        self.pauses += 1
        if (when := self.deadline.when()) is not None and not self.deadline.expired():
            self.remaining = when - asyncio.get_running_loop().time()
            self.deadline.reschedule(None)

    def start_clock(self) -> None:
        self.pauses -= 1
        if not self.pauses and self.remaining is not None and not self.ended.done():
            self.deadline.reschedule(asyncio.get_running_loop().time() + self.remaining)


_asker: ContextVar[_OpenCall | None] = ContextVar("asker", default=None)


class OpenCalls:
    """Before 2026-07-28 a server asks in the middle of a call, and only HTTP shows which call that is."""

    def __init__(self) -> None:
        self._calls: list[_OpenCall] = []

    @contextlib.contextmanager
    def during(self, elicit: Elicit | None, deadline: asyncio.Timeout) -> Iterator[None]:
        call = _OpenCall(elicit, deadline, asyncio.get_running_loop().create_future())
        self._calls.append(call)
        token = _asker.set(call)
        try:
            yield
        finally:
            _asker.reset(token)
            self._calls.remove(call)
            call.ended.set_result(None)

    async def ask(self, form: Form) -> FormReply:
        """Show the form on the call that most likely raised it, or on the next if that call ends."""
        known = _asker.get()
        suspects = [known] if known else self._calls[::-1]
        for call in suspects:
            call.stop_clock()
        try:
            # The newest of those with no form open comes first.
            for call in sorted(suspects, key=lambda call: call.forms):
                if call.elicit and not call.ended.done() and (reply := await _ask(call, call.elicit, form)):
                    return reply
            return FormReply("cancel")
        finally:
            for call in suspects:
                call.start_clock()


async def _ask(call: _OpenCall, elicit: Elicit, form: Form) -> FormReply | None:
    asking = asyncio.ensure_future(elicit(form))
    either: list[asyncio.Future[Any]] = [asking, call.ended]
    call.forms += 1
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return asking.result() if asking.done() and not asking.cancelled() else None
    finally:
        call.forms -= 1
        asking.cancel()
