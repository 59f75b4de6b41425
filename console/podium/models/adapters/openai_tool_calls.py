"""Whole tool calls from streamed fragments, however a server numbers them."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from podium.core.messages import ToolCall
from podium.core.text import clean, clean_data

CUT_OFF = (
    "This call was cut off before its arguments ended, so it was not run. "
    "Try again with shorter arguments, splitting the work over several calls."
)
_KEPT = ("extra_content", "provider_specific_fields")


@dataclass
class _Partial:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    provider: dict[str, Any] = field(default_factory=dict)
    maybe_echo: bool = False
    """It began with the same head as the call before, and is real only if arguments follow."""

    @property
    def complete(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and _parse("".join(self.pieces)) is not None


class Fragments:
    def __init__(self) -> None:
        self._calls: list[_Partial] = []
        self._by_index: dict[object, _Partial] = {}
        self._by_id: dict[str, _Partial] = {}

    def add(self, fragment: dict[str, Any], *, whole: bool = False) -> int:
        """Take one fragment, and return how many characters it brought."""
        function = fragment.get("function") or {}
        id_, name, given = (
            str(fragment.get("id") or ""),
            function.get("name") or "",
            function.get("arguments"),
        )
        text = given if isinstance(given, str) else "" if given is None else json.dumps(given)
        index = fragment.get("index")
        call = None if whole else self._continued(index, id_, name)
        if call and name and call.name:
            if call.id and not id_ and not call.pieces and name != call.name and index is not None:
                call.name += name
            elif name != call.name or (id_ and call.id and id_ != call.id):
                call = None
            elif text.lstrip()[:1] in ("", "{") and call.complete:
                call = _Partial(maybe_echo=True)
                self._calls.append(call)
        if call is None:
            if not (id_ or name or text):
                return 0
            call = _Partial()
            self._calls.append(call)
        call.id, call.name = call.id or id_, call.name or name
        if text:
            call.pieces.append(text)
        call.provider |= {key: fragment[key] for key in _KEPT if fragment.get(key)}
        self._by_index[index] = self._by_id[id_] = call
        return len(name) + len(text)

    def _continued(self, index: object, id_: str, name: str) -> _Partial | None:
        call = self._by_index.get(index)
        if id_ and id_ in self._by_id and (call.id != id_ if call else not name):
            return self._by_id[id_]
        if call is None and not name and not id_ and self._calls:
            return self._calls[-1]
        return call

    @property
    def unfinished(self) -> bool:
        """Whether some call's arguments have begun and not ended."""
        return any(call.pieces and _parse("".join(call.pieces)) is None for call in self._calls)

    def calls(self, *, cut: bool) -> tuple[ToolCall, ...]:
        real = [call for call in self._calls if call.pieces or not call.maybe_echo]
        return tuple(_finish(call, cut=cut, last=call is real[-1]) for call in real)


def _finish(call: _Partial, *, cut: bool, last: bool) -> ToolCall:
    text = "".join(call.pieces).strip()
    arguments, error = _parse(text or "{}"), None
    # When the reply was cut, its last call's missing arguments may simply not have arrived yet.
    if cut and (arguments is None or (last and not arguments)):
        error = CUT_OFF
    elif arguments is None:
        error = (
            "The arguments were not one valid JSON object, so the call was not run. "
            "Send it again as valid JSON, with shorter arguments if they were long."
        )
    elif not call.name:
        error = "The call named no tool, so it was not run. Send it again with the tool's name."
    return ToolCall(
        wire_id=clean(call.id),
        name=clean(call.name).strip() or "unnamed",
        arguments={} if error or arguments is None else arguments,
        error=error,
        provider=clean_data(call.provider),
    )


def _parse(text: str) -> dict[str, Any] | None:
    try:
        value = read_json(text)
        if isinstance(value, str):
            # Some servers encode the arguments twice.
            value = read_json(value or "null")
    except ValueError:
        return None
    return {} if value is None else value if isinstance(value, dict) else None


def read_json(text: str) -> Any:
    """JSON as models write it, raw newlines in strings included. Refuses what cannot be stored."""
    try:
        value = json.loads(text, strict=False, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    level = [value]
    for _ in range(100):
        level = [
            item
            for outer in level
            if isinstance(outer, dict | list)
            for item in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return clean_data(value)
    raise ValueError("nested too deeply")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number
