"""`[notify]`: what is sent, and that it arrives."""

import asyncio

import pytest

from podium.client import detached
from podium.core import commands
from podium.drivers import local_notifications, notifier
from podium.reports import summary
from tests.support.endpoint import call, refuse, say
from tests.support.harness import eventually, wait_for
from tests.support.unattended import NOTIFY, Webhook, kill_all, notified, processes, quiet

CHECKPOINT = {"tool": "files__list", "approve": True}


@pytest.fixture
def send(monkeypatch):
    """`await send(team)` empties the outbox in this process, and no other process is started for it."""
    monkeypatch.setattr(local_notifications.NotifierLauncher, "wake", lambda *_: None)
    return lambda team: detached.send_notifications(team.session.workspace, lambda: None)


async def test_each_kind_of_event_is_sent_in_order_and_text_stays_data(place, model, open_team, send):
    title = "$(touch a) `touch b`; touch c '\"\x1b]2;x\x07"
    model([call("ask_user", question="Which?"), refuse(401), "Plums.", call("fail", reason="No pears.")])
    place.configure(NOTIFY)
    team = await open_team()
    await team.ask(title)
    await team.decide("answer", text="Any")
    await team.send(commands.Resume())
    await team.say("And pears")
    await send(team)
    sent = notified(place)
    assert [each["event"] for each in sent] == ["waiting", "interrupted", "completed", "failed"]
    assert [each["text"] for each in sent[2:]] == ["Plums.", "No pears."]
    assert sent[0]["waiting"][0]["kind"] == "question" and len({each["id"] for each in sent}) == 4
    assert all(each["run"] == team.run.id and "$(touch a)" in each["title"] for each in sent)
    assert [path.name for path in place.root.iterdir()] == ["podium.toml"]


async def test_requests_that_open_together_are_one_notification_and_yes_makes_none(place, open_team, send):
    place.configure(NOTIFY)
    team = await open_team()
    steps = [{"step": name, **CHECKPOINT} for name in "abc"]
    await team.flow(*steps)
    await send(team)
    await team.flow(*steps, yes=True)
    await send(team)
    waiting, completed = notified(place)
    assert [each["step"] for each in waiting["waiting"]] == list("abc") and completed["event"] == "completed"


async def test_an_untrusted_workspace_sends_nothing(place, model, open_team):
    model(["Hi."])
    place.write("podium.toml", NOTIFY + "url = 'http://127.0.0.1:9/'")
    team = await open_team()
    await team.ask("Hello")
    assert len([line for line in team.session.workspace.withheld if "notification" in line]) == 2
    assert await team.driver.store.outbox.pending(str(place.root)) == []


async def test_only_the_channel_that_failed_is_tried_again(place, model, open_team, send):
    model(["Hi."])
    with Webhook(lambda number: 503 if number == 1 else 200) as hook:
        place.configure(f"{NOTIFY}url = '{hook.url}'")
        team = await open_team()
        await team.ask("Hello")
        await send(team)
    assert hook.tries == 2 and hook.received == notified(place) and len(hook.received) == 1


async def test_a_command_gets_only_the_keys_that_it_names_and_is_given_up_on(
    place, model, open_team, send, monkeypatch, caplog
):
    monkeypatch.setattr(notifier, "ATTEMPTS", 1)
    monkeypatch.setattr(notifier, "TRY_SECONDS", 1)
    model(["Hi."])
    place.env["PAGER_TOKEN"] = "pager-0123456789"
    place.configure("[notify]\ncommand = 'env > seen; : $PAGER_TOKEN; sleep 600'")
    team = await open_team()
    await team.ask("Hello")
    await send(team)
    assert "pager-0123456789" in place.read("seen") and "OPENAI_API_KEY" not in place.read("seen")
    assert "took more than 1 s" in caplog.text and not list((place.home / "children").iterdir())


@pytest.mark.slow
def test_a_stuck_command_holds_nothing_up_and_a_kill_loses_nothing(place, model):
    model(["Hi."])
    place.configure(
        "[notify]\ncommand = '[ -e tried ] || { touch tried; sleep 600; }; cat >> ../notified.jsonl'"
    )
    assert place.podium("run", "Hello").stdout == "Hi.\n"
    wait_for((place.root / "tried").exists)
    (stuck,) = processes(place, "notify")[0].children()
    kill_all(place)
    assert place.podium("resume", "--all", "--detach").stdout == ""
    quiet(place)
    assert [each["event"] for each in notified(place)] == ["completed"]
    assert not stuck.is_running() or stuck.status() == "zombie"


async def test_a_silent_task_is_shown_as_stalled_and_reported_until_it_moves(place, model, open_team, send):
    wait = "until [ -e go ]; do sleep 0.05; done; echo moving; until [ -e end ]; do sleep 0.05; echo .; done"
    model([call("shell__run", command=wait), say("Done.")])
    place.configure(f"{NOTIFY}[limits]\nstall = 0.5")
    team = await open_team()
    await team.begin("Build", yes=True)
    task = team.run.state.root
    await eventually(lambda: "shell__run" in task.idle)
    assert "shell__run" in summary.as_data(team.run.state)["stalled"][0]["reason"]
    place.write("go", "")
    await eventually(lambda: not task.idle)
    place.write("end", "")
    assert (await team.settled())["stalled"] == []
    await asyncio.wait_for(send(team), 60)
    assert {each["event"] for each in notified(place) if "shell__run" in each["text"]} == {"stalled"}
