"""The console's side: leaving a run going, the terminal's title, and desktop notifications."""

import threading

import pytest

from podium.tui.attention import desktop_notification
from tests.support.endpoint import say
from tests.support.unattended import Terminal


def test_a_notification_holds_no_escape_of_the_runs():
    sent = desktop_notification("a\x07\x1b]0;b\x9c\nc", {"VTE_VERSION": "1"})
    assert sent.startswith("\x1b]777;notify;Podium;a") and sent[1:-1].isprintable() and sent.count(";") == 3


@pytest.mark.slow
def test_a_run_is_left_going_and_calls_an_attached_console_that_is_out_of_focus(place, model):
    answer = threading.Event()
    model(lambda seen: answer.wait(120) and say("All done."))
    with Terminal(place, "Take your time") as terminal:
        terminal.sees("\x1b]2;running · Take your time · Podium\x07")
        terminal.type("\x11")
        terminal.sees("Leave it running")
        terminal.type("d")
        terminal.sees("It goes on in the background. Come back")
        assert terminal.process.wait(60) == 0 and "\x1b[23;2t" in terminal.output
    with Terminal(place, "attach", "last") as terminal:
        terminal.type("\x1b[O")
        terminal.sees("following the background")
        answer.set()
        terminal.sees("\x1b]9;Podium: completed: Take your time\x07")
        terminal.sees("All done.")
