"""Works out which tool call each streamed fragment belongs to, however a server numbers them."""

import json
from dataclasses import dataclass, field
from typing import Any

from podium.models.arguments import parse_arguments
from podium.models.deltas import ToolCallDelta

_KEPT = ("extra_content", "provider_specific_fields")


@dataclass
class _Partial:
    index: int
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    provider: dict[str, Any] = field(default_factory=dict)
    name_sent: int = 0
    maybe_echo: bool = False
    """It repeats the previous call's name, and is a new call only if arguments follow."""

    @property
    def complete(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and parse_arguments("".join(self.pieces)) is not None


class ToolCallFragments:
    def __init__(self) -> None:
        self._calls: list[_Partial] = []
        self._by_index: dict[object, _Partial] = {}
        self._by_id: dict[str, _Partial] = {}

    def add(self, fragment: dict[str, Any], *, whole: bool = False) -> ToolCallDelta | None:
        """Return what the fragment adds to a call, if anything."""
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
                call = _Partial(len(self._calls), maybe_echo=True)
                self._calls.append(call)
        if call is None:
            if not (id_ or name or text):
                return None
            call = _Partial(len(self._calls))
            self._calls.append(call)
        call.id, call.name = call.id or id_, call.name or name
        if text:
            call.pieces.append(text)
        call.provider |= {key: fragment[key] for key in _KEPT if fragment.get(key)}
        self._by_index[index] = self._by_id[id_] = call
        if call.maybe_echo and not call.pieces:
            return None
        name, call.name_sent = call.name[call.name_sent :], len(call.name)
        return ToolCallDelta(call.index, call.id, name, text, call.provider)

    def _continued(self, index: object, id_: str, name: str) -> _Partial | None:
        call = self._by_index.get(index)
        if id_ and id_ in self._by_id and (call.id != id_ if call else not name):
            return self._by_id[id_]
        if call is None and not name and not id_ and self._calls:
            return self._calls[-1]
        return call
