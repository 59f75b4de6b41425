"""Control flow, on tool steps. No model is configured, so a model call would interrupt the run."""

import json

import pytest

from podium.core import commands
from podium.core.errors import UsageError
from tests.core.flows.kit import order, read, run_saved, shell, task, waiting, write
from tests.support.harness import statuses


@pytest.fixture
async def team(place, open_team):
    for name in "abcd":
        place.write(name, name.upper())
    return await open_team()


async def test_a_sequence_follows_next_and_answers_with_its_last_result(team):
    shown = await team.flow(read("a", next="c"), read("b", next="done"), read("c", next="b"))
    assert (shown["status"], shown["answer"], order(shown)) == ("completed", "B", ["a", "c", "b"])
    assert shown["usage"]["model_calls"] == 0


async def test_a_join_sees_input_results_and_data(place, team):
    place.write("b", {"items": [1, 2]})
    text = "{{ input.x }} {{ steps.first-one.result }} {{ steps.b.data.items | sum }} {{ steps.b.status }}"
    steps = write("out", text, needs=["first-one", "b"]), read("first-one", "a"), read("b")
    await team.flow(*steps, given={"x": "é"}, yes=True)
    assert place.read("out") == "é A 3 completed"


async def test_a_false_condition_skips_its_step_alone(team):
    steps = read("a", when="input.n > 1", next="c"), read("b", when="{{ input.n == 1 }}"), read("c")
    shown = await team.flow(*steps, given={"n": 1})
    assert statuses(shown) == {"a": "skipped", "b": "completed", "c": "completed"}


async def test_a_shared_handler_runs_although_another_of_its_steps_never_did(team):
    steps = read("lost", on_fail="c"), read("gone", next="b"), read("b", on_fail="c"), read("c")
    shown = await team.flow(*steps)
    assert statuses(shown) == {"lost": "failed", "gone": "failed", "b": "skipped", "c": "completed"}
    assert shown["status"] == "failed"


async def test_an_unhandled_failure_skips_its_dependants_and_fails_the_run(team):
    shown = await team.flow(read("gone", next="a"), read("a"), read("b", needs="a"), read("c"))
    assert statuses(shown) == {"gone": "failed", "a": "skipped", "b": "skipped", "c": "completed"}
    assert shown["status"] == "failed" and "Step 'gone' failed" in shown["answer"]


@pytest.mark.parametrize(("path", "taken"), [("a", "b"), ("gone", "c")])
async def test_a_failure_branch_runs_only_on_failure_and_the_branches_join(team, path, taken):
    steps = read("try", path, next="b", on_fail="c"), read("b", next="d"), read("c", next="d"), read("d")
    shown = await team.flow(*steps)
    assert (shown["status"], order(shown)) == ("completed", ["try", taken, "d"])


async def test_manual_review_goes_on_when_approved_and_fails_the_run_when_rejected(team):
    steps = read("gone", next="a", on_fail="manual_review"), read("a"), read("b", needs="gone")
    assert waiting(await team.flow(*steps)) == [("manual_review", "checkpoint")]
    shown = await team.decide("approve")
    assert (shown["status"], sorted(order(shown))) == ("completed", ["a", "b", "gone"])
    await team.flow(*steps)
    shown = await team.decide("reject", text="No way.")
    assert (shown["status"], order(shown)) == ("failed", ["gone"]) and "No way." in shown["answer"]


async def test_a_checkpoint_holds_its_step_alone_and_a_rejection_is_never_retried(team):
    steps = read("a", approve=True, retries=2), read("b", approve=True, retries=2), read("c")
    shown = await team.flow(*steps)
    assert order(shown) == ["c"] and '"path": "a"' in shown["waiting"][0]["body"]
    first, second = (request["id"] for request in shown["waiting"])
    await team.decide("approve", first)
    shown = await team.decide("reject", second)
    assert (shown["status"], order(shown)) == ("failed", ["c", "a"])
    assert (await team.flow(*steps, yes=True))["status"] == "completed"


async def test_a_fan_out_keeps_its_order_and_filters_by_item(place, team):
    place.write("b", {"k": 1})
    step = read("all", "{{ item }}", for_each="input.names", when="item != 'c'")
    shown = await team.flow(step, given={"names": ["b", "c", "a"]})
    assert json.loads(shown["answer"]) == [{"k": 1}, "A"]


@pytest.mark.parametrize("names", [[], "[]"])
async def test_an_empty_fan_out_completes(team, names):
    shown = await team.flow(read("all", "{{ item }}", for_each="input.names"), given={"names": names})
    assert (shown["status"], shown["answer"]) == ("completed", "[]")


async def test_a_condition_without_item_guards_the_whole_fan_out(team):
    step = read("all", "{{ item }}", for_each="input.names", when="input.names is defined", approve=True)
    shown = await team.flow(step)
    assert (shown["status"], statuses(shown)) == ("completed", {"all": "skipped"})


async def test_a_failing_item_is_retried_alone_and_then_fails_the_step(team):
    shown = await team.flow(
        read("all", "{{ item }}", for_each=["a", "gone", "b"], retries=1, retry_delay=0.05, on_fail="c"),
        read("c"),
    )
    assert sorted(order(shown)) == ["all[0]", "all[1]", "all[1]", "all[2]", "c"]
    assert (shown["status"], task(shown, "all")["status"]) == ("completed", "failed")


async def test_fan_outs_nest_through_a_sub_flow(place, team):
    place.write("row.json", {"flow": "row", "steps": [read("cell", "{{ item }}", for_each="input")]})
    shown = await team.flow({"step": "rows", "flow": "row.json", "for_each": [["a", "b"], [], ["c"]]})
    assert json.loads(shown["answer"]) == [["A", "B"], [], ["C"]]


async def test_a_sub_flow_gets_its_input_and_a_retry_keeps_its_finished_steps(place, team):
    steps = [read("one", "{{ input.first }}", next="two"), read("two", "{{ input.second }}")]
    place.write(".podium/flows/pair.json", {"flow": "pair", "steps": steps})
    shown = await team.flow({"step": "sub", "flow": "pair"}, given={"first": "a", "second": "b"})
    assert shown["answer"] == "B"
    given = {"first": "a", "second": "gone"}
    shown = await team.flow(
        {"step": "sub", "flow": "pair", "arguments": given, "retries": 1, "retry_delay": 0.05}
    )
    assert (shown["status"], order(shown)) == ("failed", ["one", "two", "two"])


async def test_a_counted_loop_runs_its_visits_and_then_goes_on(team):
    steps = read("a", next="x"), read("x", when=False, next="b"), read("b", next="a", max_visits=3)
    shown = await team.flow(*steps, read("c", needs="a"))
    assert (shown["status"], order(shown)) == ("completed", [*"ababab", "c"])


def counting(place, until, visits):
    place.write("n", "0")
    more = {"when": f"steps.n.data < {until}", "next": "n", "max_visits": visits}
    return read("n", next="add"), write("add", "{{ steps.n.data + 1 }}", "n", **more), read("a", needs="n")


async def test_a_loop_leaves_by_its_condition_or_fails_when_its_visits_are_used(place, team):
    shown = await team.flow(*counting(place, 2, 5), yes=True)
    assert (shown["status"], order(shown)) == ("completed", ["n", "add", "n", "add", "n", "a"])
    shown = await team.flow(*counting(place, 9, 2), yes=True)
    assert (shown["status"], task(shown, "a")["status"], place.read("n")) == ("failed", "skipped", "2")
    assert "used all 2 visits" in shown["answer"]


async def test_a_mending_loop_ends_on_success_and_names_the_failure_when_exhausted(team):
    def steps(path):
        test = read("test", path, on_fail="mend", next="a")
        return test, write("mend", "x", "made", next="test", max_visits=2), read("a")

    assert order(await team.flow(*steps("made"), yes=True)) == ["test", "mend", "test", "a"]
    shown = await team.flow(*steps("never"), yes=True)
    assert shown["status"] == "failed" and "Step 'test' failed" in shown["answer"]


async def test_an_inner_loop_finishes_first_and_counts_afresh_on_each_outer_pass(team):
    inner = read("b", next="b", max_visits=2)
    shown = await team.flow(read("a", next="b"), inner, read("c", needs="b", next="a", max_visits=2))
    assert "".join(order(shown)) == "abbcabbc"


async def test_overlapping_loops_end(team):
    steps = read("a", next="b"), read("b"), read("c", needs="b", next="a", max_visits=2)
    shown = await team.flow(*steps, read("d", needs="b", next="b", max_visits=2))
    assert (shown["status"], "".join(order(shown))) == ("completed", "abdbdcabdbdc")


async def test_a_failure_that_entered_a_loop_from_outside_is_handled_once(team):
    start = read("gone", next="a", on_fail="b")
    shown = await team.flow(start, read("a", on_fail="b"), read("b", next="a", max_visits=3))
    assert (shown["status"], order(shown)) == ("completed", ["gone", "b", "a"])


async def test_a_failure_in_a_loop_holds_back_what_follows_until_it_is_retried(place, team):
    steps = read("a", next="late"), read("late", next="a", max_visits=2), read("b", needs="a")
    assert task(await team.flow(*steps), "b")["status"] == "skipped"
    place.write("late", "here")
    shown = await team.send(commands.Retry(task="late"))
    assert (shown["status"], order(shown)) == ("completed", ["a", "late", "late", "a", "late", "b"])


async def test_results_and_input_are_never_expanded(place, team):
    text = "{{ input.secret }} {% if x %} $(touch ran) `touch ran` ' \" \\"
    place.write("a", text)
    steps = (
        read("a"),
        write("copy", "{{ steps.a.result }}\n", needs="a"),
        shell("echo", 'printf %s "<{{ steps.a.result }}>" {{ input.secret }} > echoed', needs="a"),
    )
    await team.flow(*steps, given={"secret": "{{ 7 * 7 }}; touch ran"}, yes=True)
    assert place.read("copy") == f"{text}\n"
    assert place.read("echoed") == f"<{text}>{{{{ 7 * 7 }}}}; touch ran"
    assert not (place.root / "ran").exists()


async def test_a_commands_output_serves_as_a_condition(place, team):
    steps = (
        shell("a", "echo false"),
        write(
            "equal",
            "<{{ steps.a.result }}>{% raw %}{{.x}}{% endraw %}",
            needs="a",
            when="steps.a.result == 'false'",
        ),
        write("bare", "x", needs="a", when="steps.a.result"),
    )
    shown = await team.flow(*steps, yes=True)
    assert statuses(shown) == {"a": "completed", "equal": "completed", "bare": "skipped"}
    assert place.read("equal") == "<false>{{.x}}"


async def test_a_value_that_is_missing_fails_its_step_and_is_named(team):
    steps = read("a", "{{ item.path }}", for_each=[{}]), read("b", for_each="input.n")
    shown = await team.flow(*steps, given={"n": 3})
    assert "there is no 'path'" in task(shown, "a[0]")["result"] and not shown["tool_calls"]
    assert "needs a list" in task(shown, "b")["result"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("agent: writer\n    next: tow", "Did you mean 'two'"),
        ("agent: writer\n    next: one", "Add max_visits"),
        ("agent: writer\n    needs: one", "in a cycle"),
        ("agent: writer\n    task: '{{ steps.two.result }}'", "Add `needs: two`"),
        ("agent: writer\n    task: '{{ steps.nine.result }}'", "no step 'nine'"),
        ("needs: two\n    task: '{{ steps.two.reslt }}'\n    agent: writer", "Did you mean 'result'"),
        ("agent: writer\n    when: 'input.x =='", "Fix the template"),
        ("agent: writer\n    when: '{{ input.n }} > 10'", "no braces inside"),
        ("agent: writer\n    task: 'docker ps --format {{.Names}}'", "{% raw %}"),
        ("agent: writer\n    task: '{{ item }}'", "'item' is not defined"),
        ("agent: writer\n    review: nobody", "No agent has the name or capability 'nobody'"),
        ("approve: true\n    check: 'true'", "no agent, tool or flow"),
        ("retries: 1\n    tool: files__raed", "Did you mean 'files__read'"),
        ("retries: 1\n    tool: files__read", "needs the argument 'path'"),
        ("retries: 1\n    flow: bad.yaml", "cannot call itself"),
    ],
)
async def test_a_bad_flow_is_refused_with_file_line_and_cause(place, team, lines, cause):
    place.write(
        "bad.yaml", f"flow: bad\nsteps:\n  - step: one\n    {lines}\n  - step: two\n    agent: writer\n"
    )
    with pytest.raises(UsageError) as refusal:
        await run_saved(team, "bad.yaml")
    assert str(refusal.value).startswith("bad.yaml:5: ") and cause in str(refusal.value)
    assert not await team.driver.journal.runs(str(place.root))
