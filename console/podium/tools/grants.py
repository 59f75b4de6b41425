"""Which tools an agent may call: those on its own list, and on that of each agent that delegated to it."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from podium.core.events import Grant
from podium.core.policy import Policy, permits
from podium.core.rules import JOB_TOOLS, SHELL
from podium.tools.mcp.types import ToolInfo


def granted(grants: Sequence[Grant], tool: ToolInfo, subject: str | None = None) -> bool:
    """Whether every grant admits the call or, with no `subject`, some call of the tool."""
    names = {tool.name, tool.full_name}
    follows_jobs = tool.bundled and tool.name in JOB_TOOLS
    return all(
        (
            any(permits(grant.tools, name, subject) for name in names)
            or (follows_jobs and _runs_commands(grant))
        )
        and not any(_withheld(grant.denied, name, subject) for name in names)
        for grant in grants
    )


def admits(grants: Sequence[Grant], name: str, subject: str | None = None) -> bool:
    """The same for a tool that is known only by its name."""
    return all(
        permits(each.tools, name, subject) and not _withheld(each.denied, name, subject) for each in grants
    )


def reaches(grants: Sequence[Grant], server: str) -> bool:
    """Whether every grant lists something of the server, which opens its resources and prompts."""
    return all(
        grant.tools is None or any(fnmatchcase(server, rule.partition("__")[0]) for rule in grant.tools)
        for grant in grants
    )


def _runs_commands(grant: Grant) -> bool:
    """An agent that may start a job may also read and stop it."""
    return permits(grant.tools, SHELL) and not _withheld(grant.denied, SHELL, None)


def _withheld(denied: tuple[str, ...], name: str, subject: str | None) -> bool:
    if not denied:
        return False
    if subject is None:
        return permits([rule for rule in denied if "(" not in rule], name)
    return Policy(deny=denied).judge(name, subject, default="allow").action == "deny"
