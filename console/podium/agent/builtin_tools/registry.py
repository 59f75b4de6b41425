"""Podium's own tools by name, in the order that they are offered."""

from podium.agent.builtin_tools.base import BuiltinTool
from podium.agent.builtin_tools.delegation import Delegate, Plan, RunFlow
from podium.agent.builtin_tools.interaction import AskUser, Fail, Verdict
from podium.agent.builtin_tools.lookup import FindTools, LoadSkill, ReadResource, Recall, Remember, SaveSkill

_ALL = (
    Plan,
    Delegate,
    RunFlow,
    AskUser,
    Fail,
    Verdict,
    FindTools,
    LoadSkill,
    ReadResource,
    Remember,
    Recall,
    SaveSkill,
)
BUILTIN_TOOLS: dict[str, type[BuiltinTool]] = {tool.SPEC.name: tool for tool in _ALL}
