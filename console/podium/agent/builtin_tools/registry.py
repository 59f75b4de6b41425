"""The built-in tools by name, in the order that they are offered."""

from podium.agent.builtin_tools.base import BuiltinTool
from podium.agent.builtin_tools.checklist import Checklist
from podium.agent.builtin_tools.delegation import Delegate, Plan, RunFlow
from podium.agent.builtin_tools.interaction import AskUser, Fail, Verdict
from podium.agent.builtin_tools.lookup import FindTools, ReadResource
from podium.agent.builtin_tools.memory import Recall, Remember
from podium.agent.builtin_tools.skills import LoadSkill, SaveSkill

_ALL = (
    Plan,
    Delegate,
    RunFlow,
    Checklist,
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
