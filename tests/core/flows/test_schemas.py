import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, field_validator

import podium
from podium.core import commands, schemas
from podium.core.errors import UsageError
from tests.core.flows.kit import agent, read, run_saved, shell, task, word, write
from tests.support.endpoint import call, refuse
from tests.support.harness import statuses

TRIAGE = {
    "type": "object",
    "properties": {"action": {"enum": ["refund", "reply"]}, "cents": {"type": "integer"}},
    "required": ["action", "cents"],
}
RIGHT, WRONG = {"action": "refund", "cents": 900}, {"action": "Refund", "cents": "900"}
PAY = write(
    "pay", "{{ steps.triage.data.cents }}", needs="triage", when="steps.triage.data.action == 'refund'"
)


async def test_a_wrong_shape_goes_back_with_its_errors_and_the_request_only_grows(place, model, open_team):
    endpoint = model(["I would refund it.", json.dumps(WRONG), f"```json\n{json.dumps(RIGHT)}\n```"])
    shown = await (await open_team()).flow(agent("triage", schema=TRIAGE), PAY, yes=True)
    assert place.read("pay") == "900"
    assert (task(shown, "triage")["data"], task(shown, "triage")["attempt"]) == (RIGHT, 1)
    first, second, third = endpoint.requests
    assert json.dumps(TRIAGE) in first.user and "It is not JSON" in second.user
    assert "$.action: 'Refund' is not one of ['refund', 'reply']" in third.user
    assert "$.cents: '900' is not of type 'integer'" in third.user
    assert third.messages[: len(second.messages)] == second.messages and third.system == first.system


async def test_repairs_are_bounded_and_then_retries_on_fail_and_retry_apply(place, model, open_team):
    answer = [WRONG]
    endpoint = model(lambda seen: json.dumps(answer[0]))
    team = await open_team()
    step = agent("triage", schema=TRIAGE, retries=1, retry_delay=0, on_fail="tell")
    shown = await team.flow(
        step, PAY, write("tell", "{{ steps.triage.data }}: {{ steps.triage.result }}"), yes=True
    )
    assert statuses(shown) == {"triage": "failed", "pay": "skipped", "tell": "completed"}
    assert len(endpoint.requests) == 6
    assert place.read("tell").startswith("null: The result does not fit its schema after 2 repairs")

    assert (await team.flow(agent("triage", schema=TRIAGE), PAY, yes=True))["status"] == "failed"
    answer[0] = RIGHT
    assert (await team.send(commands.Retry(task="triage")))["status"] == "completed"
    assert place.read("pay") == "900"


async def test_tools_items_and_sub_flows_are_checked_too(place, open_team):
    place.write("a", RIGHT), place.write("b", WRONG), place.write("c", "refund\n")
    place.write("part.json", {"steps": [read("b")]})
    place.write("triage.schema.json", TRIAGE)
    shown = await (await open_team()).flow(
        read("each", "{{ item }}", for_each=["a", "b"], schema="triage.schema.json"),
        read("word", "c", schema={"enum": ["refund"]}),
        {"step": "sub", "flow": "part.json", "schema": TRIAGE},
    )
    assert task(shown, "each[0]")["data"] == RIGHT and task(shown, "word")["data"] == "refund"
    assert "Step 'each[1]' (b) failed: The result does not fit" in task(shown, "each")["result"]
    assert (task(shown, "sub")["status"], task(shown, "b")["status"]) == ("failed", "completed")


async def test_a_pydantic_models_own_validators_refuse_a_result(place, model):
    class Refund(BaseModel):
        cents: int

        @field_validator("cents")
        @classmethod
        def whole_dollars(cls, cents):
            assert cents % 100 == 0, "whole dollars only"
            return cents

    model(['{"cents": 200}', '{"cents": 250}'])
    async with podium.Session(place.root, env=place.env) as session:
        assert (await (await session.start("Refund", schema=Refund)).result()).data == {"cents": 200}
        run = await session.start("Refund", schema=Refund)
        with pytest.raises(
            podium.PodiumError, match=f"(?s)Run {run.id} completed, but Refund.*whole dollars"
        ):
            await run.result()
        await run.close()
        assert (await (await session.open(run.id)).result()).data == {"cents": 250}


async def test_a_run_takes_a_pydantic_model_or_a_file(place, model):
    class Line(BaseModel):
        cents: int

    class Ticket(BaseModel):
        action: Literal["refund", "reply"]
        lines: list[Line]

    right = {"action": "reply", "lines": [{"cents": 1}]}
    endpoint = model(['{"action": "reply", "lines": [{}]}', json.dumps(right), *[json.dumps(WRONG)] * 3])
    async with podium.Session(place.root, env=place.env) as session:
        result = await (await session.start("Sort it", schema=Ticket)).result()
        assert result.data == right and "$.lines[0]: 'cents' is a required" in endpoint.requests[1].user
        result = await (await session.start("Sort it", schema=place.write("s.json", TRIAGE))).result()
        assert (result.status, result.data) == ("failed", None)
        for bad, cause in (
            (int, "JSON object"),
            ({"name": "string"}, "no keyword"),
            ("none.json", "none.json"),
        ):
            with pytest.raises(UsageError, match=cause):
                await session.start("Sort it", schema=bad)


@pytest.mark.slow
def test_the_command_line_takes_a_schema_file(place, model):
    model([json.dumps(WRONG), json.dumps(RIGHT)])
    (place.root / "s.json").write_text(json.dumps(TRIAGE), encoding="utf-8-sig")
    assert json.loads(place.podium("run", "Sort it", "--schema", "s.json").stdout) == RIGHT
    assert place.show()["data"] == RIGHT
    place.write("s.json", '{"type":\n"objet"}')
    assert "s.json" in place.podium("run", "Sort it", "--schema", "s.json", code=2).stderr


async def test_a_delegation_returns_a_value_that_fits(model, open_team):
    def script(seen):
        if word(seen) == "sort":
            return json.dumps(RIGHT if len(seen.messages) > 1 else WRONG)
        schema = [{"$ref": "other.json"}, TRIAGE, None][len(seen.results)]
        return call("delegate", agent="writer", task="sort it", schema=schema) if schema else "Done."

    endpoint = model(script)
    await (await open_team()).ask("Go")
    refused, result = endpoint.requests[-1].results
    assert "nothing is fetched" in refused and json.loads(result) == RIGHT


HEAD = f"""input_schema: {{properties: {{order: {{type: integer}}, rows: {{type: array, items: {{$ref: "#/$defs/r"}}}}}}, $defs: {{r: {{properties: {{id: {{}}}}}}}}}}
steps:
  - {{step: triage, agent: writer, schema: {json.dumps(TRIAGE)}}}
  - step: pay
    agent: writer
    needs: triage
"""  # noqa: E501


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("task: '{{ steps.triage.data.cent }}'", "no field 'cent' in its schema. Did you mean 'cents'?"),
        ("approve: steps.triage.data['sum'] > 1", "no field 'sum' in its schema. It has action, cents."),
        ("when: steps.triage.data.action == 'Refund'", "is never 'Refund'"),
        ("when: steps.triage.data.action in ['reply', 'x']", "is never 'x'"),
        ("task: '{{ input.order.id }}'", "input.order is of type integer"),
        ("task: '{{ item.name }}'\n    for_each: input.rows", "item has no field 'name'"),
        ("schema: {type: objet}", "not a valid JSON Schema"),
        ("schema: {type: object, propertes: {}}", "Did you mean 'properties'?"),
        ("schema: {items: {$ref: other.json}}", "nothing is fetched"),
        ("schema: missing.json", "missing.json"),
        ("shema: {type: object}", "Did you mean 'schema'?"),
        ("task: '{{ steps.triage.data.get(\"x\") }} {{ steps.triage.data.action.upper()[:2] }}'", None),
        ("task: '{% for item in input.rows %}{{ item.id }}{% endfor %} {{ input.rows[0].id }}'", None),
    ],
)
async def test_a_mistake_is_refused_at_load_with_its_line(place, open_team, line, complaint):
    path = place.write("f.yaml", f"{HEAD}    {line}\n")
    workspace = (await open_team()).driver.runtime.workspace
    if complaint is None:
        assert workspace.flow(path).main == "f"
        return
    with pytest.raises(UsageError) as refused:
        workspace.flow(path)
    assert str(refused.value).startswith("f.yaml:7: ") and complaint in str(refused.value)


def test_a_reference_to_a_file_is_not_followed_even_if_it_was_stored(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    (error,) = schemas.errors({"$ref": (tmp_path / "any.json").as_uri()}, 1)
    assert "cannot be applied" in error


async def test_a_row_of_text_is_typed_by_the_input_schema(place, open_team):
    fields = {
        "order": {"type": "integer"},
        "zip": {"type": "string"},
        "rush": {"type": "boolean", "default": False},
    }
    schema = {"type": "object", "properties": fields, "required": ["order"]}
    place.write(".podium/flows/row.json", {"input_schema": schema, "steps": [write("out", "={{ input }}")]})
    team = await open_team()
    await run_saved(team, "row", {"order": " 01002 ", "zip": "007", "rush": "", "more": "x"}, yes=True)
    assert json.loads(place.read("out")[1:]) == {"order": 1002, "zip": "007", "rush": False, "more": "x"}
    for row, cause in (({"order": "1,002"}, "'1,002' is not of type 'integer'"), ({"order": ""}, "required")):
        with pytest.raises(UsageError, match=cause):
            await run_saved(team, "row", row)
    rows = [{"order": "x"}, {"order": "7", "rush": "YES"}]
    shown = await team.flow({"step": "each", "flow": "row", "for_each": rows}, yes=True)
    assert "does not fit the schema of the flow 'row'" in task(shown, "each[0]")["result"]
    assert json.loads(place.read("out")[1:]) == {"order": 7, "rush": True}


@given(
    st.fixed_dictionaries(
        {"n": st.integers(), "b": st.booleans(), "s": st.text(), "l": st.lists(st.integers())}
    )
)
def test_a_value_and_its_row_of_text_conform_to_the_same(value):
    kinds = {"n": "integer", "b": "boolean", "s": "string", "l": "array"}
    schema = {"properties": {name: {"type": kind} for name, kind in kinds.items()}}
    row = {name: item if name == "s" else json.dumps(item) for name, item in value.items()}
    assert schemas.conform(schema, row) == schemas.conform(schema, value) == value


async def test_a_check_reads_the_answer_on_stdin(place, model, open_team):
    endpoint = model(["a draft", "the final text"])
    team = await open_team()
    shown = await team.flow(agent("a", check="grep -qx 'the final text'"), yes=True)
    assert shown["status"] == "completed" and len(endpoint.requests) == 2
    big = shell("big", "seq 40000; echo noise >&2", check="test $(wc -l) = 40000")
    assert (await team.flow(big, shell("unread", "seq 40000", check="true"), yes=True))[
        "status"
    ] == "completed"


@pytest.mark.parametrize(
    "refusal",
    [
        refuse(400, "The response was filtered due to the prompt triggering our content management policy."),
        refuse(400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy."),
        refuse(403, "Your input was flagged"),
    ],
)
async def test_a_content_filter_fails_that_item_by_name(place, model, open_team, refusal):
    endpoint = model(lambda seen: refusal if "T-2" in seen.first_user else "Fine.")
    tickets = [{"id": f"T-{number}"} for number in range(4)]
    shown = await (await open_team()).flow(
        agent("each", task="{{ item.id }}", for_each=tickets, on_fail="tell"),
        write("tell", "{{ steps.each.result }}"),
        yes=True,
    )
    assert shown["status"] == "completed" and len(endpoint.requests) == 4
    assert [name for name, status in statuses(shown).items() if status == "failed"] == ["each", "each[2]"]
    assert place.read("tell").startswith("Step 'each[2]' (T-2) failed") and "its content" in place.read(
        "tell"
    )


async def test_any_other_refusal_still_interrupts_the_run(model, open_team):
    model(lambda seen: refuse(400, "Unknown parameter: foo"))
    assert (await (await open_team()).flow(agent("a")))["status"] == "interrupted"


@pytest.mark.parametrize("nested", [False, True])
async def test_a_budget_finishes_whole_items_of_a_fan_out(place, model, open_team, nested):
    model(lambda seen: "Fine.")
    place.configure("[limits]\nparallel = 2")
    place.write("one.json", {"steps": [agent("a", next="b"), agent("b", next="c"), agent("c")]})
    place.write("five.json", {"steps": [{"step": "in", "flow": "one.json", "for_each": [*range(5)]}]})
    each = {"step": "each", "flow": "five.json" if nested else "one.json", "for_each": [*range(20)]}
    shown = await (await open_team()).flow(each, calls=21)
    done = [each["step"] for each in shown["tasks"] if each["status"] == "completed"]
    assert shown["status"] == "waiting" and done.count("c") >= 6 and done.count("a") - done.count("c") <= 2


async def test_a_provider_with_structured_output_is_given_the_schema(place, model, open_team):
    endpoint = model([json.dumps(WRONG), json.dumps(RIGHT)], "anthropic")
    place.env["PODIUM_MODEL"] = "anthropic/claude-sonnet-5-5"
    assert (await (await open_team()).flow(agent("triage", schema=TRIAGE)))["data"] == RIGHT
    first, second = (seen.body["output_config"]["format"] for seen in endpoint.requests)
    assert first == second and first["schema"]["required"] == ["action", "cents"]
