import base64
import json

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer

from podium.tools.mcp.content import prompt_text, resource_output, tool_output

ENCODED = base64.b64encode(b"\x89PNG....").decode()


def test_binary_blocks_never_become_text():
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": ENCODED},
        {"type": "audio", "mimeType": "audio/wav", "data": ENCODED},
        {"type": "resource", "resource": {"uri": "a://b", "blob": ENCODED}},
        {"type": "image", "mimeType": "image/png", "data": "é"},
        {"type": "hologram"},
    ]
    output = tool_output({"content": blocks, "structuredContent": {"picture": ENCODED}})
    assert output.images == (("image/png", b"\x89PNG...."),)
    assert output.text.splitlines() == [
        '{"picture": "[binary]"}',
        "[image/png, 8 bytes]",
        "[audio/wav, 8 bytes, not shown]",
        "[application/octet-stream, 8 bytes, not shown]",
        "[image/png that is not valid base64]",
        "[content of type 'hologram', which Podium cannot read]",
    ]


def test_structured_content_is_the_text_only_when_there_is_none():
    assert tool_output({"content": [], "structuredContent": {"城": 1}}).text == '{"城": 1}'
    both = tool_output(
        {"content": [{"type": "text", "text": "one"}], "structuredContent": {"n": 1}, "isError": True}
    )
    assert (both.text, both.output, both.is_error) == ("one", '{"n": 1}', True)


def test_a_text_blob_is_decoded_and_a_link_is_named():
    blob = {"uri": "a://b", "mimeType": "text/plain; charset=utf-8", "blob": "aGk"}
    assert resource_output({"contents": [blob]}).text == "hi"
    link = {"type": "resource_link", "uri": "a://b", "name": "Notes"}
    assert tool_output({"content": [link]}).text == "[resource a://b: Notes]"


def test_a_prompt_names_roles_only_in_a_dialogue():
    user, assistant = ({"role": r, "content": {"type": "text", "text": r[0]}} for r in ("user", "assistant"))
    assert prompt_text({"messages": [user, user]}) == "u\n\nu"
    assert prompt_text({"messages": [user, assistant]}) == "user: u\n\nassistant: a"


@pytest.mark.parametrize("items", [[], [{"id": 1}], [{"id": 1}, {"id": 2}], ["a\nb", "7"], [1, 2]])
async def test_a_list_from_a_python_server_is_one_json_list_however_long(items):
    server = MCPServer("s", log_level=None)

    @server.tool()
    def rows() -> list[dict[str, int] | str | int]:
        return items

    async with Client(server) as client:
        result = (await client.call_tool("rows")).model_dump(by_alias=True)
    assert json.loads(tool_output(result).text) == items
