import json
import threading

from tests.support.endpoint import call, calls, say
from tests.support.harness import statuses

DIAMOND = [
    {"step": "read", "agent": "researcher", "task": "READ the notes"},
    {"step": "left", "agent": "coder", "task": "LEFT file", "needs": ["read"]},
    {"step": "right", "agent": "writer", "task": "RIGHT file", "needs": ["read"]},
    {"step": "join", "agent": "reviewer", "task": "JOIN them", "needs": ["left", "right"]},
]


def diamond():
    """The two middle steps each answer only once the other has asked, so they must overlap."""
    together = threading.Barrier(2, timeout=60)

    def script(seen):
        word = seen.first_user.split()[0]
        if word == "Build":
            return say("Merged.") if seen.results else call("plan", steps=DIAMOND)
        if seen.results or word == "JOIN":
            return say(f"{word} saw {seen.results}")
        if word == "READ":
            return call("files__read", path="notes.txt")
        together.wait()
        return call("files__write", path=f"{word.lower()}.txt", content=word)

    return script


def test_a_diamond_is_planned_approved_run_and_merged_across_processes(place, model):
    endpoint = model(diamond())
    place.write("notes.txt", "the secret is plum")

    first = place.podium("run", "Build it", code=3)
    assert "podium approve" in first.stderr and first.stdout == ""
    place.podium("approve", "last")
    second = place.podium("resume", "last", code=3)
    assert "+LEFT" in second.stderr
    waiting = {request["step"]: request["id"] for request in place.show()["waiting"]}
    assert "Several requests wait" in place.podium("approve", "last", code=2).stderr
    place.podium("approve", "last", waiting["left"])
    place.podium("reject", "last", waiting["right"], "--why", "not there")
    place.podium("approve", "last", waiting["right"], code=2)
    assert place.podium("resume", "last").stdout == "Merged.\n"

    shown = place.show()
    assert statuses(shown) == dict.fromkeys(["read", "left", "right", "join"], "completed")
    assert place.read("left.txt") == "LEFT" and not (place.root / "right.txt").exists()
    assert shown["usage"]["model_calls"] == len(endpoint.requests) == 9
    assert shown["usage"]["cost"] is None
    join = next(seen for seen in endpoint.requests if seen.first_user.startswith("JOIN"))
    assert "not there" in join.first_user and "Build it" not in json.dumps(join.body)
    assert "plum" not in join.first_user
    assert not endpoint.refusals
    events = place.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert len({event["task"] for event in events if "a2a_task" in event.get("facts", {})}) == 4


async def test_a_plain_question_costs_one_call(model, open_team):
    endpoint = model(["Four."])
    shown = await (await open_team()).ask("2 + 2?")
    assert (shown["status"], shown["answer"], shown["tasks"]) == ("completed", "Four.", [])
    assert len(endpoint.requests) == 1
    assert endpoint.requests[0].size <= 12_000


async def test_one_tool_costs_two_calls(place, model, open_team):
    place.write("a.txt", "plum")
    endpoint = model([call("files__read", path="a.txt"), "It says plum."])
    shown = await (await open_team()).ask("What is in a.txt?")
    assert shown["answer"] == "It says plum."
    assert endpoint.requests[1].results == ["<tool_output>\n1\tplum\n</tool_output>"]


async def test_a_one_step_plan_is_not_asked_about_and_its_result_is_the_answer(place, model, open_team):
    place.write("a.txt", "plum")
    steps = [{"step": "look", "agent": "research", "task": "Read a.txt"}]
    endpoint = model([call("plan", steps=steps), call("files__read", path="a.txt"), "Plum.", "Again."])
    team = await open_team()
    shown = await team.ask("Find out")
    assert (shown["answer"], shown["tasks"][0]["agent"], len(endpoint.requests)) == ("Plum.", "researcher", 3)
    assert (await team.say("And?"))["answer"] == "Again."
    assert "Plum." in endpoint.requests[3].texts("assistant")


async def test_an_executor_asks_the_user_and_goes_on(model, open_team):
    endpoint = model(
        [
            call("delegate", agent="writer", task="Greet"),
            call("ask_user", question="Whom?"),
            "Hello Ada.",
            "Done: Hello Ada.",
        ]
    )
    team = await open_team()
    shown = await team.ask("Greet someone", yes=True)
    assert [(r["kind"], r["agent"], r["title"]) for r in shown["waiting"]] == [
        ("question", "writer", "Whom?")
    ]
    assert (await team.decide("answer", text="Ada"))["answer"] == "Done: Hello Ada."
    assert endpoint.requests[2].results == ["Ada"]


async def test_calls_in_one_reply_take_effect_in_order(place, model, open_team):
    model(
        [
            calls(
                ("files__write", {"path": "a.txt", "content": "one"}),
                ("files__edit", {"path": "a.txt", "old": "one", "new": "two"}),
                ("shell__run", {"command": "cat a.txt"}),
            ),
            "ok",
        ]
    )
    shown = await (await open_team()).ask("go", yes=True)
    assert [each["status"] for each in shown["tool_calls"]] == ["done"] * 3
    assert shown["tool_calls"][2]["result"].strip() == "two"
