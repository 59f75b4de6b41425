"""`podium demo team`: the recording that ships, and the script that makes it."""

import json
import re
import tempfile

import pytest

from podium.cli.demo import example
from podium.tui import recording
from podium.tui.history import replay
from scripts import record_demo
from tests.support.harness import eventually
from tests.tui.kit import screen_text

RECORDING = example("recording")


async def sees(app, *texts):
    try:
        await eventually(lambda: all(text in screen_text(app) for text in (recording.LABEL, *texts)), 30)
    except TimeoutError:
        pytest.fail(f"{texts} is not all on the screen:\n{screen_text(app)}")


async def test_it_plays_to_the_review_with_no_git_and_leaves_nothing(tmp_path, monkeypatch):
    for name in ("HOME", "PODIUM_HOME", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    # The test says when time passes.
    monkeypatch.setattr(replay, "PLAY_SECONDS", 3600)
    async with recording.opened(RECORDING) as app, app.run_test(size=(80, 24)) as pilot:
        screen = app.replay

        async def play_until(holds):
            for _ in range(250):
                if holds():
                    return
                screen._play_on()
                await screen.go(screen._wanted)
            raise AssertionError(screen_text(app))

        await sees(app, "▶", "Give the report")
        await pilot.press("space")
        await sees(app, "‖")
        await pilot.press("space")
        await play_until(
            lambda: any(each.view == "command" for each in screen.seeker.state.requests.values())
        )
        await sees(app, "$ rm dump.sh", "ctrl+y")
        await pilot.press("ctrl+y")
        await sees(app, "You approved")
        assert not screen.seeker.state.requests
        await play_until(lambda: screen.seeker.state.branch.merges[-1].outcome == "conflicted")
        await sees(app, "conflict")
        await pilot.press("plus", "plus")
        await play_until(lambda: screen.seeker.state.seq == screen.total)
        await sees(app, "completed", "the tests pass")
        await play_until(lambda: app.screen is not screen)
        await sees(app, "7 files", "dump.sh")
        await pilot.press("down", "down", "a", "m")
        await sees(app, '"--month"', '"--csv"')
        await pilot.press("escape", "home")
        await sees(app, "‖", "You ask")
    assert not list(tmp_path.iterdir())


def test_the_recording_is_short_and_names_no_machine_and_no_price():
    text = (RECORDING / "run.json").read_text() + (RECORDING / "tour.json").read_text()
    assert not re.findall(r"/(?:tmp|home|root|srv|Users|var|usr)/\w+|127\.0\.0\.1|\"cost\"", text)
    tour = recording.TOUR.validate_json((RECORDING / "tour.json").read_bytes())
    assert 30 <= sum(scene.seconds for scene in tour.scenes) <= 50


@pytest.mark.slow
def test_the_script_still_records_the_same_changes(tmp_path):
    record_demo.main(tmp_path)
    made, kept = (json.loads((folder / "tour.json").read_text()) for folder in (tmp_path, RECORDING))
    assert made["changes"][""]["files"] == kept["changes"][""]["files"]
