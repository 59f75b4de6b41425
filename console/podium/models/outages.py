"""Failures that may pass with no change on the user's side, and so can be waited out."""

import re

from podium.models.errors import Fault, Kind, ModelError

_PASSING = (Kind.UNREACHABLE, Kind.SILENT, Kind.CUT, Kind.SERVER, Kind.RATE)
_USAGE_LIMIT = re.compile(r"usage[ _]limit", re.IGNORECASE)


class Outage(ModelError):
    """The provider is down, overloaded, or has put a limit on usage for now."""

    def __init__(self, text: str, wait: float | None = None) -> None:
        super().__init__(text)
        self.wait = wait
        """The seconds that the provider asked to be left alone."""


def is_outage(fault: Fault) -> bool:
    limited = _USAGE_LIMIT.search(fault.detail) or (fault.kind is Kind.QUOTA and fault.wait is not None)
    return fault.kind in _PASSING or (bool(limited) and fault.kind is not Kind.OVERFLOW)
