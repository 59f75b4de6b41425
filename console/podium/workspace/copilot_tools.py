"""Translates the tool names in a Copilot agent, from GitHub or VS Code, into Podium's rules."""

import re

from podium_servers.catalogue import NAMES

_READ, _FIND = ("files__read",), ("files__list", "files__search")
_MEANINGS: dict[tuple[str, ...], str] = {
    _READ: "read view readfile viewimage notebookread getnotebooksummary readnotebookcelloutput",
    # Older agents list nothing else to read with, and a search shows a file's text anyway.
    _READ + _FIND: "search codebase",
    _FIND: "grep glob filesearch textsearch listdirectory usages findtestfiles",
    ("files__edit", "files__write"): "edit editfiles multiedit write notebookedit editnotebook",
    ("files__write",): "create createfile createdirectory createjupyternotebook",
    ("shell__run",): "execute shell bash powershell terminalcommand runcommands runinterminal "
    "runtasks runtask createandruntask runtests",
    ("web__fetch", "web__search"): "web",
    ("web__fetch",): "fetch webfetch web_fetch githubrepo",
    ("web__search",): "websearch web_search",
    ("delegate",): "agent custom-agent task runsubagent",
    ("ask_user",): "askquestions",
    # Every agent has a checklist and memory, and one that runs commands can read their output.
    (): "todo todos todowrite memory getterminaloutput gettaskoutput awaitterminal killterminal",
}
_TOOLS = {name: tools for tools, names in _MEANINGS.items() for name in names.split()}
_SETS = ("read", "search", "edit", "execute", "web", "agent", "vscode", "runcommands", "runtasks", "browser")
_EDITOR = (
    "problems", "changes", "searchresults", "testfailure", "terminallastcommand", "terminalselection",
    "opensimplebrowser", "extensions", "new", "newworkspace", "vscodeapi", "selection", "runnotebooks",
    "readcelloutput", "updateuserpreferences", "githubtextsearch", "rendermermaiddiagram",
    "activepullrequest", "copilotcodingagent",
)  # fmt: skip


def built_in(name: str) -> tuple[str, ...] | None:
    """The rules for one of Copilot's own tools. None if it is not one, or Podium has nothing like it."""
    group, _, tool = name.lower().lstrip("#").removesuffix("/*").rpartition("/")
    return _TOOLS.get(tool) if not group or group in _SETS else None


def of_server(name: str) -> str | None:
    """The rule for a name that can only be an MCP server's, or one of its tools'."""
    server, slash, tool = name.partition("/")
    # VS Code names an extension's tools `publisher.extension/tool`.
    extension = slash and tool != "*" and "." in server and "mcp" not in server
    if (
        server.lower() in (*_SETS, *_EDITOR, *NAMES)
        or extension
        or not re.fullmatch(r"[\w.-]+(/[\w.*-]+)?", name)
    ):
        return None
    if slash:
        return f"{server}__{tool}"
    return f"*__{name}" if "_" in name else f"{name}__*"
