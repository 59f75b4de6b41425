"""What is done with each input of a batch or an evaluation: a flow, or a prompt's template."""

import re
from dataclasses import dataclass
from typing import Any, Self

from podium.client.options import TurnInput
from podium.client.session import Session
from podium.client.turn_input import addressed
from podium.core import templates
from podium.core.errors import UsageError
from podium.core.events import Turn
from podium.core.steps import FlowBundle
from podium.core.text import clean
from podium.runtime.flow_validation import load_flow, require_input

_USE = re.compile(r"""\binput(?:\.(\w+)|\[\\?["']([^"'\\]+)\\?["']\])""")


def used_names(text: str) -> list[str]:
    """The fields of `input` that a text's templates name."""
    return [dotted or quoted for dotted, quoted in _USE.findall(text)]


def check_template(option: str, text: str) -> None:
    try:
        unknown = sorted(templates.names_in(text, expression=False) - {"input"})
    except templates.TemplateError as error:
        raise UsageError(f"{option}: {error} Fix the template.") from error
    if unknown:
        raise UsageError(f"{option} uses '{unknown[0]}', which is not defined. Write input.{unknown[0]}.")


def render(option: str, text: str, given: Any) -> str:
    try:
        return clean(templates.render(text, {"input": given}))
    except templates.TemplateError as error:
        raise UsageError(f"{option}: {error}") from error


@dataclass(frozen=True)
class Recipe:
    bundle: FlowBundle | None
    prompt: str = ""
    agent: str | None = None

    @classmethod
    async def load(cls, session: Session, flow: str | None, prompt: str | None, agent: str | None) -> Self:
        """Check it against the team, once for all the inputs."""
        if bool(flow) == bool(prompt):
            raise UsageError(
                "Give either --flow FLOW, or --prompt TEMPLATE such as 'Sum up {{ input.text }}'."
            )
        if flow and agent:
            raise UsageError("--agent goes with --prompt. A flow names its own agents.")
        if flow:
            return cls(await load_flow(session.runtime, flow))
        assert prompt is not None
        check_template("--prompt", prompt)
        agent, prompt = await addressed(session.runtime, prompt, agent)
        return cls(None, prompt, (await session.verbatim(prompt, agent=agent)).turn.agent)

    @property
    def label(self) -> str:
        return f"the flow '{self.bundle.main}'" if self.bundle else f"the prompt {self.prompt!r}"

    @property
    def schema(self) -> dict[str, Any] | None:
        """The JSON Schema of the input, if the flow has one."""
        return self.bundle.flows[self.bundle.main].input_schema if self.bundle else None

    @property
    def names(self) -> list[str]:
        """The fields of the input that it uses."""
        text = self.bundle.flows[self.bundle.main].model_dump_json() if self.bundle else self.prompt
        return [*(self.schema or {}).get("properties", ()), *used_names(text)]

    def turn(self, given: Any, title: str) -> TurnInput:
        """Raises `UsageError` if the input does not fit. The input is data: `@` and `/` mean nothing."""
        if self.bundle:
            given = require_input(self.bundle, given)
            return TurnInput(Turn(flow=self.bundle, input=given, title=title))
        if not (text := render("--prompt", self.prompt, given)).strip():
            raise UsageError("The prompt comes out empty. Fill in what its template uses.")
        return TurnInput(Turn(text=text, agent=self.agent, title=title, one_of_many=True))
