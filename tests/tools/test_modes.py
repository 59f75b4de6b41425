"""The three modes, through real runs."""

import pytest

import podium
from podium.core import commands
from podium.core.errors import UsageError
from podium_servers.shell import sandbox
from tests.support.endpoint import call, say

needs_sandbox = pytest.mark.skipif(not sandbox.available(), reason="no sandbox runs here")
WRITE = call("files__write", path="a.txt", content="a")
TOUCH = call("shell__run", command="touch b.txt")


def session(place, **options):
    return podium.Session(place.root, env=place.env, **options)


async def result(place, **options):
    async with session(place, **options) as opened:
        run = await opened.start("Go.")
        return await run.result(), run.state


@needs_sandbox
async def test_edit_runs_changes_and_sandboxed_commands_unasked(place, model):
    model([WRITE, TOUCH, call("web__fetch", url="http://127.0.0.1:9/")])
    _, state = await result(place, mode="edit")
    assert (place.root / "a.txt").exists() and (place.root / "b.txt").exists()
    assert [each.decision and each.decision.rule for each in state.calls.values()] == [
        *["mode(edit)"] * 2,
        None,
    ]


@pytest.mark.parametrize(
    ("toml", "first", "status"),
    [
        ("[sandbox]\nenabled = false", TOUCH, "waiting"),
        ('[permissions]\nask = ["files__write(a.txt)"]', WRITE, "waiting"),
        ('[permissions]\ndeny = ["shell__run(touch *)"]', TOUCH, "denied"),
        ('[permissions]\ndeny = ["shell__run(touch *)"]', call("shell__run", command="$T b.txt"), "waiting"),
    ],
)
async def test_edit_yields_to_rules_and_to_a_missing_sandbox(place, model, toml, first, status):
    model([first, say("Done.")])
    place.configure(toml)
    _, state = await result(place, mode="edit")
    assert state.calls["c1"].status == status and not list(place.root.glob("*.txt"))


async def test_plan_changes_nothing_whatever_is_allowed(place, model):
    model([WRITE, TOUCH, call("remember", text="x"), call("files__read", path="seen.md"), say("A plan.")])
    place.write("seen.md", "text")
    place.configure('[permissions]\nallow = ["*", "access"]')
    done, state = await result(place, mode="plan", yes=True)
    assert done.answer == "A plan." and not list(place.root.glob("*.txt"))
    assert [each.status == "done" for each in state.calls.values()] == [False, False, False, True]


@pytest.mark.parametrize(("mode", "yes", "written"), [("plan", True, False), ("edit", False, True)])
async def test_a_new_mode_reaches_the_call_that_waits(place, model, mode, yes, written):
    model([WRITE, say("Done.")])
    assert (await result(place))[0].status == "waiting"
    async with session(place) as opened:
        assert (await (await opened.open("last", mode=mode, yes=yes)).result()).status == "completed"
    assert (place.root / "a.txt").exists() == written


async def test_passing_through_edit_approves_nothing(place, model):
    model([WRITE])
    async with session(place) as opened:
        run = await opened.start("Go.")
        await run.result()
        await run.submit(commands.Configure(mode="edit"))
        assert run.state.mode == "edit" and list(run.state.requests) == ["c1"]


def test_an_unknown_mode_is_refused(place):
    with pytest.raises(UsageError, match=r"no mode 'edti'.*Use ask, edit or plan"):
        session(place, mode="edti")
