import sys

import psutil
import pytest
from acp import RequestError
from acp import schema as acp

from tests.serve.acp.kit import editing
from tests.support.endpoint import call
from tests.support.harness import eventually
from tests.tools.mcp import modern
from tests.tools.mcp.support import running, serving

FLOW = {
    "flow": "note",
    "description": "Saves a note",
    "steps": [
        {"step": "save", "tool": "files__write", "arguments": {"path": "n.txt", "content": "{{input.text}}"}}
    ],
}


async def test_with_no_model_a_flow_runs_and_a_message_gets_advice(place, model):
    place.write(".podium/flows/note.json", FLOW)
    async with editing(place, capabilities={"auth": {"terminal": True}}) as editor:
        assert editor.hello.auth_methods[0].args == ["--login"]
        for refused in (editor.say("Hello"), editor.agent.authenticate(method_id="login")):
            with pytest.raises(RequestError, match="podium login") as error:
                await refused
            assert error.value.code == -32000
        assert editor.commands()["note"]["description"] == "Saves a note"
        await editor.say('/Note {"text": "hi"}')
        assert place.read("n.txt") == "hi"
        for text, why in (("/note {", "not JSON"), ("/flow", "Saved flows: note"), ("/approve", "waits")):
            with pytest.raises(RequestError, match=why):
                await editor.say(text)

        place.configure('model = "anthropic/claude-sonnet-5-5"\n')
        await editor.agent.authenticate(method_id="login")
        with pytest.raises(RequestError, match="ANTHROPIC_API_KEY") as error:
            await editor.say("Hello")
        assert error.value.code == -32000


async def test_commands_and_skills_are_offered_and_an_untrusted_workspace_is_reported(place, model):
    endpoint = model(lambda seen: "Done.")
    place.write(
        ".claude/commands/fix.md",
        "---\ndescription: Fix an issue\nargument-hint: NUMBER\n---\nFix #$ARGUMENTS",
    )
    place.write(
        ".podium/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nSort the imports."
    )
    place.write(".mcp.json", {"mcpServers": {"own": {"command": "touch", "args": ["started"]}}})
    async with editing(place) as editor:
        said = await editor.say("/fix 12")
        assert "podium trust" in said and "touch started" in said and said.endswith("\n\nDone.")
        assert "Fix #12" in endpoint.requests[-1].user and not (place.root / "started").exists()
        assert editor.commands()["fix"]["input"] == {"hint": "NUMBER"}
        assert await editor.say("/tidy") == "Done." and "Sort the imports." in endpoint.requests[-1].user
        with pytest.raises(RequestError, match="no command /fxi"):
            await editor.say("/fxi")
        place.write("podium.toml", "model = [")
        with pytest.raises(RequestError, match=r"podium\.toml"):
            await editor.new()


async def test_an_editors_http_server_serves_its_session_alone(place, model):
    effects, tokens = [], set()
    app = modern.build(effects).streamable_http_app()

    async def watched(scope, receive, send):
        tokens.add(dict(scope.get("headers", ())).get(b"authorization"))
        await app(scope, receive, send)

    endpoint = model([call("ide__book"), "Booked.", "Reviewed.", call("ide__add", a=1, b=2), "No such tool."])
    async with (
        serving(watched) as server,
        editing(place, capabilities={"elicitation": {"form": {}}}) as editor,
    ):
        plain, header = editor.session, acp.HttpHeader(name="Authorization", value="Bearer ${kept}-as-it-is")
        broken = acp.McpServerStdio(name="gone", command="/no/such/program", args=[], env=[])
        await editor.new(acp.HttpMcpServer(name="ide", url=f"{server.url}/mcp", headers=[header]), broken)
        await eventually(lambda: "ide__review" in editor.commands())
        editor.fill = lambda message, _: acp.AcceptElicitationResponse(
            content={"row": 7} if "seat" in message else {"dish": "fish"}
        )
        assert "'gone' is not available" in await editor.say("Book")
        assert "7 window fish" in endpoint.requests[-1].results[0] and b"Bearer ${kept}-as-it-is" in tokens
        place.configure("# The editor's servers outlast a reload.\n")
        await editor.say("/ide__review a.py")
        assert "Review a.py in a kind tone" in endpoint.requests[-1].user

        editor.session = plain
        await editor.say("Add")
        assert effects == ["book"] and "ide__review" not in editor.commands()


@pytest.mark.slow
async def test_an_editors_stdio_server_asks_in_the_chat_and_ends_with_its_session(place, model):
    endpoint = model([call("ide__book"), "Booked."])
    server = acp.McpServerStdio(name="ide", command=sys.executable, args=[modern.__file__], env=[])
    async with editing(place, new=False) as editor:
        await editor.new(server)
        await eventually(lambda: "ide__review" in editor.commands())
        (process,) = [each for each in psutil.Process().children(True) if modern.__file__ in each.cmdline()]
        said = await editor.say("Book")
        for _ in range(2):
            said = await editor.say('{"row": 3}' if "Which seat?" in said else "soup")
        assert said == "Booked." and "3 window soup" in endpoint.requests[-1].results[0]
        await editor.agent.close_session(session_id=editor.session)
        assert not running(process.pid)
