"""A workspace with many tools, skills and agents. As a script, this is the tools' MCP server."""

import itertools
import sys

THINGS = [
    "invoice",
    "customer",
    "ticket",
    "shipment",
    "employee",
    "contract",
    "device",
    "recipe",
    "playlist",
    "flight",
    "hotel",
    "patient",
    "course",
    "repository",
    "container",
    "domain",
    "campaign",
    "survey",
    "warehouse",
    "vehicle",
    "payroll",
    "meeting",
    "podcast",
    "subscription",
    "coupon",
    "certificate",
    "dashboard",
    "alert",
    "backup",
    "firewall",
    "mailbox",
    "calendar",
    "budget",
    "supplier",
    "auction",
    "lease",
    "policy",
    "claim",
    "sensor",
    "greenhouse",
]
ACTS = [
    "create",
    "delete",
    "list",
    "update",
    "search",
    "export",
    "import",
    "archive",
    "restore",
    "approve",
    "reject",
    "assign",
    "merge",
    "split",
    "copy",
    "rename",
    "lock",
    "unlock",
    "count",
    "validate",
    "schedule",
    "share",
    "tag",
    "audit",
    "translate",
]


def pairs(count):
    return list(itertools.islice(((act, thing) for thing in THINGS for act in ACTS), count))


def install(place, *, tools=1000, skills=200, agents=200):
    place.write(
        ".mcp.json", {"mcpServers": {"office": {"command": sys.executable, "args": [__file__, str(tools)]}}}
    )
    for act, thing in pairs(1000)[::5][:skills]:
        front = f"name: {act}-{thing}\ndescription: The house method to {act} a {thing}, with its checks."
        place.write(f".podium/skills/{act}-{thing}/SKILL.md", f"---\n{front}\n---\nFirst look, then {act}.\n")
    for act, thing in pairs(1000)[2::5][:agents]:
        place.agent(f"{thing}-{act}-agent", description=f"A specialist who can {act} any {thing} on request.")
    place.trust()


def serve(count):
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("office", log_level=None)

    def tool(act, thing):
        def run(id: str, note: str = "") -> str:
            return f"{act} {thing} {id}: done"

        return run

    for act, thing in pairs(count):
        about = f"{act.capitalize()} a {thing} record by its id, and return the outcome."
        server.add_tool(tool(act, thing), name=f"{act}_{thing}", description=about, structured_output=False)
    server.run()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
