"""Whatever is retried, looped or assumed, a rejected step starts only once a person has approved it again."""

import re
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.steps import Flow, FlowBundle, StepSpec
from podium.drivers.command_handling import auto_approvals
from tests.core.flows.simulation import Simulation


class Watched(Simulation):
    """Keeps its own account of the rejections, by each step's path without its visit numbers."""

    def __init__(self, *arguments):
        self.rejected, self.met_again = set(), 0
        super().__init__(*arguments)

    def _audit(self, event):
        super()._audit(event)
        if isinstance(event, ev.TaskReleased):
            assert path(event.task) not in self.rejected, "a rejected step was released"

    def _decide(self, request):
        if request.kind != "checkpoint":
            return super()._decide(request)
        name, choice = path(request.task), self.random.choice(["yes", "yes", "reject", "reject", "approve"])
        if name in self.rejected:
            self.met_again += 1
            assert "ann rejected this before: fraud" in request.why
        if choice == "yes":
            return self.record(*auto_approvals(self.state)[:1])
        (self.rejected.add if choice == "reject" else self.rejected.discard)(name)
        decision = commands.Decide(id=request.id, choice=choice, text="fraud", by="ann")
        return self.record(*apply(self.state, decision))


def path(task):
    return re.sub(r"#\d+", "", task)


def bundle(random):
    def options():
        return random.choice(
            [{}, {"retries": 2}, {"on_fail": "manual_review"}, {"on_fail": "start", "max_visits": 3}]
        )

    start = StepSpec(step="start", tool="t", arguments={"n": 0}, next="work")
    # The second condition holds in the first pass only.
    condition = random.choice([True, "steps.start.result == 'true'"])
    pay = StepSpec(step="work", tool="pay", arguments={"n": "{{ input }}"}, approve=condition, **options())
    items = random.choice([{}, {"for_each": [1, 2, 3]}, {"for_each": [1, 2], "approve": "item > 1"}])
    work = StepSpec(step="work", flow="one", **items, **options())
    flows = [Flow(flow="one", steps=(start, pay)), Flow(flow="main", steps=(start, work))]
    return FlowBundle(main="main", flows={flow.flow: flow for flow in flows})


def played(seed):
    random = Random(seed)
    simulation = Watched(bundle(random), random)
    simulation.play(meddling=8)
    return simulation


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_a_rejection_stands(seed):
    assert played(seed).state.root.end


def test_those_runs_do_come_back_to_rejected_steps():
    assert sum(played(seed).met_again > 0 for seed in range(30)) >= 5
