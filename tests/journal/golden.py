"""Writes the golden journal and events of the current format: `python -m tests.journal.golden`.

Run it when a format's version is raised. It leaves files that exist as they are.
"""

import asyncio
import json
import sqlite3
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from podium.core import codec, commands
from podium.core import events as ev
from podium.journal.sqlite import schema
from podium.reports import summary
from tests.support.endpoint import Endpoint, call, calls, refuse
from tests.support.harness import ScratchWorkspace, Team

GOLDEN = Path(__file__).parents[1] / "golden"
WORKSPACE = "/golden/work"
FLOW = [
    {"step": "look", "tool": "files__read", "arguments": {"path": "a.txt"}, "next": "again"},
    {
        "step": "again",
        "tool": "files__list",
        "next": "look",
        "max_visits": 2,
        "when": "steps.again.status != 'completed'",
    },
]
SCRIPT = [
    call("delegate", agent="coder", task="Write a.txt").using(reasoning="Hand it over."),
    calls(("files__write", {"path": "a.txt", "content": "plum é"}), ("shell__run", {"command": "rm a.txt"})),
    refuse(401, "Incorrect API key."),
    "Written.",
    call("ask_user", question="More?"),
    "Fine.",
    "Notes.",
    calls(("files__write", {"path": "b.txt", "content": "pear"})),
    "Done.",
]


def defaults():
    """For each record that an event can hold, its fields' defaults. A required field has none."""
    found, todo = {}, list(codec.TYPES.values())
    while todo:
        kind = todo.pop()
        todo += getattr(kind, "__args__", ())
        if isinstance(kind, type) and issubclass(kind, BaseModel) and kind.__name__ not in found:
            fields = kind.model_fields
            todo += [field.annotation for field in fields.values()]
            found[kind.__name__] = {
                name: "(required)"
                if field.is_required()
                else to_jsonable_python(field.get_default(call_default_factory=True))
                for name, field in fields.items()
            }
    return dict(sorted(found.items()))


async def _story(place):
    """One run with every type of event, left waiting for an approval."""
    async with place.driver() as driver:
        team = Team(place, driver)
        await team.ask("Make a file")
        await team.send(commands.Steer(task="coder-c1", text="Keep it short."))
        await team.decide("approve", "c2", allow="run")
        await team.decide("reject", "c3", text="Keep it.")
        await team.send(commands.Configure(limits={"calls": 40}))
        await team.send(commands.Resume())
        await team.send(commands.Cancel())
        await team.send(commands.Retry(task="t1"))
        flow = place.write("flow.json", {"flow": "loop", "steps": FLOW})
        await team.send(commands.Say(turn=ev.Turn(flow=driver.runtime.workspace.flow(flow))))
        await team.send(commands.Say(turn=ev.Turn(compact=True)))
        await team.say("And another")
        await team.send(commands.Say(turn=ev.Turn(text="Thanks")))
        await team.run.log.append(
            ev.Notice(text="A notice.", level="warning"),
            ev.FilesRestored(at=3, paths=("a.txt",), by="tester"),
            ev.RunForked(source="0123456789", at=2),
        )
        await team.run.close()
        return team.run.id


async def _withdraw(place):
    """A second run, stopped in the instant between recording a call's start and sending it."""
    async with place.driver() as driver:
        team = Team(place, driver)
        await team.flow({"step": "s", "tool": "shell__run", "arguments": {"command": "true"}})
        await team.run.log.append(
            ev.RunInterrupted(reason="it got SIGTERM."),
            ev.RequestAnswered(id="c1", choice="approve", by="tester"),
            ev.CallStarted(call="c1", safety="effect"),
            ev.CallWithdrawn(call="c1"),
            ev.TimePassed(),
        )
        return team.run.id


def _dump(place):
    """As SQL, with the scratch folder's name replaced."""
    with closing(sqlite3.connect(place.home / "journal.db")) as db:
        db.create_function("crc32", 1, lambda text: zlib.crc32(text.encode()))
        db.execute("UPDATE runs SET workspace = ?", (WORKSPACE,))
        db.execute("UPDATE events SET body = replace(body, ?, ?)", (str(place.root), WORKSPACE))
        db.execute("UPDATE events SET crc = crc32(body)")
        db.commit()
        pragmas = [
            f"PRAGMA application_id = {schema.APPLICATION_ID};",
            f"PRAGMA user_version = {schema.VERSION};",
        ]
        lines = [body for (body,) in db.execute("SELECT body FROM events ORDER BY rowid")]
        return [*pragmas, "PRAGMA journal_mode = WAL;", *db.iterdump()], lines


async def _main(folder):
    place = ScratchWorkspace(folder)
    with Endpoint(SCRIPT) as endpoint:
        place.env |= endpoint.env()
        runs = [await _story(place), await _withdraw(place)]
    sql, lines = _dump(place)
    async with place.driver() as driver:
        shown = {run: summary.as_data(await summary.load(driver.journal, run)) for run in runs}
    for name, text in {
        f"journal-v{schema.VERSION}.sql": "\n".join(sql),
        f"events-v{ev.VERSION}.jsonl": "\n".join(lines),
        f"journal-v{schema.VERSION}-shown.json": json.dumps(shown, indent=1),
        f"events-v{ev.VERSION}-defaults.json": json.dumps(defaults(), indent=1),
    }.items():
        if not (GOLDEN / name).exists():
            (GOLDEN / name).write_text(text + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(_main(Path(scratch).resolve()))
