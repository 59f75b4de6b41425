"""Flows whose steps are agents: who is picked, what they are told, and how their work is verified."""

import threading

from podium.core import commands
from tests.core.flows.kit import agent, order, read, task, waiting, word
from tests.support.endpoint import call, say
from tests.support.harness import eventually, statuses


async def test_a_capability_picks_the_agent_and_a_step_with_no_task_is_told_enough(place, model, open_team):
    place.agent("clerk", "You are the clerk.", capabilities=["Billing"])
    endpoint = model(["first result", "second result"])
    steps = {"step": "one", "agent": "billing", "next": "two"}, {"step": "two", "agent": "writer"}
    shown = await (await open_team()).flow(*steps, given={"order": 7})
    assert (shown["answer"], task(shown, "one")["agent"]) == ("second result", "clerk")
    assert "You are the clerk." in endpoint.requests[0].system
    assert all(part in endpoint.requests[1].first_user for part in ("'two'", '"order": 7', "first result"))


async def test_an_agent_that_fails_is_retried_and_then_its_handler_hears_why(model, open_team):
    endpoint = model([call("fail", reason="No ink."), call("fail", reason="Still no ink."), "Sorry."])
    steps = agent("print", retries=1, retry_delay=0, on_fail="excuse"), agent("excuse")
    shown = await (await open_team()).flow(*steps)
    assert (shown["status"], shown["answer"], task(shown, "print")["attempt"]) == ("completed", "Sorry.", 2)
    assert "No ink." in endpoint.requests[1].user and "Still no ink." in endpoint.requests[2].user


async def test_a_question_waits_for_a_person_even_with_yes_and_holds_no_slot(place, model, open_team):
    place.write("a", "A")
    place.configure("[limits]\nparallel = 1")
    model(lambda seen: say(seen.results[0]) if seen.results else call("ask_user", question="Whom?"))
    team = await open_team()
    shown = await team.flow(agent("greet"), read("a"), yes=True)
    assert (waiting(shown), task(shown, "a")["status"]) == ([("greet", "question")], "completed")
    assert (await team.decide("answer", text="Ada"))["answer"] == "Ada"


async def test_a_failed_check_goes_to_the_executor_then_the_debugger_then_a_person(place, model, open_team):
    endpoint = model(lambda seen: "I tried.")
    team = await open_team()
    shown = await team.flow(agent("make", check="cat ok"), yes=True)
    assert waiting(shown) == [("make", "limit")] and "No such file" in shown["waiting"][0]["body"]
    assert ["You are a debugger" in seen.system for seen in endpoint.requests] == [False] * 3 + [True]
    assert all("No such file" in seen.user for seen in endpoint.requests[1:])
    place.write("ok", "")
    shown = await team.decide("answer", text="Look again.")
    assert (shown["status"], task(shown, "make")["round"]) == ("completed", 4)
    assert "Look again." in "".join(endpoint.requests[-1].texts("user"))


async def test_a_person_may_accept_or_fail_work_that_never_passes(place, model, open_team):
    place.configure("[limits]\nrework = 0")
    place.write("sub.json", {"flow": "sub", "steps": [agent("make", review="reviewer")]})
    model(lambda seen: "Draft." if word(seen) == "make" else call("verdict", accept=False, feedback="Thin."))
    team = await open_team()
    step = {"step": "outer", "flow": "sub.json", "retries": 2}
    await team.flow(step)
    assert (await team.decide("done"))["answer"] == "Draft."
    await team.flow(step)
    shown = await team.decide("reject")
    assert (shown["status"], shown["usage"]["model_calls"]) == ("failed", 2)


async def test_a_review_follows_the_check_and_sends_work_back(model, open_team):
    rejected, accepted = call("verdict", accept=False, feedback="Add a title."), call("verdict", accept=True)
    endpoint = model(["Draft one.", "Looks poor.", rejected, "Draft two.", accepted])
    shown = await (await open_team()).flow(agent("draft", check="true", review="review"), yes=True)
    assert (shown["answer"], order(shown)) == ("Draft two.", ["draft:check", "draft:review"] * 2)
    assert "Add a title." in endpoint.requests[3].user and "Draft two." in endpoint.requests[4].user


async def test_a_check_is_gated_and_one_that_is_rejected_fails_the_step(model, open_team):
    endpoint = model(["Done."])
    team = await open_team()
    shown = await team.flow(agent("make", check="test -f {{ input }}", retries=1), given="a b; c")
    assert shown["waiting"][0]["body"] == "test -f 'a b; c'"
    assert ((await team.decide("reject"))["status"], len(endpoint.requests)) == ("failed", 1)


async def test_a_step_hands_an_open_problem_to_the_orchestrator(place, model, open_team):
    place.write("a", "A")

    def script(seen):
        if word(seen) != "solve":
            return f"{word(seen)} done"
        return "Solved." if seen.results else call("plan", steps=[agent("left"), agent("right")])

    model(script)
    shown = await (await open_team()).flow(
        agent("solve", agent="orchestrator", next="a"), read("a"), yes=True
    )
    assert statuses(shown) == dict.fromkeys(["solve", "left", "right", "a"], "completed")
    assert task(shown, "solve")["result"] == "Solved."


async def test_an_exclusive_step_works_alone_and_the_others_side_by_side(model, open_team):
    together = threading.Barrier(2, timeout=60)
    model(lambda seen: "ok" if word(seen) == "alone" else f"ok {together.wait()}")
    team, company = await open_team(), []
    await team.begin_flow(agent("left"), agent("alone", exclusive=True), agent("right"))
    state = team.run.state
    team.run.subscribe(lambda _: company.append({state.tasks[name].step for name in state.working}))
    assert (await team.settled())["status"] == "completed"
    assert [each for each in company if "alone" in each and len(each) > 1] == [] and {"alone"} in company


async def test_single_steps_are_steered_cancelled_and_retried_while_the_rest_go_on(model, open_team):
    go = threading.Event()

    def script(seen):
        if len(seen.texts("user")) == 1 and word(seen) != "after":
            go.wait(60)
        return f"{word(seen)} heard {seen.user}"

    endpoint = model(script)
    team = await open_team()
    names = "steered", "cancelled", "moved", "calm"
    await team.begin_flow(*map(agent, names), agent("after", needs="cancelled"))
    await eventually(lambda: len(endpoint.requests) == 4)
    await team.run.submit(commands.Steer(task="steered", text="Be brief."))
    await team.run.submit(commands.Cancel(task="cancelled"))
    await team.run.submit(commands.Retry(task="moved", agent="coder", text="You try."))
    await eventually(lambda: team.run.state.tasks["t1/moved"].end)
    go.set()
    shown = await team.settled()
    assert [task(shown, name)["result"] for name in ("steered", "moved", "calm")] == [
        "steered heard Be brief.",
        "moved heard You try.",
        "calm heard calm",
    ]
    assert (shown["status"], task(shown, "moved")["agent"]) == ("failed", "coder")
    assert (task(shown, "cancelled")["status"], task(shown, "after")["status"]) == ("cancelled", "skipped")
    shown = await team.send(commands.Retry(task="cancelled"))
    assert shown["status"] == "completed" and sum(word(seen) == "calm" for seen in endpoint.requests) == 1
