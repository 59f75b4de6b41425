"""Long mistreatment, small by default. `make soak` runs it at full size."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from sqlite3 import connect

import psutil
import pytest

from tests.support.endpoint import call, refuse, say
from tests.support.unattended import NOTIFY, Terminal, kill_all, notified, processes, quiet

FULL = os.environ.get("PODIUM_SOAK") == "full"
RUNS, CALLS, TERMINALS = (10, 500, 200) if FULL else (2, 12, 2)
pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


def close_after(place, text, *arguments, controlling=True):
    """Close a console's terminal once it shows `text`. The console must then exit by itself, and soon."""
    with Terminal(place, *arguments, controlling=controlling) as terminal:
        terminal.sees(text)
        terminal.close()
        # Sooner than the console's own last resort.
        assert terminal.process.wait(19) == 1


def test_closed_terminals_leave_no_console_behind(place, model):
    model(lambda seen: say("An answer.\n\n" * 30 + "Finis", chunk=20))
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda n: close_after(place, "Finis", "Hi there", controlling=n % 2 == 0), range(TERMINALS)
            )
        )
    assert not list((place.home / "locks").iterdir())


class Provider:
    """Has each run write numbered files, through an outage and a rate limit. Odd runs end in a question."""

    def __init__(self):
        self.replies, self.down_until, self.limited = 0, 0.0, set()

    def __call__(self, seen):
        job = int(seen.first_user.partition("Job ")[2].split()[0])
        done = len(seen.results)
        if time.monotonic() < self.down_until:
            return refuse(503)
        if done == CALLS // 2 and job not in self.limited:
            self.limited.add(job)
            return refuse(429, retry_after=65 if FULL else 1)
        self.replies += 1
        if self.replies == RUNS * CALLS // 8:
            self.down_until = time.monotonic() + (20 if FULL else 1)
        if done < CALLS - 1:
            return call("files__write", path=f"{job}/{done}.txt", content="x").using(
                delay=0 if FULL else 0.15
            )
        return call("ask_user", question="Ship it?") if job % 2 else say("Done.")


def statuses(place):
    with closing(connect(place.home / "journal.db")) as db:
        return dict(db.execute("SELECT id, status FROM runs"))


def test_detached_runs_survive_outages_kills_closed_terminals_and_a_reboot(place, model):
    provider, chance, memory = Provider(), random.Random(17), {}
    endpoint = model(provider)
    place.configure(f'{NOTIFY}[model_options."openai/mock"]\nretries = 0\nwindow = 1000000')
    options = ("run", "--detach", "--mode", "edit", "--max-calls", 2 * CALLS)
    runs = [place.podium(*options, f"Job {job} of the night").stdout.strip() for job in range(RUNS)]

    def reach(holds):
        while not holds() and "running" in statuses(place).values():
            endpoint.requests.clear()
            for process in processes(place, "run"):
                with suppress(psutil.Error):
                    memory.setdefault(process, []).append(process.memory_info().rss / 2**20)
            time.sleep(1 if FULL else 0.05)

    close_after(place, "Conversation", "attach", runs[0])
    for share in (0.2, 0.3) if FULL else (0.2,):
        reach(lambda share=share: provider.replies >= share * RUNS * CALLS)
        with suppress(IndexError, psutil.Error):
            chance.choice(processes(place, "run")).kill()
        place.podium("resume", "--all", "--detach")
    reach(lambda: provider.replies >= 0.45 * RUNS * CALLS)
    kill_all(place)
    assert place.podium("resume", "--all", "--detach").stdout, "the reboot came after every run had ended"
    reach(lambda: False)
    quiet(place)

    told = {(each["run"], each["event"]) for each in notified(place)}
    for job, run in enumerate(runs):
        expected, events = "waiting" if job % 2 else "completed", place.events(run)
        assert statuses(place)[run] == expected and (run, expected) in told
        replies = [event["message"] for event in events if event["type"] == "model.replied"]
        written = [each["calls"][0]["arguments"]["path"] for each in replies[:-1]]
        assert written == [f"{job}/{n}.txt" for n in range(CALLS - 1)], "a step was lost or repeated"
        assert all((place.root / path).exists() for path in written)
        assert {event["status"] for event in events if event["type"] == "call.finished"} == {"done"}
    inbox = json.loads(place.podium("inbox", "--json").stdout)
    assert sorted(each["run"] for each in inbox) == sorted(runs[1::2])
    assert not [run for run in runs if (place.home / "locks" / f"{run}.lock").exists()]
    growth = [max(sizes) / sizes[len(sizes) // 2] for sizes in memory.values() if len(sizes) >= 30]
    peak = max(map(max, memory.values()))
    print(f"{provider.replies} replies; peak {peak:.0f} MiB; growth {max(growth, default=1):.2f}")
    assert not FULL or max(growth) < 1.25
