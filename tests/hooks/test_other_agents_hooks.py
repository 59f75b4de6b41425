"""Hooks hold for agents that are not Podium's own."""

import pytest

from podium_servers.preview import sandbox
from tests.support.hooks import hook, inputs, install, says
from tests.support.scripted_agent import ScriptedAgent

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sandbox.backend() != "bubblewrap", reason="It needs bubblewrap.")
async def test_an_outside_agents_prompts_requests_and_answers_pass_hooks(place, open_team):
    place.write("a.txt", "one\n")
    once = "test -e ../sent-back || { touch ../sent-back; echo Run the tests. >&2; exit 2; }"
    install(
        place,
        UserPromptSubmit=hook(says({"updatedPrompt": "Eat the [filtered]"})),
        PreToolUse=[hook("echo Keep it. >&2; exit 2", "Bash"), hook(says(decision="approve"), "Edit")],
        PostToolUse=hook("echo Line 1 is short. >&2; exit 2", "Edit"),
        Stop=hook(once),
    )
    prompts = (
        [["run", "rm a.txt"]],
        [["edit", {"a.txt": "two\n"}], ["wait"]],
        [["say", "Half."]],
        [["say", "Done."]],
    )
    agent = ScriptedAgent(place, "guest", *prompts)
    team = await open_team()
    shown = await team.ask("@guest Eat the plum", yes=True)
    assert (shown["answer"], place.read("a.txt")) == ("Done.", "two\n")
    for prompt, words in zip(
        agent.prompts, ("[filtered]", "Keep it.", "Line 1 is short.", "Run the tests."), strict=True
    ):
        assert words in prompt and "plum" not in prompt
    command, edit = (each["tool_input"] for each in inputs(place, "PreToolUse"))
    assert command == {"command": "rm a.txt"}
    assert (edit["file_path"], edit["old_string"], edit["new_string"]) == (
        str(place.root / "a.txt"),
        "one\n",
        "two\n",
    )
