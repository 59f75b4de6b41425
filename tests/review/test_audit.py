"""What the audit trail says about merges, and what `discard` says."""

import pytest

from podium.reports import audit
from tests.support.repository import Repository, run_flow, shell


@pytest.mark.slow
async def test_the_audit_has_each_merge_with_its_check_and_a_second_discard_says_so(place, open_team):
    Repository(place).init({".gitignore": "flow.json\npodium.toml\n"})
    place.configure("[worktree]\ncheck = 'test ! -e bad'\n")
    team = await open_team()
    run = (await run_flow(team, shell("good", "touch good"), shell("bad", "touch bad", needs=["good"])))["id"]
    merges = [entry for entry in audit.trail(team.run.state) if entry.by == "Podium"]
    assert [(entry.step, entry.action, entry.why) for entry in merges] == [
        ("good", "merged", "its check passed: test ! -e bad"),
        ("bad", "refused", "its check failed: test ! -e bad"),
    ]
    await team.run.close()
    assert "Removed" in place.podium("discard", run).stderr
    again = place.podium("discard", run).stderr
    assert "discarded already" in again and "Removed" not in again
