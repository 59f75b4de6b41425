"""Shares a batch's total budget among its rows, so that it is spent on rows that can finish."""

from collections.abc import Mapping

from podium.core.budget import RUN_WIDE
from podium.core.schedule import ENDED
from podium.journal.batch_ledger import Row


class Budget:
    """Each working row holds a share as its run's limit, and the shares never exceed what is left.

    A row is expected to cost as much as the costliest so far. Until one has been seen, rows run alone.
    """

    def __init__(self, totals: Mapping[str, float]) -> None:
        self.totals = totals
        self.spent = dict.fromkeys(RUN_WIDE, 0.0)
        self.priced = False
        self._rows: dict[int, Mapping[str, float]] = {}
        """What the unfinished rows have spent."""
        self._held: dict[int, dict[str, float]] = {}
        self._most: dict[str, float] = {}
        self._margin: dict[str, float] = {}

    def record(self, row: Row, before: Mapping[str, float] = {}) -> None:
        """Count what a row has spent since `before`, and take back its share."""
        self._held.pop(row.id, None)
        self._rows.pop(row.id, None)
        if row.status not in ENDED and row.position is not None and not row.held:
            self._rows[row.id] = row.spent
        self.priced = self.priced or "cost" in row.spent
        for topic in RUN_WIDE:
            self.spent[topic] += row.spent.get(topic, 0) - before.get(topic, 0)
            self._margin[topic] = max(self._margin.get(topic, 0), row.margin.get(topic, 0))
            # A row that failed or was cut short says little about what a whole one costs.
            if self._most.get(topic) is not None or row.status in ("completed", "waiting"):
                self._most[topic] = max(self._most.get(topic, 0), row.spent.get(topic, 0))

    def grant(self, row: Row, slots: int) -> dict[str, float] | None:
        """The limits for the row's run, or None if it cannot start now. `slots` rows could start."""
        alone, shares = not self._held, {}
        for topic, total in self.totals.items():
            free = total - self.spent[topic] - sum(held[topic] for held in self._held.values())
            most = self._most.get(topic)
            need = (most or 0) + self._margin.get(topic, 0)
            if not row.run:
                free -= sum(max(0, (most or 0) - spent.get(topic, 0)) for spent in self._rows.values())
                if free < need or free < 0:
                    return None
            # Rows run side by side only while each could cost twice as much as expected.
            if not alone and (most is None or free < 2 * need):
                return None
            share = max(0, free if most is None else max(free / slots, min(free, 2 * need)))
            shares[topic] = int(share) if topic in ("calls", "tokens") else share
        self._held[row.id] = shares
        return {topic: row.spent.get(topic, 0) + share for topic, share in shares.items()}
