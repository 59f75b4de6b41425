"""Random flows, outcomes, decisions and commands. `Simulation` audits each event; the end is checked here."""

from functools import reduce
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core import codec, graph
from podium.core.fold import fold
from podium.core.schedule import next_steps, run_status
from podium.core.state import State
from podium.core.steps import Flow, FlowBundle, StepSpec
from tests.core.flows.simulation import Simulation, unhandled

SEEDS = st.integers(0, 2**48)


def random_step(random, name, names, sub):
    def maybe(chance, value):
        return value if random.random() < chance else None

    earlier = names[: names.index(name)]
    doers = [{"agent": "a"}, {"tool": "t"}, {"tool": "t"}, *([{"flow": sub}] if sub else [])]
    fields = {
        "needs": [each for each in earlier if random.random() < 0.25],
        "next": maybe(0.45, random.choice(names)),
        "on_fail": maybe(0.35, random.choice([*names, "manual_review", "manual_review"])),
        "max_visits": random.randint(1, 3),
        "when": maybe(0.2, f"steps.{random.choice(names)}.data"),
        "for_each": maybe(0.12, list(range(random.randint(0, 3)))),
        "check": maybe(0.12, "true"),
        "review": maybe(0.08, "r"),
        "approve": maybe(0.1, True),
        "retries": maybe(0.25, 1),
        "timeout": maybe(0.25, 5),
        "exclusive": maybe(0.1, True),
    }
    return StepSpec(step=name, **random.choice(doers), **{k: v for k, v in fields.items() if v is not None})


def random_flow(random, name, size, sub=None):
    names = [f"s{index}" for index in range(random.randint(1, size))]
    while True:
        steps = [random_step(random, each, names, sub) for each in names]
        if not graph.flaws(steps, limit=100):
            return Flow(flow=name, steps=steps)


def check(seed, meddling):
    random = Random(seed)
    flows = {"main": random_flow(random, "main", 7, "sub"), "sub": random_flow(random, "sub", 3)}
    run = Simulation(FlowBundle(main="main", flows=flows), random, parallel=random.randint(1, 3))
    run.play(meddling)

    state = run.state
    assert run_status(state) in ("completed", "failed", "cancelled")
    assert all(task.end and not task.open_children and not task.busy for task in state.tasks.values())
    assert all(call.finish for call in state.calls.values())
    assert not (state.requests or state.awake or state.unstarted or state.exclusive or state.clock.running)
    if run_status(state) == "completed":
        assert not any(unhandled(state.tasks[name]) for name in state.root.children)
    for task in state.tasks.values():
        assert not task.graph or max(task.graph.passes.values(), default=1) <= 3

    events = [codec.decode(line) for line in run.lines]
    assert reduce(fold, events, State()) == state
    cut = random.randrange(2, len(events))
    halfway = reduce(fold, events[:cut], State())
    assert next_steps(halfway) == next_steps(reduce(fold, events[:cut], State()))
    assert all(state.tasks[name].step == task.step for name, task in halfway.tasks.items())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SEEDS)
def test_any_flow_ends_whatever_its_steps_and_its_people_do(seed):
    check(seed, meddling=0)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SEEDS)
def test_any_flow_ends_whichever_steps_are_retried_cancelled_and_steered(seed):
    check(seed, meddling=8)


@pytest.mark.slow
@pytest.mark.timeout(900)
@settings(derandomize=True, deadline=None, max_examples=2000)
@given(SEEDS, st.integers(0, 12))
def test_many_more_flows(seed, meddling):
    check(seed, meddling)
