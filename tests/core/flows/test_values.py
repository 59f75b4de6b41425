"""What passes into a flow and between its steps: nothing is missed, cut or altered unseen."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from podium.core import flow_inputs
from podium.core.errors import UsageError
from podium.core.steps import Flow, FlowBundle
from tests.core.flows.kit import read, run_saved, shell, task, write
from tests.support.endpoint import call
from tests.support.harness import statuses


def lacking(*steps, given=None, inner=()):
    flows = {name: Flow(flow=name, steps=each) for name, each in (("outer", steps), ("inner", inner))}
    return [gap.name for gap in flow_inputs.gaps(FlowBundle(main="outer", flows=flows), given)]


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("{{ steps.a.data.n * input.rate }} {{ input['to'] | upper }}", ["input.rate", "input.to"]),
        ("{{ input.order.id }} {{ input.order.sum }} {{ input.tags[0] }}", ["input.order.sum"]),
        ("{{ input.x.strip() }} {{ input.order.keys() }} {{ input.get('y') }}", ["input.x"]),
        ("{% for x in input.rows %}{{ input.y }}{% endfor %}", ["input.rows"]),
        ("{{ input.x | default(1) }} {{ input.y if input.y is defined else 2 }}", []),
        ("{% if input.x is defined and input.x %}{{ input.x }}{% endif %}", []),
        ("{{ input.order or input.x }} {{ input[steps.a.result] }}", []),
        ("{% set input = {'x': 1} %}{{ input.x }}", []),
        ("{% raw %}{{ input.x }}{% endraw %}", []),
    ],
)
def test_input_is_missed_only_where_it_is_read_unguarded(template, names):
    given = {"order": {"id": 7}, "tags": ["a"]}
    assert lacking(read("a"), write("b", template, needs=["a"]), given=given) == names


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({"next": "b"}, {}, ["input.x"]),
        ({"next": "b", "when": False}, {"when": "input.on"}, ["input.x"]),
        ({"next": "b"}, {"when": "not input.on"}, []),
        ({"next": "b"}, {"when": "input.x is defined"}, []),
        ({"next": "b"}, {"when": "steps.a.data > input.most"}, ["input.most"]),
        ({"next": "b"}, {"for_each": "input.none"}, []),
        ({"on_fail": "b"}, {}, []),
    ],
)
def test_input_is_missed_only_by_a_step_that_is_sure_to_want_it(first, second, names):
    steps = read("a", **first), write("b", "{{ input.x }}", **second)
    assert lacking(*steps, given={"on": True, "none": []}) == names


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({}, ["input.user"]),
        ({"arguments": {"user": "{{ steps.a.data }}"}}, []),
        ({"arguments": {"usr": "{{ steps.a.data }}"}}, ["input.user"]),
        ({"for_each": "input.rows"}, ["input.user.id"]),
        ({"for_each": "steps.a.data"}, []),
    ],
)
def test_the_input_of_a_sub_flow_is_followed(fields, names):
    steps = read("a"), {"step": "b", "flow": "inner", "needs": ["a"], **fields}
    given = {"rows": [{"user": {"id": 1}}, {"user": {}}]}
    assert lacking(*steps, given=given, inner=[write("c", "{{ input.user.id }}")]) == names


async def test_missing_input_is_refused_before_any_step_has_an_effect(place, open_team):
    team = await open_team()
    steps = write("a", "A", next="b"), write("b", "{{ input.order }}")
    with pytest.raises(UsageError, match=r"flow.json:\d+: Step 'b' uses input.order.* Did you mean 'ordr'"):
        await team.flow(*steps, given={"ordr": 7}, yes=True)
    assert not (place.root / "a").exists()


async def test_the_orchestrator_is_told_what_input_a_flow_lacks(place, model, open_team):
    place.write(".podium/flows/f.json", {"steps": [write("a", "A", next="b"), write("b", "{{ input.x }}")]})
    endpoint = model([call("run_flow", name="f"), "I need x."])
    await (await open_team()).ask("Run it.", yes=True)
    assert "uses input.x" in endpoint.requests[1].results[0] and not (place.root / "a").exists()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"step": "b", "tool": "files__read", "arguments": {"path": "a", "ofset": 2}}, "mean 'offset'"),
        (read("b", when="steps.a.result == 0", needs="a"), "write steps.a.data"),
        (write("b", 1.5), "Put it in quotes"),
        (write("b", "{{ input.due-date }}"), r"as \['due-date'\]"),
        ({"step": "b", "tool": "Bash"}, "Did you mean 'shell__run'"),
        ({"step": "b", "run": "ls"}, "tool: shell__run"),
        (read("b", next=["a"]), "give each of them `needs`"),
    ],
)
async def test_a_slip_is_refused_with_its_mending(open_team, step, cause):
    with pytest.raises(UsageError, match=cause):
        await (await open_team()).flow(read("a"), step)


async def test_a_fan_out_keeps_each_result_as_it_was_printed(open_team):
    items = ["1.10", "1.5", "7", "007", "word", '{"a": 1}']
    shown = await (await open_team()).flow(shell("a", "echo {{ item }}", for_each=items), yes=True)
    assert json.loads(shown["answer"]) == ["1.10", 1.5, 7, "007", "word", {"a": 1}]


async def test_a_version_in_a_list_is_not_rounded(place, open_team):
    step = "{step: a, tool: shell__run, arguments: {command: 'echo v{{ item }}'}, for_each: [3.9, 3.10]}"
    place.write(".podium/flows/f.yaml", f"steps: [{step}]")
    assert (await run_saved(await open_team(), "f", yes=True))["answer"] == '["v3.9", "v3.10"]'


async def test_part_of_a_file_does_not_pass_for_all_of_it(place, open_team):
    place.write("a", "[\n" + "1,\n" * 30 + "1]")
    shown = await (await open_team()).flow(
        {"step": "a", "tool": "files__read", "arguments": {"path": "a", "limit": 10}},
        write("copy", "{{ steps.a.result }}", needs="a"),
        write("count", "{{ steps.a.data | length }}", needs="a"),
        write("head", "{{ steps.a.result[:1] }}", needs="a"),
        yes=True,
    )
    assert statuses(shown) == {"a": "completed", "copy": "failed", "count": "failed", "head": "completed"}
    for step in ("copy", "count"):
        assert "is not whole: Lines 1-10 of 32." in task(shown, step)["result"]


@pytest.mark.parametrize(
    ("tool", "arguments", "items"),
    [
        ("shell__run", {"command": "seq 300000"}, "result.splitlines()[-2:]"),
        ("database__query", {"sql": "SELECT hex(zeroblob(20000))"}, "data.rows"),
        ("files__search", {"pattern": "x", "path": "lines"}, "result.splitlines()"),
        (
            "database__query",
            {"sql": "SELECT value FROM json_each(?)", "parameters": [str([0] * 1001)]},
            "data.rows",
        ),
    ],
)
async def test_part_of_a_list_is_not_fanned_out(place, open_team, tool, arguments, items):
    with closing(sqlite3.connect(place.root / "db")) as database:
        database.execute("CREATE TABLE t (n)")
    place.write("lines", "x\n" * 300)
    place.configure('[database]\npath = "db"')
    steps = (
        {"step": "a", "tool": tool, "arguments": arguments},
        read("b", needs="a", for_each=f"steps.a.{items}"),
    )
    shown = await (await open_team()).flow(*steps, yes=True)
    assert len(shown["tasks"]) == 2 and "step 'a' is not whole" in task(shown, "b")["result"]


async def test_part_of_a_table_is_not_passed_on_as_data(place, open_team):
    place.configure('[database]\npath = "db"')
    sqlite3.connect(place.root / "db").close()
    arguments = {"sql": "SELECT value FROM json_each(?)", "parameters": [str([0] * 1001)]}
    shown = await (await open_team()).flow(
        {"step": "a", "tool": "database__query", "arguments": arguments},
        write("count", "{{ steps.a.data.rows | length }} rows", needs="a"),
        write("status", "{{ steps.a.status }}", needs="a"),
        yes=True,
    )
    assert statuses(shown) == {"a": "completed", "count": "failed", "status": "completed"}


@pytest.mark.parametrize("around", [{"flow": "part.json"}, {"flow": "part.json", "for_each": [{}]}])
async def test_a_cut_is_known_beyond_a_sub_flow_or_a_fan_out(place, open_team, around):
    place.write("a", "1\n2\n")
    part = {"step": "a", "tool": "files__read", "arguments": {"path": "a", "limit": 1}}
    place.write("part.json", {"steps": [part]})
    steps = {"step": "a", **around}, write("copy", "= {{ steps.a.result }}", needs="a")
    shown = await (await open_team()).flow(*steps, yes=True)
    assert "is not whole: Lines 1-1 of 2." in task(shown, "copy")["result"]


async def test_a_result_that_only_quotes_a_cut_is_whole(place, open_team):
    place.write("log", "[12 bytes of output left out]\n")
    steps = shell("a", "cat log"), write("copy", "{{ steps.a.result }}", needs="a")
    assert (await (await open_team()).flow(*steps, yes=True))["status"] == "completed"


async def test_a_commands_warnings_are_not_its_data(place, open_team):
    noisy = "echo careful >&2; echo '[1, 2]'"
    place.write("sub.json", {"steps": [shell("a", noisy)]})
    both = "{{ steps.a.data[1] }} {{ steps.a.output }} {{ steps.sub.data[0] }} {{ steps.each.data }}"
    shown = await (await open_team()).flow(
        shell("a", noisy),
        shell("each", noisy, for_each=[0]),
        {"step": "sub", "flow": "sub.json"},
        write("b", both, needs=["a", "sub", "each"]),
        yes=True,
    )
    assert "careful" in task(shown, "a")["result"] and place.read("b") == "2 [1, 2] 1 [[1, 2]]"


async def test_a_handler_can_read_the_data_of_a_command_that_failed(place, open_team):
    steps = shell("lint", "echo '[7]'; exit 1", on_fail="b"), write("b", "line {{ steps.lint.data[0] }}")
    await (await open_team()).flow(*steps, yes=True)
    assert place.read("b") == "line 7"


@pytest.mark.parametrize("arguments", [{"glob": "*.txt"}, {"pattern": "ab+sent"}])
async def test_finding_nothing_is_an_empty_list(open_team, arguments):
    find = {"step": "a", "tool": f"files__{'list' if 'glob' in arguments else 'search'}"}
    steps = find | {"arguments": arguments}, read("b", needs="a", for_each="steps.a.output.splitlines()")
    assert (await (await open_team()).flow(*steps))["answer"] == "[]"


@pytest.mark.slow
async def test_structured_content_beside_prose_is_the_data(place, open_team):
    server = """
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent
server = MCPServer("stock")
@server.tool()
def count() -> CallToolResult:
    prose = TextContent(type="text", text="Three are left.")
    return CallToolResult(content=[prose], structured_content={"left": 3})
server.run()
"""
    place.write("stock.py", server)
    place.write(".mcp.json", {"mcpServers": {"stock": {"command": sys.executable, "args": ["stock.py"]}}})
    place.trust()
    note = write("b", "{{ steps.a.data.left }}: {{ steps.a.result }}", needs="a")
    await (await open_team()).flow({"step": "a", "tool": "stock__count"}, note, yes=True)
    assert place.read("b") == "3: Three are left."
