"""The agent card, built from the workspace as it is now."""

from a2a import types as a2a

from podium import __version__
from podium.client import team
from podium.client.session import Session
from podium.core.steps import ORCHESTRATOR
from podium.serve.a2a.config import ServeConfig
from podium.serve.a2a.inbound import INPUT_MODES


def build_card(config: ServeConfig, session: Session, url: str) -> a2a.AgentCard:
    members = [each for each in team.members(session) if config.agent in (None, each.name)]
    members.sort(key=lambda member: member.name != ORCHESTRATOR)
    skills = [
        a2a.AgentSkill(
            id=member.name,
            name=member.name,
            description=member.description or member.name,
            tags=member.capabilities or [member.name],
        )
        for member in members
    ]
    if config.agent is None:
        skills += [
            a2a.AgentSkill(
                id=f"flow:{name}",
                name=name,
                description=flow.description or f"Runs the flow {name}.",
                tags=["flow", name],
            )
            for name, flow in session.workspace.flows.items()
        ]
    names = ", ".join([skill.name for skill in skills if skill.id != ORCHESTRATOR][:20])
    about = skills[0].description if config.agent and skills else f"A team of agents: {names}."
    card = a2a.AgentCard(
        name=config.name,
        description=config.description or about,
        version=__version__,
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding=binding, protocol_version=version)
            for version in ("1.0", "0.3")
            for binding in ("JSONRPC", "HTTP+JSON")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=True),
        default_input_modes=INPUT_MODES,
        default_output_modes=["text/plain"],
        skills=skills,
    )
    if config.tokens:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        key = card.security_schemes["key"].api_key_security_scheme
        key.location, key.name = "header", "X-API-Key"
        for scheme in ("bearer", "key"):
            card.security_requirements.add().schemes[scheme].SetInParent()
    return card
