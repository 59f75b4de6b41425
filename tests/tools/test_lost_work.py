"""A model's write never destroys what the model has not seen."""

import pytest

from podium.core import commands
from podium.tools import lost_work
from podium.tools.base import Refusal
from tests.support.endpoint import Reply, call

ROWS = "".join(f"{n}\n" for n in range(2_600))
FUNCTIONS = "".join(f"def f{n}():\n    return {n}\n\n" for n in range(30))


def read(**more):
    return call("files__read", path="a.txt", **more)


def write(content):
    return call("files__write", path="./a.txt", content=content)


def edit(old, new, **more):
    return call("files__edit", path="a.txt", old=old, new=new, **more)


def calls(*replies):
    return Reply(calls=tuple(each.calls[0] for each in replies))


def ends(shown):
    return [each["status"] for each in shown["tool_calls"]]


@pytest.mark.parametrize(
    ("saved", "shown"), [("a\nb\nmine\n", "+mine"), ("a\n", "-b"), ("a\nb\nb\n", "+b"), ("b\na\n", "+b")]
)
async def test_a_stale_write_is_refused_with_the_change_and_the_next_one_lands(
    place, model, open_team, saved, shown
):
    place.write("a.txt", "a\nb\n")
    endpoint = model([read(), "read", write("a\nb\nc\n"), write("merged\n"), "ok"])
    team = await open_team()
    await team.ask("Read it", yes=True)
    place.write("a.txt", saved)
    assert ends(await team.say("Add c")) == ["done", "failed", "done"]
    assert f"\n{shown}\n" in endpoint.requests[3].results[-1] and place.read("a.txt") == "merged\n"


@pytest.mark.slow
def test_what_was_attached_is_remembered_by_the_next_process(place, model):
    place.write("a.txt", "a\n")
    endpoint = model(["seen", write("a\nb\n"), "ok"])
    place.podium("run", "See @a.txt")
    place.write("a.txt", "a\nmine\n")
    place.podium("run", "--continue", "last", "--yes", "Add b")
    assert place.read("a.txt") == "a\nmine\n" and "+mine" in endpoint.requests[2].results[-1]


async def test_a_partly_read_file_is_written_only_once_the_rest_is_read(place, model, open_team):
    place.write("a.txt", ROWS)
    short = write(ROWS[: ROWS.index("2000")])
    # The second write is made before the model has seen the result of the read beside it.
    endpoint = model([read(), short, calls(read(offset=2001), short), short, "ok"])
    shown = await (await open_team()).ask("go", yes=True)
    assert ends(shown) == ["done", "failed", "done", "failed", "done"]
    assert "600 lines" in (said := endpoint.requests[2].results[-1]) and "offset=2001" in said


async def test_a_long_line_is_read_in_pieces_that_each_fit(place, model, open_team):
    place.write("a.txt", "x" * 30_000)
    endpoint = model([read(), write("y"), read(column=23_601), write("y"), "ok"])
    assert ends(await (await open_team()).ask("go", yes=True)) == ["done", "failed", "done", "done"]
    first = endpoint.requests[1].results[0]
    assert "offset=1, column=23601" in first and "read_resource" not in first


@pytest.mark.parametrize(
    "script",
    [
        [write("new\n")],
        [read(), edit("a", "x\ny"), write("z\n"), write("again\n")],
        [read(limit=1), write("A\nb\n")],
        [read(), calls(edit("a", "x"), write("z\n"))],
    ],
    ids=["never read", "own changes", "keeps the unread", "one reply"],
)
async def test_writes_that_lose_nothing_unseen_land(place, model, open_team, script):
    (place.root / "a.txt").write_bytes(b"\xef\xbb\xbfa\r\nb")
    model([*script, "ok"])
    assert set(ends(await (await open_team()).ask("go", yes=True))) == {"done"}


async def test_a_flow_reads_plain_text_and_writes_what_it_likes(place, open_team):
    place.write("a.txt", FUNCTIONS)
    content = "{{ steps.get.result }}# ... rest unchanged ..."
    await (await open_team()).flow(
        {"step": "get", "tool": "files__read", "arguments": {"path": "a.txt"}},
        {
            "step": "copy",
            "tool": "files__write",
            "arguments": {"path": "b.txt", "content": content},
            "needs": ["get"],
        },
        {
            "step": "put",
            "tool": "files__write",
            "arguments": {"path": "a.txt", "content": "# ..."},
            "needs": ["get"],
        },
        yes=True,
    )
    assert place.read("a.txt") == "# ..." and place.read("b.txt").startswith(FUNCTIONS)


async def test_a_placeholder_is_refused_before_anyone_is_asked(place, model, open_team):
    place.write("a.txt", FUNCTIONS)
    lazy = "def f0():\n    return 1\n\n# ... remaining functions unchanged ...\n"
    endpoint = model([write(lazy), edit(FUNCTIONS, lazy), "ok"])
    assert ends(await (await open_team()).ask("go")) == ["failed", "failed"]
    assert place.read("a.txt") == FUNCTIONS and "placeholder" in endpoint.requests[1].results[0]


@pytest.mark.parametrize(
    "line",
    [
        *("// ... existing code ...", "  # ...", "/* rest of the file stays the same */", "# Rest of file"),
        *("<!-- existing content unchanged -->", "{/* …other props */}", "[... rest of the document ...]"),
        *("-- remaining tables here", "# (tests omitted for brevity)", "... 28 more functions ..."),
    ],
)
def test_placeholders(line):
    with pytest.raises(Refusal):
        lost_work._refuse_elision("a", FUNCTIONS.split("\n"), ["x", line])
    lost_work._refuse_elision("a", [*FUNCTIONS.split("\n"), line], ["x", line])
    lost_work._refuse_elision("a", FUNCTIONS.split("\n"), [*FUNCTIONS.split("\n"), line])


@pytest.mark.parametrize(
    "line",
    [
        "...",
        "  ...rest,",
        "[...existing, x]",
        "(...rest) => {",
        "# Keep the existing order",
        "# Other options",
    ],
)
def test_code_that_only_looks_like_a_placeholder(line):
    lost_work._refuse_elision("a", FUNCTIONS.split("\n"), ["x", line])


async def test_two_approved_edits_to_one_file_both_land(place, model, open_team):
    place.write("a.txt", FUNCTIONS)
    model([calls(edit("f1(", "first("), edit("f20(", "second(")), "ok"])
    team = await open_team()
    shown = await team.ask("go")
    while shown["waiting"]:
        shown = await team.decide("approve", shown["waiting"][0]["id"])
    assert place.read("a.txt") == FUNCTIONS.replace("f1(", "first(").replace("f20(", "second(")


async def test_edits_of_parallel_steps_land_one_after_another(place, open_team):
    place.write("a.txt", FUNCTIONS)
    team = await open_team()
    changes = [{"path": "a.txt", "old": f"f{n}(", "new": f"g{n}("} for n in range(4)]
    shown = await team.flow(
        *({"step": each["new"][:2], "tool": "files__edit", "arguments": each} for each in changes)
    )
    for request in shown["waiting"]:
        await team.run.submit(commands.Decide(choice="approve", id=request["id"]))
    assert ends(await team.settled()) == ["done"] * 4 and place.read("a.txt").count("def g") == 4
    made = [each.change for each in sorted(team.run.state.calls.values(), key=lambda each: each.start.seq)]
    assert [each.before for each in made[1:]] == [each.after for each in made[:-1]]


@pytest.mark.parametrize(("saved", "more"), [("b\n", {}), ("a\na\n", {}), ("a\na\n", {"replace_all": True})])
async def test_an_approved_edit_that_would_now_do_something_else_is_refused(
    place, model, open_team, saved, more
):
    place.write("a.txt", "a\n")
    model([edit("a", "x", **more), "ok"])
    team = await open_team()
    await team.ask("go")
    place.write("a.txt", saved)
    assert ends(await team.decide("approve")) == ["failed"] and place.read("a.txt") == saved
