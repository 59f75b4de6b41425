"""Background processes, notifications and terminals, for the tests and the soak of unattended runs."""

import contextlib
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from tests.support.harness import PODIUM, wait_for

NOTIFY = "[notify]\ncommand = 'cat >> ../notified.jsonl'\n"


def processes(place, role=""):
    """The live processes that were started with this place's home: background ones, or those in a `role`."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        command = process.info["cmdline"] or []
        with contextlib.suppress(psutil.Error):
            fits = "podium.cli.background" in command and role in ("", command[-1])
            if fits and process.environ().get("PODIUM_HOME") == str(place.home):
                found.append(process)
    return found


def kill_all(place):
    """Kill the place's background processes, as a power cut would."""
    while found := processes(place):
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def quiet(place):
    """Wait until no background process is left."""
    wait_for(lambda: not processes(place))


def notified(place):
    """What the command in `NOTIFY` was given."""
    path = place.root.parent / "notified.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


class Webhook(ThreadingHTTPServer):
    """Keeps each body that it accepts. `status` gives the answer to each try, counted from 1."""

    def __init__(self, status=lambda number: 200):
        self.received, self.tries = [], 0
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.tries += 1
                if (code := status(hook.tries)) == 200:
                    hook.received.append(body)
                self.send_response(code)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/hook"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Terminal:
    """A command in a pseudo-terminal. Closing sends SIGHUP only if it is the `controlling` terminal."""

    def __init__(self, place, *arguments, controlling=True):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 48, 160, 0, 0))
        self.output = ""
        self.process = subprocess.Popen(
            [*(["setsid", "--ctty"] if controlling else ["setsid"]), *PODIUM, *arguments],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=place.root,
            env=place.env | {"TERM": "xterm-256color", "LANG": "C.UTF-8"},
        )
        os.close(slave)

    def sees(self, text):
        deadline = time.monotonic() + 90
        while text not in self.output:
            assert time.monotonic() < deadline, f"never showed {text!r}: {self.output[-2000:]!r}"
            if select.select([self.master], [], [], 0.1)[0]:
                self.output += os.read(self.master, 1 << 16).decode(errors="replace")

    def type(self, text):
        os.write(self.master, text.encode())

    def close(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self.process.kill()
        self.process.wait()
