"""The real command in a real terminal."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from podium.tui.panes.approvals import GUARD_SECONDS
from tests.support.endpoint import Endpoint, call, say
from tests.support.harness import PODIUM, wait_for
from tests.tui.kit import diamond

pytestmark = pytest.mark.slow


class Tmux:
    def __init__(self, place, socket):
        self.place, self.socket = place, socket

    def __call__(self, *arguments, check=True):
        command = ["tmux", "-u", "-S", self.socket, "-f", os.devnull, *arguments]
        env = self.place.env | {"LANG": "C.UTF-8"}
        return subprocess.run(
            command, env=env, cwd=self.place.root, capture_output=True, text=True, check=check
        ).stdout

    def start(self, *arguments, typed_ahead=()):
        script = 'read -r line; "$@"; echo "exit $?"; read -r line'
        self("new-session", "-d", "-x", "160", "-y", "48", "sh", "-c", script, "sh", *PODIUM, *arguments)
        self("send-keys", "Enter", *typed_ahead)
        self.sees("Conversation", "Tasks", "Agents", "Tool calls")

    def sees(self, *texts):
        def shown():
            screen = self("capture-pane", "-p")
            assert "Traceback" not in screen, screen
            return screen if all(text in screen for text in texts) else None

        return wait_for(shown)

    def decide(self, text, key):
        self.sees(text)
        # The console ignores a key that comes before the request can have been read.
        time.sleep(GUARD_SECONDS + 0.5)
        self("send-keys", key)

    @property
    def process(self):
        return psutil.Process(int(self("display-message", "-p", "#{pane_pid}"))).children()[0]


@pytest.fixture
def tmux(place, tmp_path_factory):
    assert shutil.which("tmux"), "These tests need tmux."
    terminal = Tmux(place, str(tmp_path_factory.mktemp("t") / "s"))
    yield terminal
    terminal("kill-server", check=False)


def test_a_diamond_is_approved_by_key_and_replays_with_the_endpoint_off(place, tmux):
    both = threading.Barrier(2)
    with Endpoint(diamond(lambda: both.wait(90))) as endpoint:
        place.env |= endpoint.env()
        tmux.start()
        tmux("send-keys", "Build both sidez", "BSpace", "s", "Enter")
        tmux.decide("proposes a plan", "C-y")
        sides = ["left", "right"] if "create left.txt" in tmux.sees("1 of 2") else ["right", "left"]
        for side in sides:
            tmux.decide(f"create {side}.txt", "C-y" if side == "left" else "C-n")
        same = ("❯ Build both sides", "Both sides are settled.", "survey", "check", "approved", "rejected")
        tmux.sees("completed", *same)
        tmux("send-keys", "C-q")
        tmux.sees("podium replay", "exit 0")
    assert place.read("left.txt") == "left\n"
    assert not (place.root / "right.txt").exists()
    tmux("new-window", *PODIUM, "replay", "last")
    tmux.sees("Conversation")
    tmux("send-keys", "End")
    tmux.sees(*same)


def test_a_message_typed_before_the_console_shows_is_sent_whole(place, model, tmux):
    model(lambda seen: say(f"Heard <{seen.user}>"))
    tmux.start(typed_ahead=["hello wörld", "Enter"])
    tmux.sees("Heard <hello wörld>")


def test_lines_pasted_before_the_console_shows_are_not_sent(place, model, tmux):
    model(lambda seen: say(f"Heard {len(seen.user.split())} words."))
    tmux.start(typed_ahead=["one", "Enter", "two", "Enter"])
    tmux.sees("one", "two")
    tmux("send-keys", "three", "Enter")
    tmux.sees("Heard 3 words.")


@pytest.mark.parametrize("way", ["ctrl+c", "sigterm", "closed"])
def test_every_way_out_leaves_a_resumable_run_and_no_child(place, model, tmux, way):
    model([call("shell__run", command="touch begun; sleep 600")])
    place.configure('[permissions]\nallow = ["shell__run"]')
    tmux.start("Hold on")
    wait_for((place.root / "begun").exists)
    family = [tmux.process, *tmux.process.children(recursive=True)]
    if way == "closed":
        tmux("kill-server")
    else:
        tmux("send-keys", "C-c") if way == "ctrl+c" else family[0].send_signal(signal.SIGTERM)
        tmux.sees("podium resume", "exit ")
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in family))
    reasons = [event["reason"] for event in place.events() if event["type"] == "run.interrupted"]
    assert reasons == ["Podium was closed."]


def test_the_editor_gets_the_terminal_while_the_run_goes_on(place, model, tmux):
    go = threading.Event()
    model(
        lambda seen: (
            go.wait(90) and (say("Written.") if seen.results else call("files__write", path="a", content=""))
        )
    )
    editor = place.write("edit.py", "import sys\nopen(sys.argv[1], 'w').write(input('your text: '))")
    place.env["EDITOR"] = f"{sys.executable} {editor}"
    tmux.start("Write")
    tmux.sees("thinking")
    tmux("send-keys", "C-g")
    tmux.sees("your text:")
    go.set()
    wait_for(lambda: place.show()["status"] == "waiting")
    tmux("send-keys", "from outside", "Enter")
    tmux.sees("Conversation", "from outside", "Approval")
