"""Loading a flow, and refusing it before anything runs if the team cannot do its steps."""

import asyncio
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from podium.core import flow_inputs
from podium.core.errors import MissingInput, UsageError, WrongInput
from podium.core.steps import FlowBundle, StepSpec
from podium.core.text import suggest
from podium.runtime.runtime import Runtime
from podium.tools.mcp.types import ToolInfo
from podium.tools.mcp_tool import DISCOVERY_SECONDS, find_tool
from podium.workspace.tool_aliases import translate


async def load_flow(runtime: Runtime, name: str | Path) -> FlowBundle:
    from podium.workspace.flows import locate

    bundle = await asyncio.to_thread(runtime.workspace.flow, name)
    mcp = runtime.mcp
    missing = {
        s.tool for flow in bundle.flows.values() for s in flow.steps if s.tool and not find_tool(mcp, s.tool)
    }
    servers = [
        s
        for s in mcp.statuses()
        if s.state != "disabled" and any(t.startswith(f"{s.name}__") for t in missing)
    ]
    await asyncio.gather(*(mcp.check(server.name, DISCOVERY_SECONDS) for server in servers))
    wanted = {
        name
        for flow in bundle.flows.values()
        for s in flow.steps
        for name in (s.agent, s.review, *s.rivals)
        if name
    }
    await asyncio.gather(*map(runtime.registry.search, wanted))
    faults = [
        f"{locate(bundle, flow_name, index, key)}: Step '{step.step}': {message}"
        for flow_name, flow in bundle.flows.items()
        for index, step in enumerate(flow.steps)
        for key, message in _faults(runtime, step)
    ]
    if faults:
        raise UsageError("\n".join(faults[:10]))
    return bundle


def require_input(bundle: FlowBundle, given: Any) -> Any:
    """The input, typed by the flow's schema. Raises if it does not fit that, or lacks what a step uses."""
    from podium.workspace.flows import locate

    given, errors = flow_inputs.typed(bundle.flows[bundle.main], given)
    if errors:
        raise WrongInput(
            f"The input does not fit the schema of the flow '{bundle.main}', so nothing ran. "
            f"{'; '.join(errors)}."
        )
    gaps = flow_inputs.gaps(bundle, given)
    faults = [
        f"{locate(bundle, gap.flow, gap.index, gap.key)}: "
        f"Step '{bundle.flows[gap.flow].steps[gap.index].step}' uses {gap.name}, "
        f"which its flow is not given.{gap.hint}"
        for gap in gaps
    ]
    if faults:
        advice = "Nothing ran. Add each to the input, or give it a `| default(…)` in the flow."
        raise MissingInput("\n".join([*faults[:10], advice]), [*dict.fromkeys(gap.name for gap in gaps)])
    return given


def needs_model(bundle: FlowBundle, runtime: Runtime) -> bool:
    """Whether any step goes to a local agent that has no model of its own."""
    names = {
        name for flow in bundle.flows.values() for s in flow.steps for name in (s.agent, s.review) if name
    }
    members = (member for name in names for member in runtime.registry.candidates(name))
    return any(not (member.remote or member.outside or member.model) for member in members)


def _faults(runtime: Runtime, step: StepSpec) -> Iterator[tuple[str, str]]:
    untrusted = " The workspace's own servers and remote agents need `podium trust`."
    hint = untrusted if runtime.workspace.withheld else ""
    for key, name in (("agent", step.agent), ("review", step.review), *(("rivals", r) for r in step.rivals)):
        if name and not runtime.registry.candidates(name):
            yield key, runtime.registry.unknown(name) + hint
    if not step.tool:
        return
    tool, tools = find_tool(runtime.mcp, step.tool), runtime.mcp.tools
    if tool is None:
        server = next((s for s in runtime.mcp.statuses() if step.tool.startswith(f"{s.name}__")), None)
        if server and server.state not in ("ready", "idle"):
            hint = f" The server '{server.name}' is {server.state}. {server.detail}"
        elif step.tool.startswith("database__"):
            hint += " The database tools need [database] path in podium.toml."
        meant = "".join(f" Did you mean '{each}'?" for each in translate(step.tool) or () if each in tools)
        yield "tool", f"There is no tool '{step.tool}'.{meant or suggest(step.tool, tools)}{hint}"
    else:
        yield from _argument_faults(step.tool, tool, step.arguments or {})


def _argument_faults(name: str, tool: ToolInfo, given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    known = tool.parameters["properties"]
    if absent := [key for key in tool.parameters.get("required", ()) if key not in given]:
        yield "tool", f"{name} needs the argument '{absent[0]}'. Add it under arguments."
        return
    closed = tool.schema.get("additionalProperties") is False and "patternProperties" not in tool.schema
    for key, value in given.items():
        if key not in known:
            # Most servers ignore an argument that they do not know, so a slip would go unseen.
            near = get_close_matches(key, [each for each in known if each not in given], n=1, cutoff=0.8)
            if near or closed or tool.bundled:
                hint = f"Did you mean '{near[0]}'?" if near else f"It takes: {', '.join(known) or 'none'}."
                yield "arguments", f"{name} has no argument '{key}'. {hint}"
        elif isinstance(value, float) and known[key].get("type") == "string":
            yield "arguments", f"'{key}' is text, and as a number 1.10 would become 1.1. Put it in quotes."
