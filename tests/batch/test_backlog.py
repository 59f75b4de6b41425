import re
import shlex
from pathlib import Path

import pytest

from tests.support.endpoint import call
from tests.support.harness import wait_for
from tests.support.repository import Repository

PAGE = (Path(__file__).parents[2] / "docs/reference/batches.md").read_text()


@pytest.mark.slow
def test_the_manuals_backlog_gives_one_branch_for_each_task(place, batches, model):
    def script(seen):
        """It claims to be done at first, so `--until` must send it back."""
        name = re.search(r"\w+\.sh", seen.first_user)[0]
        sent_back = len(seen.texts("user")) > 1 and seen.texts("assistant") and not seen.results
        return call("files__write", path=name, content="echo hi\n") if sent_back else "Done."

    model(script)
    table, command = re.search(r"```csv\n(.*?)```\s*```sh\n(.*?)```", PAGE, re.S).groups()
    repository = Repository(place).init({"backlog.csv": table})
    place.podium(*shlex.split(command.replace("night.csv", "out.csv"))[1:])
    wait_for(lambda: not {"pending", "running"} & set(batches.statuses()))
    assert batches.statuses() == ["completed"] * 2, batches.results()
    for row in batches.results():
        assert repository.files({"branch": f"podium/{row['run']}"}) == {"backlog.csv", row["test"]}
        assert not (place.root / row["test"]).exists()
