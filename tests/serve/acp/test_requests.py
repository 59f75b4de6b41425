import asyncio

import pytest
from acp import RequestError
from acp import schema as acp

from podium.client.run import make_command
from tests.serve.acp.kit import editing, shown, stored
from tests.support.endpoint import call
from tests.support.harness import eventually
from tests.tools.mcp import modern
from tests.tools.mcp.support import serving


def write(name):
    return call("files__write", path=name, content="x\n")


async def test_approvals_rules_and_modes(place, model):
    place.configure('[permissions]\nask = ["files__read(pay.csv)"]\n')
    script = [write("no.txt"), write("a.txt"), call("files__read", path="pay.csv"), "Done."]
    script += [call("files__write", path="a.txt", content="y\n"), "Unasked."]
    endpoint = model([*script, write("b.txt"), "Edited.", write("c.txt"), "Planned."])
    async with editing(place) as editor:
        assert editor.opened.modes.current_mode_id == "ask"
        answers = iter(["reject", "always", "reject"])
        editor.choose = lambda request: next(answers)
        await editor.say("Write")
        refused, allowed, secret = editor.asked
        assert [option.kind for option in allowed["options"].values()][:3] == [
            "allow_once",
            *["allow_always"] * 2,
        ]
        assert "a.txt" in allowed["options"]["always"].name and "old_text" not in refused["content"][1]
        assert (secret["title"], secret["kind"]) == ("Read pay.csv", "other")
        assert editor.cards()["Write no.txt"]["status"] == "failed" and not (place.root / "no.txt").exists()

        await editor.new()
        await editor.say("Change it")
        assert place.read("a.txt") == "y\n"
        await editor.agent.set_session_mode(session_id=editor.session, mode_id="edit")
        await editor.say("Write")
        chosen = await editor.agent.set_config_option(
            session_id=editor.session, config_id="mode", value="plan"
        )
        assert [each.current_value for each in chosen.config_options] == ["plan", "openai/mock"]
        await editor.say("Write")
        assert (
            len(editor.asked) == 3 and (place.root / "b.txt").exists() and not (place.root / "c.txt").exists()
        )
        assert "plan" in endpoint.requests[-1].results[-1].lower()
        assert [each["current_mode_id"] for each in editor.of("current_mode_update")] == ["edit", "plan"]
        with pytest.raises(RequestError, match="Use ask, edit or plan"):
            await editor.agent.set_session_mode(session_id=editor.session, mode_id="yolo")


async def test_a_plan_is_approved_and_followed_step_by_step(place, model):
    steps = [
        {"step": "draft", "agent": "writer", "task": "DRAFT it"},
        {"step": "judge", "agent": "reviewer", "task": "JUDGE it", "needs": ["draft"], "approve": True},
    ]

    def script(seen):
        if "JUDGE" in seen.first_user:
            return "Fine."
        if "DRAFT" in seen.first_user:
            return "Drafted." if seen.results else write("draft.md")
        return "All done." if seen.results else call("plan", steps=steps)

    model(script)
    async with editing(place) as editor:
        assert await editor.say("Make a report") == "All done."
        plan, file, checkpoint = editor.asked
        assert "DRAFT it" in shown(plan) and file["title"] == "draft: Write draft.md"
        assert list(checkpoint["options"]) == ["approve", "reject"]
        cards = editor.cards()
        assert {card["status"] for card in cards.values()} == {"completed"} and checkpoint["title"] in cards
        assert shown(cards["draft: the result from writer"]) == "Drafted."
        plans = [[each["status"] for each in update["entries"]] for update in editor.of("plan")]
        assert ["in_progress", "pending"] in plans and plans[-1] == ["completed", "completed"]


async def test_a_request_that_is_decided_elsewhere_is_withdrawn(place, model):
    model([write("a.txt"), "Done.", call("ask_user", question="Which?"), "Thanks."])
    async with editing(place) as editor, place.driver() as terminal:
        editor.choose = lambda request: None
        turn = editor.begin("Write")
        await eventually(lambda: editor.asked)
        await terminal.send(editor.session, make_command("decide", choice="approve"))
        assert (await turn).stop_reason == "end_turn" and place.read("a.txt") == "x\n"
        assert editor.cards()["Write a.txt"]["status"] == "completed" and editor.withdrawn == 1

        await editor.say("Ask me")
        await terminal.send(editor.session, make_command("decide", choice="answer", text="That one"))
        await eventually(lambda: editor.text().endswith("Thanks."))


async def test_a_question_is_a_form_or_else_part_of_the_chat(place, model):
    endpoint = model(
        lambda seen: "Thanks." if seen.last_role == "tool" else call("ask_user", question="Colour?")
    )
    async with editing(place) as editor:
        assert "Colour?\n\nTo go on, reply with your answer" in await editor.say("Paint")
        assert await editor.say("Green") == "Thanks."
        assert endpoint.requests[-1].results == ["Green"] and not editor.asked
        await editor.say("Paint")
        await editor.say("/reject no idea")
        assert "declined to answer. no idea" in endpoint.requests[-1].results[-1]
        await editor.say("Paint")
    async with editing(place, capabilities={"elicitation": {"form": {}}}, new=False) as later:
        later.session = editor.session
        await later.agent.resume_session(session_id=editor.session, cwd=str(place.root))
        assert later.text() == "" and "Colour?" in await later.say("/resume")
        later.fill = lambda *_: acp.AcceptElicitationResponse(content={"answer": "Blue"})
        assert await later.say("/resume") == "Thanks."
        assert endpoint.requests[-1].results[-1] == "Blue" and len(later.forms) == 2


async def test_a_limit_waits_for_a_choice_that_no_client_makes_by_itself(place, model):
    model([*(call("files__list", path=f"{n}") for n in range(3)), "Done."])
    async with editing(place, max_calls=1) as editor:
        editor.choose = lambda request: next(iter(request["options"]))
        assert "limit of 1" in await editor.say("Look", stop="max_turn_requests")
        assert {option.kind for option in editor.asked[0]["options"].values()} == {"reject_once"}
        with pytest.raises(RequestError, match="not a number"):
            await editor.say("more")
        editor.choose = lambda request: "approve"
        assert (await editor.say("2")).endswith("Done.")
    assert (await stored(place, editor.session)).limits.calls == 4


async def test_a_command_shows_its_output_while_it_runs(place, model):
    model([call("shell__run", command="echo begun; sleep 600")])
    async with editing(place) as editor:
        turn = editor.begin("Run")
        await eventually(lambda: any(shown(card) == "```\nbegun\n```" for card in editor.cards().values()))
        card = editor.cards()["echo begun; sleep 600"]
        assert (card["kind"], card["status"]) == ("execute", "in_progress")
        # The SDK withdraws the request, which cancels the turn as `session/cancel` does.
        turn.cancel()
        await eventually(lambda: editor.cards()[card["title"]]["status"] == "failed")


async def test_a_call_that_was_cut_off_is_asked_about(place, model):
    effects, endpoint = [], model([call("ide__wait"), "Noted."])
    async with (
        serving(modern.build(effects).streamable_http_app()) as server,
        editing(place, new=False) as editor,
    ):
        await editor.new(acp.HttpMcpServer(name="ide", url=f"{server.url}/mcp", headers=[]))
        turn = editor.begin("Wait")
        await eventually(lambda: effects)
    await asyncio.gather(turn, return_exceptions=True)
    async with editing(place, new=False) as later:
        await later.load(editor.session)
        assert "may or may not" in later.text() and "/resolve done" in later.text()
        later.choose = lambda request: "later"
        await later.say("/resume")
        assert list(later.asked[0]["options"]) == ["later", "done", "retry", "fail"]
        assert (await later.say("/resolve done It ran")).endswith("Noted.")
        assert "It ran" in endpoint.requests[-1].results[0]


async def test_what_was_rejected_is_not_offered_for_a_client_to_allow(place, model):
    model([write("a.txt"), write("a.txt"), "Done."])
    async with editing(place) as editor:
        editor.choose = lambda request: "later" if "later" in request["options"] else "reject"
        assert "overrules" in await editor.say("Write")
        assert {option.kind for option in editor.asked[1]["options"].values()} == {"reject_once"}
        assert not (place.root / "a.txt").exists()
        assert await editor.say("/approve") == "Done." and place.read("a.txt") == "x\n"
