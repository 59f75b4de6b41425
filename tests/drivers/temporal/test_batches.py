import csv

import pytest

import podium
from podium.batch.job import Job, open_batch
from podium.batch.runner import Runner
from tests.support.endpoint import say


@pytest.mark.slow
async def test_rows_spread_over_the_workers(place, clustered, model, hire):
    endpoint = model(lambda seen: say("Done.", delay=0.3))
    for name in ("one", "two"):
        await hire(place, name=name)
    place.write("rows.csv", "id\n" + "".join(f"{n}\n" for n in range(16)))
    paths = (str(place.root / name) for name in ("rows.csv", "out.csv"))
    job = Job(*paths, prompt="Row {{ input.id }}", parallel=8, options={"max_calls": 100})
    async with podium.Session(place.root, env=place.env) as session:
        for _ in range(2):
            async with open_batch(session, job) as batch:
                assert (await Runner(batch).run()).counts == {"completed": 16}
        runs = [await session.open(row["run"]) for row in csv.DictReader(place.read("out.csv").splitlines())]
        assert {run.state.root.worker for run in runs} == {"one", "two"}
    assert len(endpoint.requests) == 16
