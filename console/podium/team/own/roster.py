"""Podium's own tools by name, in the order that they are offered."""

from podium.team.own.base import OwnTool
from podium.team.own.dialogue import AskUser, Fail, Verdict
from podium.team.own.handover import Delegate, Plan, RunFlow
from podium.team.own.knowledge import FindTools, LoadSkill, ReadResource, Recall, Remember, SaveSkill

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
OWN: dict[str, type[OwnTool]] = {tool.SPEC.name: tool for tool in _ALL}
