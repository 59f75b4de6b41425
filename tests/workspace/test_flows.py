import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core import templates
from podium.core.errors import UsageError
from podium.core.steps import Flow, FlowBundle, StepSpec
from podium.workspace import flowfile, flows
from podium.workspace.edits.library import save_flow
from podium.workspace.yaml_json import parse_yaml

REFUND = """{"flow": "refund", "steps": [
  {"step": "verify", "agent": "order-agent", "next": "risk"},
  {"step": "risk", "agent": "risk-agent", "next": "pay", "on_fail": "manual_review"},
  {"step": "pay", "agent": "payment-agent", "next": "done"}]}
"""


@pytest.mark.parametrize("name", ["a.json", "a.YML"])
def test_the_refund_flow_as_any_editor_saves_it(site, saved, name):
    site.write(f".podium/flows/{name}", saved(REFUND))
    workspace = site.load()
    expected = {"refund": Flow.model_validate_json(REFUND)}
    assert workspace.flows == expected
    assert (
        workspace.flow("refund")
        == workspace.flow(f".podium/flows/{name}")
        == FlowBundle(main="refund", flows=expected)
    )


def test_yaml_is_read_as_its_author_meant_it(site):
    text = """\
        steps:
          - &base {step: 1.10, agent: no, approve: yes}
          - <<: *base
            step: on
            task: 提交 {{ input.x }}
          - step: 007
            tool: a__b
            needs: 1.10
            when: no
            next:
            arguments:
              city: 北京
              id: {{ input.id }}
              more: [NO, 12:30, 2024-01-02, 01234, 5, 2.5, true, null]
          - {step: last, agent: a, needs: [1.10, on, 007]}
        """
    site.write("x.yaml", text)
    first, second, third, last = site.load().flow("x.yaml").flows["x"].steps
    assert (first.step, first.agent, second.step, second.approve) == ("1.10", "no", "on", True)
    assert (third.needs, third.when, last.needs) == (("1.10",), False, ("1.10", "on", "007"))
    more = ["NO", "12:30", "2024-01-02", "01234", 5, 2.5, True, None]
    assert third.arguments == {"city": "北京", "id": "{{ input.id }}", "more": more}


@pytest.mark.parametrize(
    ("tail", "line", "reason"),
    [
        ("    neds: a", 4, "Did you mean 'needs'?"),
        ("    depends_on: a", 4, "Did you mean 'needs'?"),
        ("    needs: [b]", 4, "'b', which is not a step"),
        ("    next: a", 4, "max_visits"),
        ("    retries: many", 4, "retries must be a whole number"),
        ("    agent: y", 4, "also set on line 3"),
        ("    task: {{ input.x }} now", 4, "Put quotes around a value that starts with a template"),
        ("    task: Note: this", 4, "contains ': '"),
        ('    task: "open\n\n', 4, "not valid YAML"),
        ("    check: ! grep x y", 4, "Put quotes"),
        ("\ttask: x", 4, "tabs"),
        ('    task: "{{ steps.b.result }}"', 4, "there is no step 'b'"),
        ("  - agent: y", 4, "'step' is missing"),
        ("  - step:b", 4, "a space after each colon"),
        ("  - step: b\n    flow: nowhere", 5, "no flow or file 'nowhere'"),
        ("  - step: b\n    flow: x.yaml", 5, "cannot call itself: x > x"),
        ("---\nflow: y", 4, "second document"),
        ("    task: " + "[" * 500, 4, "nested too deeply"),
    ],
)
def test_a_bad_flow_is_refused_with_file_line_and_cause(site, tail, line, reason):
    site.write("x.yaml", f"steps:\n  - step: a\n    agent: x\n{tail}")
    with pytest.raises(UsageError, match=f"^x.yaml:{line}: .*{re.escape(reason)}") as caught:
        site.load().flow("x.yaml")
    assert "\n" not in str(caught.value)


def test_aliases_cannot_multiply_without_end(site):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    site.write("x.yaml", "\n".join(["a0: &a0 x", *levels]))
    with pytest.raises(UsageError, match="too large"):
        site.load().flow("x.yaml")


def test_a_broken_saved_flow_is_a_problem_and_says_why_when_asked_for(site):
    site.write(".podium/flows/a.json", "// Ours\n" + REFUND.replace('"next": "pay"', '"next": "pey"'))
    workspace = site.load()
    assert workspace.flows == {} and "a.json:4: Skipped the flow 'refund'" in str(*workspace.problems)
    with pytest.raises(UsageError, match=r"a.json:4: .*Did you mean 'pay'"):
        workspace.flow("refund")
    with pytest.raises(UsageError, match="Did you mean 'refund'"):
        workspace.flow("refnud")


def test_two_saved_flows_cannot_share_a_name(site):
    for name in "ab":
        site.write(f".podium/flows/{name}.json", REFUND)
    with pytest.raises(UsageError, match="also used by"):
        site.load().flow("refund")


def test_sub_flows_by_name_and_path_are_bundled_and_located(site, monkeypatch):
    site.write(".podium/flows/a.json", REFUND)
    site.write("ops/parts/x.yml", "flow: part\nsteps:\n- step: a\n  flow: refund")
    site.write("ops/main.yaml", "steps:\n- {step: a, flow: parts/x.yml}\n- {step: b, flow: refund}")
    bundle = site.load().flow("ops/main.yaml")
    assert set(bundle.flows) == {"main", "part", "refund"}
    assert [step.flow for step in bundle.flows["main"].steps] == ["part", "refund"]
    assert flows.locate(bundle, "refund", 2, "agent") == ".podium/flows/a.json:4"
    assert flows.locate(bundle.model_copy(), "refund", 2, "agent") == "flow 'refund', step 3"
    monkeypatch.chdir(site.root)
    assert flows.locate(site.load().flow("ops/main.yaml"), "part", 0, "flow") == "ops/parts/x.yml:4"


def test_the_published_schema_is_current_and_checks_flows():
    published = json.loads((Path(__file__).parents[2] / "docs/flow.schema.json").read_text())
    assert published == flows.schema(), "Run: python -m podium.workspace.flowfile > docs/flow.schema.json"
    validator = jsonschema.Draft202012Validator(published)
    assert validator.is_valid(json.loads(REFUND))
    assert validator.is_valid({"flow": "a", "steps": [{"step": "a", "needs": "b"}]})
    assert not validator.is_valid({"flow": "a", "steps": [{"step": "a", "neds": []}]})


def test_a_saved_plan_loads_again_and_is_not_overwritten(site):
    steps = (
        StepSpec(step="1", agent="coder", task="Two\nlines"),
        StepSpec(step="no", agent="b", needs=("1",)),
    )
    flow = Flow(flow="发布", steps=steps)
    path = save_flow(site.load(), flow)
    assert site.load().flows == {"发布": flow} and "task: |-" in path.read_text()
    with pytest.raises(UsageError, match="already exists"):
        save_flow(site.load(), flow)
    with pytest.raises(UsageError, match="cannot name a flow"):
        save_flow(site.load(), Flow(flow="../out", steps=steps))


PIECES = [*"{}%#'\"\n :-é\xa0", "{{", "}}", "{% raw %}", "{% endraw %}", "steps.a-b.c", "tRue", "1.5"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
def test_a_saved_plans_text_stays_literal(text):
    flow = Flow(flow="f", steps=(StepSpec(step="a", task=text, check=text, arguments={"x": [text]}),))
    (step,) = parse_yaml(flowfile.to_yaml(flow)).value["steps"]
    assert templates.render(step["task"], {}) == templates.render_command(step["check"], {}) == text
    assert templates.fill(step["arguments"], {}) == {"x": [text]}
