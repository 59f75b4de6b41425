import csv

import pytest

import podium
from podium.batch.job import Job, open_batch
from podium.batch.runner import Runner

_JOB = ("flow", "prompt", "parallel", "retry_failed", "rerun_edited", "sheet")


class Batches:
    """Runs `rows.csv` into `out.csv` in this process, with a tool that pays."""

    def __init__(self, place):
        self.place, self.paid, self.told, self.down = place, [], [], set()

    def session(self):
        def pay(id: str) -> str:
            """Pay."""
            self.paid.append(id)
            return f"paid {id}"

        def mail(id: str) -> str:
            """Mail."""
            if id in self.down:
                raise RuntimeError("The mail server is down.")
            return f"mailed {id}"

        return podium.Session(self.place.root, env=self.place.env, tools=[pay, mail])

    async def run(self, source="rows.csv", out="out.csv", report=lambda *_: None, **options):
        own = {name: options.pop(name) for name in _JOB if name in options}
        job = Job(str(self.place.root / source), str(self.place.root / out), **own, options=options)
        async with self.session() as session:
            session.subscribe(self.told.append)
            async with open_batch(session, job) as batch:
                return await Runner(batch, report).run()

    def results(self):
        with (self.place.root / "out.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def statuses(self):
        return [row["status"] for row in self.results()]

    def flow(self, *, approve=False):
        given = {"id": "{{ input.id }}"}
        steps = [
            {"step": "pay", "tool": "python__pay", "arguments": given, "approve": approve},
            {"step": "mail", "tool": "python__mail", "arguments": given, "needs": ["pay"]},
        ]
        return str(self.place.write("flow.json", {"flow": "refund", "steps": steps}))


@pytest.fixture
def batches(place):
    return Batches(place)
