"""Turn plain typed functions into the in-memory MCP server `python`."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic_core import to_json

from podium.core.errors import UsageError
from podium.core.text import one_line

SERVER = "python"


def build_server(functions: Iterable[Callable[..., Any]]) -> MCPServer:
    """Offer each function `f` as the tool `python__f`, described by its docstring and type hints.

    Raises `UsageError` for a function that cannot be a tool.
    """
    server = MCPServer(SERVER, log_level=None, subscriptions=False)
    names: set[str] = set()
    for function in functions:
        name = _checked_name(function)
        if name in names:
            raise UsageError(f"Two tools are named '{name}'. Rename one, or pass it only once.")
        names.add(name)
        try:
            server.add_tool(
                _handler(function), name, description=inspect.getdoc(function), structured_output=False
            )
        except Exception as error:
            raise UsageError(
                f"The parameters of the tool '{name}' cannot be described in JSON. Use types such as str, "
                f"int, list, dict or a dataclass. ({one_line(str(error), 160)})"
            ) from error
    return server


def _checked_name(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", "")
    if not inspect.isroutine(function) or not name.isidentifier():
        raise UsageError(f"{function!r} cannot be a tool. Pass a function or method defined with `def`.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"The tool '{name}' is a generator. Make it return its result.")
    for each in inspect.signature(function).parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise UsageError(f"The tool '{name}' cannot be given '{each}' by name. Use named parameters.")
        if each.annotation is each.empty:
            raise UsageError(
                f"The parameter '{each.name}' of the tool '{name}' has no type. "
                f"Annotate it, as in `{each.name}: str`."
            )
    return name


def _handler(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run a sync function in a thread. Return its result as text or JSON, or its exception as an error."""

    @functools.wraps(function)
    async def call(**arguments: Any) -> str:
        try:
            if inspect.iscoroutinefunction(function):
                result = function(**arguments)
            else:
                result = await asyncio.to_thread(function, **arguments)
            if inspect.isawaitable(result):
                result = await result
            return result if isinstance(result, str) else to_json(result, fallback=str).decode()
        except (Exception, SystemExit) as error:
            raise ToolError(f"{type(error).__name__}: {error}") from error

    return call
