"""Messages for the user that belong to no run."""

from collections.abc import Callable

Listener = Callable[[str | None], None]
"""Takes a line to show, or None when the servers or agents have changed."""


class Notices:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._pending: list[str] = []

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Add a listener, and return the function that removes it. The first also gets earlier lines."""
        self._listeners.append(listener)
        while self._pending:
            listener(self._pending.pop(0))
        return lambda: self._listeners.remove(listener)

    def tell(self, line: str | None = None) -> None:
        if line and not self._listeners:
            self._pending.append(line)
        for listener in list(self._listeners):
            listener(line)
