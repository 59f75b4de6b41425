"""The main states, from events with fixed ids and times. Update with `pytest tests/tui --snapshot-update`."""

from types import SimpleNamespace

import pytest

from podium.core import events as ev
from podium.core.calls import doubt
from podium.core.fold import fold
from podium.core.limits import Limits
from podium.core.messages import Message, ToolCall, Usage
from podium.core.schedule import bookkeeping, run_status
from podium.core.state import State
from podium.core.steps import Flow, FlowBundle, StepSpec
from podium.journal.run_log import Preview
from podium.tui.app import ConsoleApp
from podium.tui.panes.agents import AgentRow
from podium.tui.state import Launch
from tests.tui.kit import DIAMOND, SIZES

MODEL = "openai/mock"
STEPS = tuple(StepSpec(**step) for step in DIAMOND)
DIFF = "--- a/left.txt\n+++ b/left.txt\n@@ -1,2 +1,2 @@\n title\n-old line\n+new line\n"
ANSWER = "## Done\n\nThe **left** side is written; `right.txt` was rejected.\n\n- one file changed\n- 完成 🎉"


class Story:
    def __init__(self):
        self.state, self.previews = State(), {}

    def add(self, *events):
        while events:
            for event in events:
                seq = self.state.seq + 1
                fold(
                    self.state,
                    event.model_copy(update={"run": "a1b2c3d4e5", "seq": seq, "time": 1000 + seq / 4}),
                )
            events = bookkeeping(self.state)

    def reply(self, task, agent, text="", call=None, **arguments):
        name = f"m{len(self.state.exchanges) + 1}"
        calls = (
            (ToolCall(id=f"c{len(self.state.calls) + 1}", name=call, arguments=arguments),) if call else ()
        )
        message, usage = (
            Message(role="assistant", content=text, calls=calls),
            Usage(tokens_in=900, tokens_out=60, cost=0.004),
        )
        self.add(
            ev.TaskStarted(task=task, agent=agent),
            ev.ModelRequested(id=name, task=task, model=MODEL, system=""),
            ev.ModelReplied(id=name, task=task, message=message, usage=usage),
            *([] if call else [ev.TaskAnswered(task=task, ok=True, result=text)]),
        )

    def ask(self, call, **fields):
        task = self.state.calls[call].task
        request = ev.RequestOpened(
            id=call, kind="approval", task=task, call=call, why="No rule allows this call.", **fields
        )
        self.add(request, ev.TaskPaused(task=task))

    def scenes(self):
        yield "empty"
        self.add(
            ev.RunStarted(workspace="/work", model=MODEL, limits=Limits(), trace=""),
            ev.TurnStarted(task="t1", turn=ev.Turn(text="Build both sides")),
        )
        self.reply("t1", "orchestrator", "Four steps will do it.", "plan", steps=DIAMOND)
        self.ask("c1", title="orchestrator proposes a plan of 4 steps", view="plan", steps=STEPS)
        yield "plan"
        plan = FlowBundle(main="plan", flows={"plan": Flow(flow="plan", steps=STEPS)})
        self.add(
            ev.RequestAnswered(id="c1", choice="approve", by="tester"),
            ev.CallStarted(call="c1", safety="repeatable"),
            ev.TaskOpened(
                task="p",
                parent="t1",
                role="plan",
                spec=StepSpec(step="plan", flow="plan"),
                call="c1",
                flow=plan,
            ),
        )
        self.reply("p/survey", "researcher", "Two files need work.")
        self.reply("p/left", "coder", call="files__write", path="left.txt", content="title\nnew line\n")
        self.reply("p/right", "writer", call="shell__run", command="echo right > right.txt")
        self.previews = {
            "p/left": Preview("Writing the left side"),
            "p/right": Preview(status="retrying in 2 s"),
        }
        yield "working"
        self.previews = {}
        self.ask(
            "c2",
            title="coder wants to change left.txt",
            view="diff",
            body=DIFF,
            rules=("files__write(left.txt)",),
        )
        self.ask("c3", title="writer wants to run a command", view="command", body="echo right > right.txt")
        yield "approval"
        self.add(
            ev.RequestAnswered(id="c2", choice="approve", by="tester"),
            ev.CallStarted(call="c2", safety="file"),
            ev.CallFinished(call="c2", status="done", result="Changed left.txt.", changed=("left.txt",)),
            ev.RequestAnswered(id="c3", choice="approve", by="tester"),
            ev.CallStarted(call="c3", safety="effect"),
            ev.RunInterrupted(reason="the process that drove it is gone."),
        )
        self.add(doubt(self.state.calls["c3"], "Podium stopped after the call began."))
        yield "unknown"
        self.add(ev.RequestAnswered(id="c3", choice="fail", by="tester"), ev.RunResumed())
        self.reply("p/left", "coder", "Wrote left.txt.")
        self.reply("p/right", "writer", "I could not write right.txt.")
        self.reply("p/check", "reviewer", "The left side is sound.")
        self.add(ev.CallFinished(call="c1", status="done", result="All four steps completed."))
        self.reply("t1", "orchestrator", ANSWER)
        yield "completed"


@pytest.mark.parametrize("size", SIZES, ids=lambda size: f"{size[0]}x{size[1]}")
@pytest.mark.parametrize("scene", ["empty", "plan", "working", "approval", "unknown", "completed", "light"])
def test_scene(snap_compare, monkeypatch, tmp_path, scene, size):
    story = Story()
    assert ("approval" if scene == "light" else scene) in story.scenes()
    state = story.state

    async def stay_closed(app):
        screen = app.main
        screen.add_class("-past")
        screen.panes.agents.set_members(
            [AgentRow(name) for name in ("orchestrator", *(s.agent for s in STEPS))], MODEL
        )
        screen.changed()

    monkeypatch.setattr(ConsoleApp, "_start", stay_closed)
    monkeypatch.delenv("NO_COLOR", raising=False)
    app = ConsoleApp(Launch(tmp_path))
    app.state.now = lambda: state.time
    app.use_theme("light" if scene == "light" else "dark")
    space = SimpleNamespace
    run = space(
        state=state,
        status=run_status(state),
        previews=story.previews,
        following=None,
        log=space(failure=None),
    )
    workspace = space(root=space(name="shop"), settings=space(console=space(bell=False)))
    app.state.conversation = space(
        current=run if state.seq else None,
        model=MODEL,
        mode="ask",
        options=space(assume_yes=False, worktree=False),
        workspace=workspace,
    )

    async def drawn(pilot):
        panes = app.main.panes
        while "[ask]" not in app.main.status.render().plain or (
            state.seq and not (panes.graph and panes.graph.is_mounted)
        ):
            await pilot.pause(0.02)
        for _ in range(3):
            await pilot.pause()

    assert snap_compare(app, terminal_size=size, run_before=drawn)
