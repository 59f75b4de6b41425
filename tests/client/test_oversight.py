"""The inbox, the audit trail, statistics and pruning."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import podium
from podium.client import prune
from podium.client.fork import fork
from podium.client.inbox import live_runs
from podium.core.errors import UsageError
from podium.core.periods import DAY, moment
from podium.reports import audit, markdown, page, stats, summary
from podium.workspace.user import current_user
from tests.support.endpoint import call, refuse, say


def write(name, **more):
    return {"step": name, "tool": "files__write", "arguments": {"path": name, "content": "x"}, **more}


@pytest.mark.parametrize(
    "text, seconds",
    [("7d", 7 * DAY), (" 7 Days ago", 7 * DAY), ("1.5H", 5400), ("30min", 1800), ("2w", 14 * DAY)],
)
def test_lengths_of_time(text, seconds):
    assert moment(text, 1e9) == 1e9 - seconds


def test_a_date_is_local_and_an_ambiguous_time_is_refused():
    assert moment("2026/01/31", 0) == moment("2026-01-31", 0) == datetime(2026, 1, 31).timestamp()
    for text, says in [("3m", "minutes or months"), ("01/02/2026", "2026-01-31"), ("30", "7d")]:
        with pytest.raises(UsageError, match=says):
            moment(text, 0)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("0123456789 .-/:dhmwyT+", max_size=14))
def test_any_text_is_a_time_or_a_clear_refusal(text):
    try:
        assert isinstance(moment(text, 1e9), float)
    except UsageError as error:
        assert "Write" in str(error)


async def test_a_checkpoint_names_who_approved_it_when_and_why(place, open_team):
    place.configure('[permissions]\nallow = ["files__write"]\ndeny = ["files__write(never)"]')
    team = await open_team()
    await team.flow(write("pay", approve=True), write("never", needs=["pay"]))
    shown = await team.decide("approve", by="ann", text="checked <the> invoice")
    [decision] = shown["decisions"]
    assert (decision["user"], decision["why"], decision["step"]) == ("ann", "checked <the> invoice", "pay")
    state = team.run.state
    for text in (summary.as_text(state), markdown.render(state), page.render(state)):
        assert "approved by ann at its checkpoint" in text and "allowed by policy" not in text
        assert " UTC" in text and "approved by ann (checked" in text
    assert [(entry.kind, entry.action, entry.by) for entry in audit.trail(state)] == [
        ("decision", "approved", "ann"),
        ("decision", "allowed", "policy"),
        ("effect", "done", "flow"),
        ("decision", "denied", "policy"),
    ]


async def test_the_person_behind_yes_is_named(place, open_team):
    team = await open_team()
    shown = await team.flow(write("a", approve=True), yes=True)
    assert [(each["by"], each["user"]) for each in shown["decisions"]] == [("--yes", current_user())] * 2


async def test_the_inbox_spans_workspaces_and_requests_are_decided_in_bulk(place, open_team):
    team = await open_team()
    await team.flow(write("pay-1"), write("pay-2"), write("mail"), write("late", approve=True))
    run = team.run.id
    await team.run.close()
    (other := place.root.parent / "other").mkdir()
    (other / "f.json").write_text(json.dumps({"flow": "f", "steps": [write("far")]}))
    podium.run(flow=other / "f.json", workspace=other, env=place.env)
    assert len(await live_runs(team.driver.journal, str(place.root))) == 1

    place.podium("approve", run, "--all", "--step", "pay-*", "--why", "within policy")
    assert "fits" in place.podium("approve", run, "--all", "--tool", "shell__*", code=2).stderr
    listed = json.loads(place.podium("inbox", "--all", "--json").stdout)
    assert [(each["run"] == run, each["step"]) for each in listed] == [
        (True, "late"),
        (True, "mail"),
        (False, "far"),
    ]
    place.podium("reject", run, "--all")
    trail = json.loads(place.podium("audit", "--since", "1h", "--json").stdout)
    assert sorted((each["step"], each["action"], each["user"], each["why"]) for each in trail[:2]) == [
        ("pay-1", "approved", "tester", "within policy"),
        ("pay-2", "approved", "tester", "within policy"),
    ]
    assert {each["step"] for each in trail if each["action"] == "rejected"} == {"mail", "late"}


async def test_stats_count_each_call_once_whether_stored_or_folded(place, model, open_team):
    model([call("fail", reason="No."), say("Fine."), refuse(401)])
    place.configure('[model_options."openai/mock"]\nprice_in = 1000\nprice_out = 0')
    team = await open_team()
    for _ in range(3):
        await team.flow({"step": "s", "agent": "writer", "task": "Write"})
    await fork(team.session, (await team.driver.journal.runs(None, status="completed"))[0].id)

    async def figures(by, since=0.0):
        groups = await stats.collect(team.driver.journal, str(place.root), by, since, time.time())
        return {
            g.name: (g.total.tasks, g.total.failure_rate, g.total.model_calls, g.total.cost) for g in groups
        }

    for _ in ("stored", "folded, as for an earlier release's runs"):
        assert await figures("agent") == {"writer": (2, 0.5, 2, 0.2)}
        assert await figures("flow") == {"test": (2, 0.5, 2, 0.2)}
        assert await figures("model") == {"openai/mock": (3, 0.3333, 2, 0.2)}
        with closing(sqlite3.connect(place.home / "journal.db")) as db, db:
            db.execute("UPDATE runs SET tally = ''")
    assert await figures("agent", time.time() + DAY) == {}
    [row] = json.loads(place.podium("stats", "--by", "agent", "--since", "7d", "--json").stdout)
    assert row["tokens"] == row["periods"][-1]["tokens"] == 240 and row["latency"] > 0


async def test_prune_takes_only_finished_work_that_needs_nothing_more(place, open_team):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=place.root, env=place.env, text=True)

    place.write("f.json", {"flow": "f", "steps": [write("a")]})
    git("init", "-q"), git("config", "user.name", "T"), git("config", "user.email", "t@example.com")
    git("add", "."), git("commit", "-qm", "First")
    async with podium.Session(place.root, env=place.env) as session:
        runs = {}
        kinds = {"waiting": {}, "unapplied": {"yes": True, "worktree": True}}
        for name, options in (kinds | {"applied": kinds["unapplied"]}).items():
            run = await session.start(flow="f.json", **options)
            runs[name] = (await run.result()).id
            await run.close()
        place.podium("apply", runs["applied"])
        still_open = await session.start(flow="f.json", yes=True)
        await still_open.result()
        assert not (await prune.plan(session, time.time() - DAY)).going
        listed = place.podium("prune", "--older-than", "0s", code=3)
        assert runs["applied"] in listed.stdout and "neither applied nor discarded" in listed.stderr
        assert "1 stayed" in place.podium("prune", "--older-than", "0s", "--yes").stderr
        left = {info.id for info in await session.journal.runs(None)}
    assert left == {runs["waiting"], runs["unapplied"], still_open.id}
    assert git("branch", "--list", "podium/*", "--format=%(refname:short)") == f"podium/{runs['unapplied']}\n"
