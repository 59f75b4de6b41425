import pytest

from podium.core.errors import UsageError
from tests.support.repository import Repository, run_flow, shell

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


async def test_worktrees_need_workers_that_share_the_workspace(place, clustered, hire, open_team, tmp_path):
    repo = Repository(place).init({"a.txt": "a\n", ".gitignore": "flow.json\n"})
    steps = [shell(name, f"git log -1 --format=%an > {name}") for name in "xyz"]
    await hire(place)
    with pytest.raises(UsageError, match="--shared-workspace"):
        await run_flow(await open_team(), *steps)

    for name in ("one", "two"):
        place.env["PODIUM_HOME"] = str(tmp_path / name)
        await hire(place, shared=True, name=name)
    shown = await run_flow(await open_team(), *steps, shell("all", "cat x y z > all", needs=list("xyz")))
    assert repo.read(shown, "all").splitlines() == ["Tess Ter"] * 3 and len(repo.subjects(shown)) == 4
    assert {task["worker"] for task in shown["tasks"]} <= {"one", "two"} and not repo.git("status", "-s")
