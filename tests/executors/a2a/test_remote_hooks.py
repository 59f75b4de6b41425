from tests.support.hooks import hook, inputs, install, says


async def test_a_remote_agent_gets_the_filtered_prompt_and_its_answer_is_sent_back(place, team_with):
    once = "test -e ../sent-back || { touch ../sent-back; echo Once more. >&2; exit 2; }"
    helper, team = await team_with()
    install(
        place,
        UserPromptSubmit=hook(says({"updatedPrompt": "[filtered]"})),
        PostToolUse=hook(),
        Stop=hook(once),
    )
    await team.driver.runtime.refresh(force=True)
    assert (await team.ask("@helper a plum"))["status"] == "completed"
    first, second = map(str, helper.messages)
    assert "[filtered]" in first and "Once more." in second and "plum" not in first + second
    assert [each["tool_name"] for each in inputs(place, "PostToolUse")] == ["a2a__helper"] * 2
