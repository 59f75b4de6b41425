import asyncio
import threading

import pytest

from podium.core.events import RequestOpened
from podium.core.slash_commands import COMMANDS
from podium.tui import dialogs
from podium.tui.command_handlers import HANDLERS
from podium.tui.panes import approvals
from tests.support.endpoint import KEY, call, say
from tests.tui.kit import DIAMOND, console, diamond

pytestmark = pytest.mark.slow


def echo(seen):
    return say("Noted.")


def test_every_command_has_a_handler():
    assert set(HANDLERS) == set(COMMANDS)


async def test_a_flow_of_tools_needs_no_model_but_a_message_does(place):
    place.write(".podium/flows/look.json", {"flow": "look", "steps": [{"step": "a", "tool": "files__list"}]})
    async with console(place, model=False, flow=("look", None)) as c:
        await c.status("completed")
        await c.ask("/flow look")
        await c.send("Hello")
        await c.opened("ChoiceDialog")
        await c.press("escape")
        await c.until(lambda: c.composer.text == "Hello")


async def test_trust_is_asked_on_opening_and_problems_are_shown(place):
    place.write("podium.toml", '[permissions]\nallow = ["files__write"]')
    place.write(".podium/flows/bad.json", "{")
    async with console(place, ready=False) as c:
        await c.sees("Trust this workspace?", "files__write")
        await c.opened("ChoiceDialog")
        await c.picture("trust")
        await c.press("enter")
        await c.sees("Not trusted", "bad.json")
        await c.send("/problems")
        await c.sees("Left out until")
        await c.picture("problems")
        await c.press("escape")
        await c.send("/trust")
        await c.opened("ChoiceDialog")
        await c.press("t")
        await c.until(lambda: c.conversation.workspace.trusted)


@pytest.mark.parametrize(
    ("module", "wait", "typed"),
    [(approvals, "GUARD_SECONDS", "tidy"), (dialogs, "TYPING_SECONDS", "fixtests")],
    ids=["as it appears", "in mid-word"],
)
async def test_a_message_typed_at_the_trust_question_does_not_answer_it(
    place, monkeypatch, module, wait, typed
):
    place.write("podium.toml", '[permissions]\nallow = ["files__write"]')
    monkeypatch.setattr(module, wait, 600)
    async with console(place, ready=False) as c:
        await c.sees("Trust this workspace?")
        question = c.app.screen if module is approvals else await c.opened("ChoiceDialog")
        await c.press(*typed, "enter")
        await c.pilot.pause()
        assert c.app.screen is question
        await c.press("escape")
        await c.sees("Not trusted")


async def test_model_context_compact_copy_and_new(place):
    async with console(place, echo) as c:
        await c.ask("One")
        await c.send("/model openai/other")
        await c.sees("The model is now openai/other")
        await c.ask("Two")
        assert c.endpoint.requests[-1].model == "other"
        await c.send("/context")
        await c.sees("tool schemas", "your messages", "files__read")
        await c.picture("context")
        await c.press("escape")
        await c.send("/copy")
        await c.until(lambda: c.app.clipboard == "Noted.")
        await c.ask("/compact")
        assert c.state.root.role == "compact"
        first = c.state.id
        await c.send("/new")
        await c.sees("What should the team do?")
        await c.ask("Three")
        assert c.state.id != first
        await c.send(f"/resume {first}")
        await c.sees("❯ One")


async def test_a_new_skill_and_agent_appear_without_a_restart(place):
    async with console(place, echo) as c:
        place.write(
            ".podium/skills/tidy/SKILL.md", "---\ndescription: Tidies [/\n---\nSweep $ARGUMENTS twice."
        )
        place.agent("archivist")
        await c.until(lambda: "archivist" in [card.name for card in c.panes.agents.items])
        await c.ask("/tidy the logs")
        assert "Sweep the logs twice." in c.endpoint.requests[0].user
        await c.ask("/save-skill sweeping")
        assert "'sweeping'" in c.endpoint.requests[-1].user


async def test_the_palette_runs_commands_and_settings_remap_keys(place):
    place.configure('[console]\ntheme = "light"\nbell = false\n[console.keys]\napprove = "f5"')
    async with console(place, [call("files__write", path="a", content=""), say("Written.")]) as c:
        rung = []
        c.app.bell = lambda: rung.append(True)
        await c.send("Write")
        await c.request()
        await c.sees("f5 approve")
        await c.picture("light")
        await c.press("f5")
        await c.sees("Written.")
        assert c.app.theme == "podium-light"
        assert not rung
        await c.press("ctrl+p")
        await c.sees("Start a new run")
        await c.picture("palette")
        await c.press(*"theme")
        await c.until(lambda: "Start a new run" not in c.text and "Switch the theme" in c.text)
        await c.press("enter")
        await c.until(lambda: c.app.theme == "podium-dark")


async def test_help_is_for_the_focused_pane_and_zoom_gives_it_the_board(place):
    async with console(place, [call("files__list"), say("Listed.")], size=(80, 24)) as c:
        await c.press("?")
        await c.sees("Write to the team", "New line")
        await c.picture("help")
        await c.press("escape")
        await c.ask("Why?")
        await c.press("shift+tab", "?")
        await c.sees("Every tool call")
        await c.press("escape", "z")
        await c.until(lambda: "Conversation" not in c.text and "decision" in c.text)
        await c.picture("zoom")
        await c.press("enter")
        await c.sees("Result", "allowed by policy")
        await c.picture("call")
        await c.press("escape", "escape")
        await c.sees("Conversation")
        assert c.app.focused is c.composer
        await c.press("f4", "tab", "down", "enter")
        await c.sees("Tools", "Failure rate")
        await c.picture("card")


async def test_memories_are_added_searched_edited_and_forgotten(place):
    async with console(place, echo) as c:
        memory = c.conversation.session.runtime.memory
        await memory.add("Lunch is at noon")
        await c.send("/memory")
        screen = await c.opened("MemoryScreen")
        await c.press("a")
        await c.opened("TextDialog")
        await c.paste("Deploys go out on Tuesday")
        await c.press("enter")
        await c.until(lambda: len(screen.memories.items) == 2)
        await c.picture("memory")
        await c.press("/", *"deploys", "enter")
        await c.until(lambda: len(screen.memories.items) == 1)
        await c.press("e")
        (await c.opened("EditDialog")).editor.fill("Deploys go out on Friday")
        await c.press("ctrl+s")
        await c.until(lambda: "Friday" in screen.memories.text)
        await c.press("d")
        await c.opened("ChoiceDialog")
        await c.press("y")
        await c.sees("Nothing matches.")
        assert [item.text for item in await memory.list()] == ["Lunch is at noon"]


async def test_memory_is_not_called_empty_before_the_first_search_ends(place):
    async with console(place) as c:
        memory = c.conversation.session.runtime.memory
        await memory.add("Lunch is at noon")
        search, loaded = memory.search, asyncio.Event()

        async def slowly(*args, **options):
            await loaded.wait()
            return await search(*args, **options)

        memory.search = slowly
        await c.send("/memory deploys")
        await c.sees("Searching…")
        assert "Nothing" not in c.text
        loaded.set()
        await c.sees("Nothing matches.")


async def test_the_servers_screen_shows_tools_and_restarts_a_server(place):
    async with console(place) as c:
        await c.send("/servers")
        servers = (await c.opened("ServersScreen")).servers
        await c.sees("files__read", "idle")
        await c.press("r")
        await c.until(lambda: servers.selected.state == "ready")


async def test_one_step_is_messaged_cancelled_and_given_to_another_agent(place):
    go = threading.Event()

    def script(seen):
        if "plan" in seen.tools:
            return (
                say("Merged.")
                if seen.results
                else call("plan", steps=[DIAMOND[0], DIAMOND[1] | {"needs": []}])
            )
        if len(seen.messages) == 1:
            return call("files__list") if "Survey" in seen.user else say("", fault="hang")
        go.wait(60)
        return say(f"Told: {seen.user}")

    async with console(place, script, assume_yes=True) as c:
        await c.send("Plan it")
        await c.until(lambda: len(c.endpoint.requests) == 4)
        steps = {task.step: task for task in c.state.tasks.values()}
        c.panes.graph.post_message(c.panes.graph.Opened(steps["survey"].id))
        await c.opened("TranscriptScreen")
        await c.sees("Survey the notes.", "files__list")
        await c.press("m")
        await c.opened("TextDialog")
        await c.paste("Be brief")
        await c.press("enter")
        await c.sees("not read yet: Be brief")
        await c.picture("transcript")
        await c.press("escape")

        c.main.handlers.open_task(steps["left"].id)
        await c.opened("TranscriptScreen")
        await c.press("x")
        await c.sees("cancelled")
        assert steps["survey"].working
        await c.press("a")
        await c.opened("ChoiceDialog")
        await c.picture("reassign")
        await c.press("enter")
        await c.sees("attempt 2")
        await c.press("r")
        await c.sees("attempt 3")
        go.set()
        await c.until(lambda: c.state.root.end == "completed")
        assert steps["left"].agent == "analyst"
        assert steps["survey"].result == "Told: Be brief"
        await c.sees("Told:")
        await c.press("enter")
        await c.until(lambda: type(c.app.screen).__name__ == "ModelCallScreen")


async def test_a_finished_plan_is_saved_as_a_flow_and_opens_in_each_look_back(place):
    async with console(place, diamond(), assume_yes=True) as c:
        await c.ask("Build both sides")
        await c.send("/save-flow sides")
        await c.sees("Run it with /flow sides")
        assert len(c.conversation.workspace.flows["sides"].steps) == 4
        screens = {
            "runs": "RunBrowser",
            "replay": "ReplayScreen",
            "waterfall": "WaterfallScreen",
            "rewind": "UndoScreen",
        }
        for command, screen in screens.items():
            await c.send(f"/{command}")
            await c.opened(screen)
            await c.press("escape")
            await c.opened("MainScreen")


async def test_toasts_neither_repeat_nor_pile_up(place):
    async with console(place) as c:
        for text in ("one", "two", "three", "four", "three", "five"):
            c.app.notify(text, timeout=600)
        await c.told("five")
        assert c.toasts == "four three five"


async def test_a_crash_report_names_the_fault_and_holds_no_key(place, capfd):
    def fault(key=KEY):
        raise RuntimeError("A fault [/]")

    with pytest.raises(RuntimeError):
        async with console(place) as c:
            c.main.call_later(fault)
            await c.app._exception_event.wait()
    report = "".join(capfd.readouterr())
    assert "RuntimeError: A fault [/]" in report
    assert KEY not in report


async def test_prompts_name_remapped_keys_and_a_queued_message_names_its_agent(place):
    place.configure('[console.keys]\nqueue = "f6"\nresume = "f7,f8"')
    async with console(place, [say("Late.", delay=600)]) as c:
        await c.send("Think")
        await c.sees("follow-up with f6")
        await c.send("/queue @coder Then build")
        await c.sees("queued: @coder Then build")
        await c.press("escape")
        await c.sees("f7 resumes")


def test_editing_is_offered_only_where_there_is_a_call():
    def hint(call):
        request = RequestOpened(id="r1", task="t1", kind="approval", title="Go?", call=call)
        return approvals.offers(request)[-1].label

    assert (hint("c1"), hint(None)) == ("feedback, edit", "feedback")


async def test_going_on_clears_a_limit_that_was_set_below_what_is_spent(place):
    async with console(place, echo) as c:
        for text in ("One", "Two", "Three"):
            await c.ask(text)
        await c.send("/limit calls 1")
        await c.told("The limit is now")
        await c.send("Four")
        await c.request("raise it to 6")
        await c.press("ctrl+y")
        await c.status("completed")
