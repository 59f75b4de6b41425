import pytest

import podium
from tests.support.endpoint import call


@pytest.mark.slow
async def test_a_worker_runs_a_commands_lines_and_reads_the_instructions(place, clustered, model, hire):
    place.write("CLAUDE.md", "@style.md")
    place.write("style.md", "Use tabs.")
    place.write(".claude/rules/logs.md", "---\npaths: log\n---\nLogs are append-only.")
    place.write(
        ".claude/commands/go.md",
        "---\nallowed-tools: Bash(echo:*)\n---\nFirst: !`echo $0`. Then: !`echo once | tee -a log`.",
    )
    place.trust()
    endpoint = model([call("files__read", path="log"), "Done."])
    await hire(place, name="one")
    async with podium.Session(place.root, env=place.env) as session:
        run = await session.start(command="/go plum")
        (waiting,) = (await run.result()).waiting
        await run.approve(waiting.id)
        assert (await run.result()).answer == "Done." and run.state.root.worker == "one"
    first, second = endpoint.requests
    assert "First: plum. Then: once." in first.first_user and "Use tabs." in first.system
    assert place.read("log") == "once\n" and "append-only" in second.results[0]
