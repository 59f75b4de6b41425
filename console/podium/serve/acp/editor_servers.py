"""The MCP servers that an editor gives a session."""

from dataclasses import replace

from acp import schema as acp

from podium.workspace.settings import check_url
from podium.workspace.specs import ServerSpec

Server = acp.HttpMcpServer | acp.SseMcpServer | acp.AcpMcpServer | acp.McpServerStdio
SOURCE = "the editor"


def server_spec(given: Server) -> ServerSpec:
    """The editor has filled in any variables, so its values are taken as they are."""
    spec = ServerSpec(given.name.strip() or "editor", SOURCE)
    if isinstance(given, acp.McpServerStdio):
        env = {each.name: each.value for each in given.env}
        return replace(spec, command=given.command, args=tuple(given.args), env=env)
    if isinstance(given, acp.AcpMcpServer):
        return replace(spec, disabled="Podium reaches a server over stdio, HTTP or SSE.")
    try:
        check_url(given.url)
    except ValueError:
        return replace(spec, disabled="Its url is not valid. Write it as https://host/path.")
    headers = {each.name: each.value for each in given.headers}
    return replace(spec, transport=given.type, url=given.url, headers=headers)
