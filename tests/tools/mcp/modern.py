"""A server built on the SDK, so that it speaks revision 2026-07-28 as well as the older ones."""

import asyncio
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from pydantic import BaseModel


class Seat(BaseModel):
    row: int
    side: str = "window"


class Meal(BaseModel):
    dish: str


def ask_seat() -> Elicit[Seat]:
    return Elicit("Which seat?", Seat)


def ask_meal() -> Elicit[Meal]:
    return Elicit("Which meal?", Meal)


def build(effects: list) -> MCPServer:
    server = MCPServer("modern", log_level=None)

    @server.tool()
    def add(a: int, b: int) -> int:
        effects.append("add")
        return a + b

    @server.tool()
    def book(seat: Annotated[Seat, Resolve(ask_seat)], meal: Annotated[Meal, Resolve(ask_meal)]) -> str:
        effects.append("book")
        return f"{seat.row} {seat.side} {meal.dish}"

    @server.tool()
    async def wait(ctx: Context) -> str:
        effects.append("waiting")
        await ctx.report_progress(1, 2, "Half")
        try:
            await asyncio.Event().wait()
        finally:
            effects.append("stopped")

    @server.tool()
    async def grow(ctx: Context) -> str:
        server.add_tool(lambda: "new", name="grown")
        await ctx.notify_tools_changed()
        return "done"

    @server.tool(structured_output=False)
    def big():
        import io

        import PIL.Image

        PIL.Image.new("1", (8, 8)).save(picture := io.BytesIO(), "PNG")
        return ["x" * 5_000_000, Image(data=picture.getvalue().ljust(1_000_000, b"\0"), format="png")]

    @server.tool()
    def trace(ctx: Context) -> str:
        return f"{ctx.request_context.meta['traceparent']} {ctx.request_context.meta['podium/call']}"

    @server.resource("notes://index")
    def index() -> str:
        return "All notes"

    @server.resource("notes://page/{number}")
    def note(number: str) -> str:
        return f"Note {number}"

    @server.prompt(description="Reviews a file")
    def review(path: str, tone: str = "kind") -> str:
        return f"Review {path} in a {tone} tone"

    return server


if __name__ == "__main__":
    build([]).run()
