"""Tools that hand work to other agents: `plan`, `delegate` and `run_flow`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from podium.agent.builtin_tools.base import STRING, BuiltinTool, spec
from podium.core import events as ev
from podium.core import plans, schemas
from podium.core.fold.tasks import finished_steps
from podium.core.state import Call
from podium.core.steps import ORCHESTRATOR, Flow, FlowBundle, StepSpec
from podium.core.text import counted
from podium.runtime.flow_validation import load_flow, require_input
from podium.tools.base import Inspection, NotStarted, Refusal


class _DelegatingTool(BuiltinTool):
    def require_agent(self, name: str) -> None:
        registry = self.runtime.registry
        candidates = [member.name for member in registry.candidates(name)]
        if not candidates:
            raise Refusal(registry.unknown(name))
        if candidates == [ORCHESTRATOR]:
            raise Refusal("The orchestrator cannot be given a task from here. Name another agent.")

    def opened(self, call: Call, role: ev.Role, step: StepSpec, **fields: object) -> ev.TaskOpened:
        parent = self.ctx.task.id
        known = {"task": f"{parent}/{call.id}", "parent": parent, "role": role, "spec": step, "call": call.id}
        return ev.TaskOpened.model_validate(known | fields)


class Plan(_DelegatingTool):
    SPEC = spec(
        "plan",
        "Hand the request to the team. Steps run in parallel unless `needs` orders them.",
        1,
        steps={
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "step": {"type": "string", "description": "short id"},
                    "agent": STRING,
                    "task": STRING,
                    "needs": {"type": "array", "items": STRING},
                    "check": STRING,
                    "review": STRING,
                    "best_of": {"type": "integer", "description": "attempts; only with worktrees"},
                    "rivals": {"type": "array", "items": STRING, "description": "other agents for them"},
                    "approve": {"type": "boolean", "description": "ask the user first"},
                },
                "required": ["step", "agent", "task"],
            },
        },
    )

    def permitted(self) -> bool:
        return self.ctx.leads

    def describe(self, call: Call, found: Inspection) -> Inspection:
        found.steps, found.view = self._steps(call), "plan"
        found.title = f"{call.agent} proposes a plan of {counted(len(found.steps), 'step')}"
        found.body = "\n".join(_outline(step) for step in found.steps)
        if len(found.steps) > 1:
            found.default = "ask"
        return found

    def _steps(self, call: Call) -> tuple[StepSpec, ...]:
        state, task = self.ctx.state, self.ctx.task
        earlier = [state.tasks[name] for name in task.children if state.tasks[name].role == "plan"]
        if any(not plan.end for plan in earlier):
            raise Refusal("A plan is under way already. Put all the steps in one plan.")
        if sum(plan.end == "failed" for plan in earlier) > state.limits.rework:
            raise Refusal("Too many plans have failed. Tell the user what was done and what was not.")
        finished = finished_steps(state, task)
        try:
            steps = plans.parse(call.arguments, finished)
        except plans.BadPlan as error:
            raise Refusal(f"The plan was not run. {error}") from error
        for step in steps:
            if step.step in finished and step.task != state.tasks[finished[step.step]].spec.task:
                raise Refusal(
                    f"Step '{step.step}' is finished and will not run again. Need it, or use a new id."
                )
            if step.best_of > 1 and not state.branch:
                raise Refusal(f"Step '{step.step}' has best_of, which needs a run with worktrees. Drop it.")
            for name in filter(None, (step.agent, step.review, *step.rivals)):
                self.require_agent(name)
        if fresh := tuple(step for step in steps if step.step not in finished):
            return fresh
        raise Refusal("Every step of this plan is finished already. Answer from their results.")

    async def run(self, call: Call) -> ev.Event:
        bundle = FlowBundle(main="plan", flows={"plan": Flow(flow="plan", steps=self._steps(call))})
        return self.opened(call, "plan", StepSpec(step="plan", flow="plan"), flow=bundle)


def _outline(step: StepSpec) -> str:
    extras = {"after": ", ".join(step.needs), "check": step.check, "review": step.review}
    extras["best of"] = str(step.best_of) if step.best_of > 1 else None
    extras["against"] = ", ".join(step.rivals)
    notes = "".join(f"; {label} {value}" for label, value in extras.items() if value)
    return f"{step.step} ({step.agent}{notes}): {step.task}"


class Delegate(_DelegatingTool):
    SPEC = spec(
        "delegate",
        "Give one subtask to an agent and get its result back.",
        2,
        agent=STRING,
        task=STRING,
        schema={"type": "object", "description": "JSON Schema of the result"},
    )

    def describe(self, call: Call, found: Inspection) -> Inspection:
        self.require_agent(call.arguments["agent"])
        if (schema := call.arguments.get("schema")) and (flaw := schemas.flaw(schema)):
            raise Refusal(f"Nothing was delegated. {flaw}")
        return found

    @asynccontextmanager
    async def ready(self, call: Call) -> AsyncIterator[None]:
        lifted = call.request and call.request.kind == "limit" and call.reply
        if not lifted and (limit := self._limit(call)):
            await self.ctx.segment.append(limit)
            raise NotStarted
        yield

    def _limit(self, call: Call) -> ev.RequestOpened | None:
        ctx = self.ctx
        names = [member.name for member in self.runtime.registry.candidates(call.arguments["agent"])]
        chain = (*ctx.task.chain, ctx.agent.name)
        # Another team's agents may have the same names as ours.
        *_, root = ctx.state.lineage(ctx.task)
        if all(name in chain[len(root.chain) :] for name in names):
            title = "This delegation would make a cycle"
        elif len(chain) > ctx.state.limits.hops:
            title = f"This delegation would pass the limit of {ctx.state.limits.hops} hops"
        else:
            return None
        return ev.RequestOpened(
            id=call.id,
            kind="limit",
            topic="hops",
            task=call.task,
            call=call.id,
            title=f"{title}: {' → '.join((*chain, call.arguments['agent']))}",
            why="Approve to allow it once, or reject it.",
            body=call.arguments["task"],
        )

    async def run(self, call: Call) -> ev.Event:
        agent = call.arguments["agent"]
        task, schema = call.arguments["task"], call.arguments.get("schema") or None
        step = StepSpec(step=f"{agent}-{call.id}", agent=agent, task=task, schema=schema)
        return self.opened(call, "delegate", step, grant=None if self.ctx.leads else self.ctx.grant)


class RunFlow(_DelegatingTool):
    SPEC = spec("run_flow", "Run a saved flow and get its result.", 1, name=STRING, input={"type": "object"})

    def permitted(self) -> bool:
        return self.ctx.leads

    def offered(self) -> bool:
        return self.permitted() and bool(self.runtime.workspace.flows)

    def describe(self, call: Call, found: Inspection) -> Inspection:
        name, ctx = call.arguments["name"], self.ctx
        # A path would let an agent run a flow that it had just written.
        if name not in self.runtime.workspace.flows:
            saved = ", ".join(self.runtime.workspace.flows) or "none"
            raise Refusal(f"There is no saved flow '{name}' that can run. Saved flows: {saved}.")
        if any(task.graph and task.graph.name == name for task in ctx.state.lineage(ctx.task)):
            raise Refusal(f"This task is part of the flow '{name}', so it cannot start that flow again.")
        return found

    async def run(self, call: Call) -> ev.Event:
        bundle = await load_flow(self.runtime, call.arguments["name"])
        given = require_input(bundle, call.arguments.get("input"))
        step = StepSpec(step=bundle.main, flow=bundle.main)
        return self.opened(call, "flow", step, flow=bundle, input=given)
