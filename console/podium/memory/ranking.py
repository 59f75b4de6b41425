"""Scores the items that a search found, and chooses those that are worth recalling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from podium.memory.items import Item
from podium.memory.keyword_search import Matches
from podium.memory.store import Store

FLOOR = 0.27
"""The least score that is recalled."""
SEARCH_FLOOR = 0.12


def scored(store: Store, matches: Matches, near: Mapping[int, float]) -> list[Item]:
    """The items found by keyword or by meaning, best first."""
    items = []
    for seq, item in store.numbered({*matches.seqs, *near}).items():
        coverage = matches.coverage(item.text)
        score = near[seq] + 0.35 * coverage * (1 - near[seq]) if seq in near else 0.8 * coverage
        items.append(replace(item, score=round(score, 3)))
    return sorted(items, key=lambda item: (-item.score, -item.time))


def within_budget(best_first: Sequence[Item], tokens: int) -> list[Item]:
    """The items with at least half the best score that fit whole, each text once."""
    chosen: dict[str, Item] = {}
    for item in best_first:
        relevant = item.score >= best_first[0].score / 2
        if relevant and item.tokens <= tokens and item.text not in chosen:
            chosen[item.text] = item
            tokens -= item.tokens
    return list(chosen.values())
