"""The MCP server: lists the tools, checks each call's arguments, and turns errors into results."""

import itertools
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from podium import __version__
from podium.client.options import RunOptions
from podium.client.session import Session
from podium.core.errors import PodiumError, UsageError
from podium.core.text import clean, clean_data, suggest, visible
from podium.serve.mcp import nesting
from podium.serve.mcp.runs import ClientRuns
from podium.serve.mcp.tools import TOOLS, Tool
from podium.workspace.validation_errors import explain

_log = logging.getLogger(__name__)
_INSTRUCTIONS = (
    "Podium is a team of AI agents that works in the folder {folder}. Give it a task with `run`, or a saved "
    "procedure with `run_flow`, and follow it with `wait`. Only a person can approve what it asks to do."
)


def _describe(name: str, tool: type[Tool]) -> types.Tool:
    schema = tool.model_json_schema()
    description = " ".join(schema.pop("description").split())
    for each in (schema, *schema["properties"].values()):
        each.pop("title", None)
    hints = types.ToolAnnotations(read_only_hint=tool.read_only)
    return types.Tool(name=name, description=description, input_schema=schema, annotations=hints)


def _parse(name: str, arguments: dict[str, Any]) -> Tool:
    if name not in TOOLS:
        raise UsageError(f"There is no tool '{name:.80}'. The tools: {', '.join(TOOLS)}.")
    known = TOOLS[name].model_fields
    # Some clients send null for each argument that is left out.
    given = {key: value for key, value in arguments.items() if value is not None}
    for key in given.keys() - known.keys():
        hint = suggest(key[:80], known) or f" It takes: {', '.join(known) or 'none'}."
        raise UsageError(f"`{name}` has no argument '{key:.80}'.{hint}")
    try:
        return TOOLS[name].model_validate(clean_data(given))
    except ValidationError as error:
        raise UsageError(" ".join(explain(str(each["loc"][0]), each) for each in error.errors())) from error


@asynccontextmanager
async def serving(session: Session, options: RunOptions) -> AsyncIterator[Server[Any]]:
    """A server whose runs get `options`. Leaving the block interrupts them, unless they are detached."""
    runs = ClientRuns(session, options)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(name, tool) for name, tool in TOOLS.items()])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        count, workspace = itertools.count(1), session.workspace

        async def report(line: str) -> None:
            await context.session.report_progress(next(count), message=visible(line))

        try:
            if refusal := nesting.refusal(workspace.process_env, workspace.settings.limits.hops):
                raise UsageError(refusal)
            return await _parse(params.name, params.arguments or {}).call(runs, report)
        except PodiumError as error:
            text = str(error)
        except Exception:
            _log.exception("The MCP tool %s broke", params.name)
            text = f"Podium hit an internal error. The details are in {workspace.paths.data / 'logs'}."
        return types.CallToolResult(content=[types.TextContent(type="text", text=clean(text))], is_error=True)

    try:
        yield Server(
            "podium",
            version=__version__,
            instructions=_INSTRUCTIONS.format(folder=session.workspace.root),
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
    finally:
        await runs.close()


async def on_stdio(server: Server[Any]) -> None:
    """Serve until the client closes stdin."""
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
