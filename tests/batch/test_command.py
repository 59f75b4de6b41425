"""What `podium batch` takes and prints."""

import io
import json
from collections import Counter

import pytest

from podium.batch.runner import Progress
from podium.cli.batch_run import ProgressBar, progress_line
from tests.support.endpoint import say

ASK = "Ticket {{ input.id }}"
PRICED = "anthropic"


def test_the_progress_line_has_the_share_done_the_cost_and_the_time_left():
    counts = Counter(completed=990, waiting=7, failed=3, running=4, pending=996)
    line = progress_line(Progress(counts, 1.5, 3725.2, False, ""))
    assert line == f"{'█' * 10}{'░' * 10} 1,000/2,000 · $1.5000 · 1:02:05 left · 7 waiting · 3 failed"
    assert progress_line(Progress(Counter(pending=2), None, None, False, "")) == f"{'░' * 20} 0/2"


@pytest.mark.slow
async def test_a_total_cost_finishes_whole_rows_under_a_bar(place, batches, model, monkeypatch):
    model(lambda seen: say("Done.", usage=(5000, 500)), format=PRICED)
    place.write("rows.csv", "id\n" + "".join(f"{n}\n" for n in range(8)))
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    progress = await batches.run(prompt=ASK, max_cost=0.08, report=ProgressBar())
    done = progress.counts["completed"]
    assert 2 <= done < 8 and batches.statuses() == ["completed"] * done + ["pending"] * (8 - done)
    assert progress.exit_code == 3 and progress.cost <= 0.08
    assert sum(float(row["cost"] or 0) for row in batches.results()) == pytest.approx(progress.cost)
    frames = terminal.getvalue().split("\r\x1b[K")
    assert frames[1].endswith(" 0/8") and f" {done}/8 · ${progress.cost:.4f} · " in frames[-1]
    assert frames[-1].endswith(" left") and "\n" not in terminal.getvalue()
    assert (await batches.run(prompt=ASK, max_cost=1)).exit_code == 0


async def test_seconds_are_a_total_that_counts_earlier_commands(place, batches, model):
    endpoint = model(lambda seen: "Done.")
    place.write("rows.csv", "id\na\nb\n")
    assert (await batches.run(prompt=ASK, max_seconds=600)).exit_code == 0
    async with batches.session() as session:
        spent = [(await session.open(row["run"])).state.clock.total for row in batches.results()]
    place.write("rows.csv", "id\na\nb\nc\n")
    progress = await batches.run(prompt=ASK, max_seconds=sum(spent) + max(spent) / 2)
    assert progress.exit_code == 3 and batches.statuses()[2] == "pending" and len(endpoint.requests) == 2
    assert (await batches.run(prompt=ASK, max_seconds=1200)).exit_code == 0


async def test_a_prompt_that_uses_no_cell_is_pointed_out(place, batches, model):
    model(["Done."])
    place.write("rows.csv", "id\na\n")
    await batches.run(prompt="Ticket {id}")
    assert "write {{ input['id'] }}" in "".join(filter(None, batches.told))


@pytest.mark.slow
def test_a_schema_holds_for_each_row_and_a_retry_is_advised_only_where_it_may_help(place, batches, model):
    model(lambda seen: '{"n": 1}' if "Ticket a" in seen.first_user and seen.texts("assistant") else "{}")
    place.write("rows.csv", "id\na\nb\n")
    place.write("n.json", {"type": "object", "required": ["n"]})
    command = ("batch", "rows.csv", "--prompt", ASK, "--schema", "n.json", "--out", "out.csv")
    assert "--retry-failed" in place.podium(*command, code=1).stderr
    good, bad = batches.results()
    assert json.loads(good["answer"]) == {"n": 1} and "'n' is a required property" in bad["answer"]
    assert "--retry-failed" not in place.podium(*command, "--retry-failed", code=1).stderr


@pytest.mark.parametrize(
    ("price", "limit", "warnings"),
    [("", "max_cost", 1), ("", "max_calls", 0), ("price_in = 1\nprice_out = 2", "max_cost", 0)],
)
async def test_a_cost_limit_that_cannot_count_is_told_at_the_start(
    place, batches, model, price, limit, warnings
):
    model(lambda seen: "Done.")
    place.write("rows.csv", "id\na\nb\n")
    place.write("podium.toml", f'[model_options."{place.env["PODIUM_MODEL"]}"]\n{price}\n')
    place.trust()
    assert (await batches.run(prompt=ASK, **{limit: 10})).exit_code == 0
    assert sum("the cost limit cannot count it" in str(line) for line in batches.told) == warnings
