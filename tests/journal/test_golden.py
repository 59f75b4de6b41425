"""What a released Podium stored must open, and mean the same, in every later one."""

import json
import sqlite3
from contextlib import closing

import pytest

from podium.core import codec, commands
from podium.core import events as ev
from podium.journal.sqlite import schema
from podium.reports import summary
from tests.journal.golden import GOLDEN, defaults
from tests.support.harness import Team

EVENT_FILES = sorted(GOLDEN.glob("events-*.jsonl"))


def known_part(now, then):
    """`now`, without the keys that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_part(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


def restore(place, version):
    place.home.mkdir()
    with closing(sqlite3.connect(place.home / "journal.db")) as db:
        db.executescript((GOLDEN / f"journal-v{version}.sql").read_text())
        db.execute("UPDATE runs SET workspace = ?", (str(place.root),))
        db.commit()
    return json.loads((GOLDEN / f"journal-v{version}-shown.json").read_text())


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
async def test_an_old_journal_shows_as_it_did_and_carries_on(place, model, version):
    expected = restore(place, version)
    endpoint = model(["Done.", "Welcome."])
    async with place.driver() as driver:
        for run, shown in expected.items():
            assert known_part(summary.as_data(await summary.load(driver.journal, run)), shown) == shown
        team = Team(place, driver)
        team.run = await driver.attach(next(iter(expected)))
        assert (await team.send(commands.Decide(choice="approve")))["answer"] == "Welcome."
    assert place.read("b.txt") == "pear" and not endpoint.refusals


@pytest.mark.parametrize("file", EVENT_FILES, ids=lambda file: file.name)
def test_old_events_keep_every_value(file):
    for line in file.read_text().splitlines():
        stored = json.loads(line)
        assert known_part(json.loads(codec.public(codec.decode(line))), stored) == stored


def test_every_type_of_event_has_a_golden_example():
    lines = [line for file in EVENT_FILES for line in file.read_text().splitlines()]
    stored = {json.loads(line)["type"] for line in lines}
    assert stored == set(codec.TYPES), "add a new tests/golden/events-FEATURE.jsonl, and rewrite no old one"


def test_defaults_never_change_because_they_are_not_stored():
    pinned, now = json.loads((GOLDEN / f"events-v{ev.VERSION}-defaults.json").read_text()), defaults()
    for record, fields in pinned.items():
        assert {name: now[record][name] for name in fields} == fields, record
        assert "(required)" not in [now[record][name] for name in now[record].keys() - fields], record
