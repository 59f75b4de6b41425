"""An answer that stops at the model's output limit never passes for a whole one."""

from tests.core.flows.kit import agent
from tests.drivers.safety.kit import restart
from tests.support.endpoint import refuse, say


def cut(text):
    return say(text, finish="length")


async def test_the_rest_is_asked_for_and_joined_on_across_a_restart(model, open_team):
    endpoint = model([cut("One, t"), cut("wo, "), refuse(401), "three.", "Four."])
    team = await open_team()
    assert (await team.ask("Count."))["status"] == "interrupted"
    team = await restart(team, open_team)
    shown = await team.settled()
    assert (shown["status"], shown["answer"]) == ("completed", "One, two, three.")
    assert [each.text for each in team.run.state.entries if each.kind == "assistant"] == ["One, two, three."]
    assert (await team.say("More."))["answer"] == "Four." and not endpoint.refusals


async def test_an_answer_that_never_ends_fails_with_what_there_is(model, open_team):
    model(lambda _: cut("la "))
    shown = await (await open_team()).ask("Sing.")
    assert (shown["status"], shown["usage"]["model_calls"]) == ("failed", 4)
    assert shown["answer"].startswith("la la la la \n\n[Unfinished")


async def test_a_retry_does_not_go_on_from_the_attempt_before(model, open_team):
    model([*[cut("la ")] * 4, "Short."])
    shown = await (await open_team()).flow(agent("sing", retries=1, retry_delay=0))
    assert shown["answer"] == "Short."


async def test_an_answer_that_a_filter_stopped_interrupts_the_run(model, open_team):
    endpoint = model([say("Half of", finish="content_filter")])
    team = await open_team()
    assert (await team.ask("Tell."))["status"] == "interrupted" and len(endpoint.requests) == 1
    assert "content filter" in team.run.state.interrupted
