"""Runs written event by event, with a steady clock, so that pictures of them never change."""

import hashlib
import json

from podium.core import codec
from podium.core import events as ev
from podium.core.fold import fold
from podium.core.limits import Limits
from podium.core.messages import Message, ToolCall, Usage
from podium.core.schedule import bookkeeping
from podium.core.state import State
from podium.core.steps import Flow, FlowBundle, StepSpec
from podium.journal.base import Batch
from podium.journal.run_log import describe

BEGAN = 1_780_000_000.0
TOOLS = [{"name": "files__read", "description": "Read a file.", "parameters": {"type": "object"}}]


class Story:
    """The real scheduler adds whatever follows from each event."""

    def __init__(self, run="a1b2c3d4e5", workspace="/project", began=BEGAN):
        self.state, self.rows, self.blobs = State(id=run), [], {}
        self.run, self.now = run, began
        self.add(ev.RunStarted(workspace=workspace, model="openai/small", limits=Limits(), trace="0" * 32))

    def add(self, *events, after=0.01):
        self.now = round(self.now + after, 3)
        while events:
            for event in events:
                envelope = {"run": self.run, "seq": self.state.seq + 1, "time": self.now}
                self.rows.append((envelope["seq"], codec.encode(event.model_copy(update=envelope))))
                fold(self.state, codec.decode(self.rows[-1][1]))
            events = bookkeeping(self.state)
        return self

    def keep(self, text):
        key = hashlib.sha256(text.encode()).hexdigest()
        self.blobs[key] = text.encode()
        return key

    def task(self, step):
        tasks = self.state.tasks
        return tasks.get(step) or next(t for t in reversed(tasks.values()) if t.step == step)

    def say(self, text, **more):
        turn = ev.Turn(text=text, **more)
        return self.add(ev.TurnStarted(task=f"t{len(self.state.turns) + 1}", turn=turn))

    def flow(self, *steps, name="refund", **others):
        flows = {key: Flow(flow=key, steps=each) for key, each in ({name: steps} | others).items()}
        return self.say("", flow=FlowBundle(main=name, flows=flows))

    def start(self, *steps, **more):
        for task in map(self.task, steps):
            if not task.working:
                self.add(ev.TaskStarted(task=task.id, agent=task.doer, **more))
        return self

    def think(self, step, text="", *calls, seconds=1.2, tokens=900):
        """One model call. Each of `calls` is a tool and its arguments."""
        task = self.start(step).task(step)
        name, first = f"m{len(self.state.exchanges) + 1}", len(self.state.calls) + 1
        system, tools = self.keep(f"You are {task.doer}."), self.keep(json.dumps(TOOLS))
        self.add(ev.ModelRequested(id=name, task=task.id, model="openai/small", system=system, tools=tools))
        made = [
            ToolCall(id=f"c{n}", name=tool, arguments=given) for n, (tool, given) in enumerate(calls, first)
        ]
        usage = Usage(tokens_in=tokens, tokens_out=tokens // 6, cost=tokens / 1e6)
        message = Message(role="assistant", content=text, calls=made)
        return self.add(ev.ModelReplied(id=name, task=task.id, message=message, usage=usage), after=seconds)

    def use(self, step, tool, arguments, result="ok", *, status="done", changed=()):
        call = self.think(step, "", (tool, arguments)).task(step).calls[0]
        self.add(
            ev.CallCleared(call=call, by="policy", rule=tool), ev.CallStarted(call=call, safety="repeatable")
        )
        return self.add(ev.CallFinished(call=call, status=status, result=result, changed=changed), after=0.3)

    def ask(self, step, path="notes.md"):
        task = self.think(step, "", ("files__write", {"path": path, "content": "New\n"})).task(step)
        call, body = task.calls[0], f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-Old\n+New\n"
        request = ev.RequestOpened(
            id=call, kind="approval", task=task.id, call=call, title=f"Write {path}", view="diff", body=body
        )
        return self.add(request, ev.TaskPaused(task=task.id))

    def approve(self, step):
        call = self.task(step).calls[0]
        self.add(ev.RequestAnswered(id=call, choice="approve", by="tester"), after=4).start(step)
        return self.add(
            ev.CallStarted(call=call, safety="file"),
            ev.CallFinished(call=call, status="done", result="Written."),
        )

    def end(self, step, result=None, *, ok=True, **cost):
        task = self.start(step).task(step)
        result = f"Finished {task.step}." if result is None else result
        if task.kind == "agent":
            self.think(step, result, **cost)
        else:
            call = f"c{len(self.state.calls) + 1}"
            self.add(
                ev.CallRequested(call=call, task=task.id, tool=task.doer, arguments=task.arguments or {})
            )
            self.add(ev.CallCleared(call=call, by="policy", rule=task.doer))
            self.add(ev.CallStarted(call=call, safety="effect"))
            self.add(ev.CallFinished(call=call, status="done" if ok else "failed", result=result), after=0.6)
        return self.add(ev.TaskAnswered(task=task.id, ok=ok, result=result), after=0.2)

    def plan(self, *steps):
        root = self.state.root
        call = self.think(root.id, "", ("plan", {"steps": list(steps)})).task(root.id).calls[0]
        bundle = FlowBundle(main="plan", flows={"plan": Flow(flow="plan", steps=steps)})
        opened = ev.TaskOpened(
            task=f"{root.id}/{call}",
            parent=root.id,
            role="plan",
            spec=StepSpec(step="plan"),
            call=call,
            flow=bundle,
        )
        return self.add(ev.CallStarted(call=call, safety="repeatable"), opened, ev.TaskPaused(task=root.id))

    async def store(self, journal):
        await journal.create(Batch(self.rows, describe(self.state), self.blobs))
        return self


def step(name, agent="coder", *needs, **more):
    return {"step": name, "agent": agent, "task": f"Do the {name} part.", "needs": needs, **more}


DIAMOND = (
    step("survey", "researcher"),
    step("code", "coder", "survey", check="pytest -q"),
    step("docs", "writer", "survey"),
    step("review", "reviewer", "code", "docs"),
)


def diamond(*, finished=True, **where):
    """A plan with a failed check, its rework, and an approval."""
    story = Story(**where).say("Add a /health endpoint and document it").plan(*DIAMOND)
    story.use("survey", "files__read", {"path": "app.py"}, "from flask import Flask").end("survey")
    story.start("code", "docs").end("code", seconds=3.1, tokens=2400)
    story.end("code:check", "1 failed: test_health", ok=False).ask("docs").start("code")
    if finished:
        story.approve("docs").end("docs").end("code", seconds=2.6).end("code:check", "3 passed").end("review")
        story.end("t1", "Added `/health`, with a test and a page in the docs.")
    return story


def refund():
    story = Story().flow(
        {"step": "verify", "agent": "order-agent", "next": "risk"},
        {"step": "risk", "agent": "risk-agent", "next": "pay", "on_fail": "manual_review"},
        {"step": "pay", "agent": "payment-agent", "next": "done"},
    )
    return story.end("verify").end("risk", "Third refund this week.", ok=False)


def looping():
    story = Story().flow(
        {"step": "draft", "agent": "writer", "next": "judge", "max_visits": 3},
        {"step": "judge", "agent": "reviewer", "next": "发布", "on_fail": "draft"},
        {"step": "发布", "agent": "编辑"},
        name="article",
    )
    return story.end("draft").end("judge", "Too long.", ok=False).start("draft", remote=True, worker="w-2")


def wide(count):
    parts = [step(f"part-{n}", "analyst", "split") for n in range(count - 2)]
    story = Story().say("Audit every module")
    story.plan(step("split", "researcher"), *parts, step("merge", "writer", *(p["step"] for p in parts)))
    return story.end("split").end("part-0").start("part-1", "part-2")
