"""The pure core with no driver: each segment is played by a few events, and every move is audited."""

from collections import Counter

from podium.core import codec, commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.calls import doubt, next_call_id
from podium.core.decisions import choices
from podium.core.errors import Refused
from podium.core.fold import fold
from podium.core.limits import Limits
from podium.core.schedule import Work, bookkeeping, next_steps, resting, run_status
from podium.core.state import State

OUTCOMES = ("ok", "ok", "ok", "ok", "no", "fail", "fail", "slow", "doubt", "late")


class Simulation:
    def __init__(self, bundle, random, *, parallel=8):
        self.state, self.lines, self.random, self.now = State(), [], random, 1.0
        self.effects = Counter()
        """For each tool step, the calls that succeeded since its work was last found wanting."""
        limits = Limits(parallel=parallel, rework=2)
        self.record(ev.RunStarted(workspace="w", model=None, limits=limits, trace="t"))
        self.record(*apply(self.state, commands.Say(turn=ev.Turn(flow=bundle))))

    def record(self, *events):
        for _ in range(5000):
            for event in events:
                self._audit(event)
                stamp = {"run": "r", "seq": self.state.seq + 1, "time": self.now}
                self.lines.append(codec.encode(event.model_copy(update=stamp)))
                fold(self.state, codec.decode(self.lines[-1]))
            if not (events := bookkeeping(self.state)):
                return
        raise AssertionError("the bookkeeping never settles")

    def _audit(self, event):
        state = self.state
        task = state.tasks.get(getattr(event, "task", None))
        if isinstance(event, ev.TaskOpened):
            assert event.task not in state.tasks
        if isinstance(event, ev.TaskReleased):
            assert not task.released, "released twice in one visit"
            graph = state.graph_of(task)
            assert task.approved or task.spec.approve is not True
            sources = {e: state.tasks[graph.current[e.source]] for e in graph.shape.incoming[task.step]}
            handles = any(e.kind == "on_fail" and source.end == "failed" for e, source in sources.items())
            for edge, source in sources.items():
                assert source.end, "released before its edges"
                if not (handles and edge.kind == "on_fail"):
                    assert not unhandled(source) and source.skip != "blocked"
        if isinstance(event, ev.TaskStarted):
            assert task.released and not task.end and not task.outcome and not task.working
            assert len(state.working) < state.limits.parallel
            for other in (state.tasks[name] for name in state.working):
                assert exclusions(state, other) == exclusions(state, task), "an exclusive step has company"
        if isinstance(event, ev.CallRequested):
            assert not self.effects[task.id], "a call that succeeded is made again"
        if isinstance(event, ev.TaskAnswered) and not event.ok:
            del self.effects[task.id]
        if isinstance(event, ev.TaskFinished):
            assert not task.end and not task.busy
        if isinstance(event, ev.TaskAnswered) and event.ok and task.graph:
            steps = [state.tasks[name] for name in task.graph.current.values()]
            assert all(each.end and not unhandled(each) and each.skip != "blocked" for each in steps)

    def moves(self):
        steps = next_steps(self.state)
        assert steps == next_steps(self.state) and len({step.id for step in steps}) == len(steps)
        wanted = {step.task for step in steps if isinstance(step, Work)}
        working = [self.state.tasks[name] for name in self.state.working]
        return [
            *((self.start, self.state.tasks[s.task]) for s in steps if s.task not in self.state.working),
            *((self._finish if task.id in wanted else self.stop, task) for task in working),
            *((self._decide, request) for request in self.state.requests.values()),
        ]

    def play(self, meddling=0):
        """To the end, answering whatever waits, with up to `meddling` commands aimed at random steps."""
        for _ in range(20_000):
            moves = self.moves()
            if meddling and (not moves or self.random.random() < 0.2):
                meddling -= 1
                self._meddle()
            elif moves:
                waits = all(move == self._decide for move, _ in moves)
                assert waits == (run_status(self.state) == "waiting")
                move, subject = self.random.choice(moves)
                move(subject)
            else:
                return
        raise AssertionError("the run never ends")

    def start(self, task):
        if resting(self.state, task):
            self.now = max(self.now, task.due)
            self.record(ev.TimePassed())
            return
        self.record(ev.TaskStarted(task=task.id, agent=task.doer))
        if task.kind == "tool" and not task.calls:
            call = next_call_id(self.state)
            self.record(ev.CallRequested(call=call, task=task.id, tool=task.spec.tool, arguments={}))
        if task.kind == "tool" and not self.state.calls[task.calls[0]].finish:
            self.record(ev.CallStarted(call=task.calls[0], safety="effect"))

    def _open_call(self, task):
        return next((call for name in task.calls if not (call := self.state.calls[name]).finish), None)

    def stop(self, task):
        call = self._open_call(task)
        self.record(*([doubt(call, "Stopped.")] if call else []), ev.TaskPaused(task=task.id))

    def _finish(self, task):
        outcome, call = self.random.choice(OUTCOMES), self._open_call(task)
        ok, result = outcome != "fail", "false" if outcome == "no" else "true"
        if outcome == "doubt":
            self.stop(task)
            return
        if call and outcome != "slow":
            self.effects[task.id] += ok
            self.record(ev.CallFinished(call=call.id, status="done" if ok else "failed", result=result))
        if outcome in ("slow", "late"):
            self.now += 6
            self.record(ev.Notice(text="Time passes."))
            return
        ok = self.state.calls[task.calls[0]].status == "done" if task.calls else ok
        self.record(ev.TaskAnswered(task=task.id, ok=ok, result=result))

    def _decide(self, request):
        self.now += 0 if self.state.working else 1000
        choice = self.random.choice([choices(request)[0], *choices(request)])
        self.effects[request.task] += request.kind == "unknown_outcome" and choice == "done"
        self.record(*apply(self.state, commands.Decide(id=request.id, choice=choice, text="so")))

    def _meddle(self):
        task = self.random.choice(list(self.state.tasks))
        retry = commands.Retry(task=task)
        command = self.random.choice(
            [retry, retry, commands.Cancel(task=task), commands.Steer(task=task, text="x")]
        )
        try:
            events = apply(self.state, command)
        except Refused:
            return
        self.record(*events)


def unhandled(task):
    return task.end == "cancelled" or (task.end == "failed" and not task.spec.on_fail)


def exclusions(state, task):
    return [each.id for each in state.lineage(task) if each.spec.exclusive]
