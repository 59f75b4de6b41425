"""Typed results over A2A, as a client and as a server."""

import json

import pytest
from a2a.helpers import new_task
from a2a.server.tasks import TaskUpdater
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict

from tests.core.flows.kit import read, task
from tests.executors.a2a.peer import Peer, data, text
from tests.serve.a2a.kit import Rejected, answer, served

SUM = {"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]}


@pytest.mark.parametrize(("later", "status", "sent"), [(900, "completed", 2), ("all", "failed", 3)])
async def test_a_remote_agent_gets_data_and_its_own_is_checked(
    place, team_with, monkeypatch, later, status, sent
):
    async def execute(self, context, queue):
        self.messages.append(context.message)
        await queue.enqueue_event(new_task(context.task_id, context.context_id, a2a.TASK_STATE_SUBMITTED))
        update = TaskUpdater(queue, context.task_id, context.context_id)
        cents = later if len(self.messages) > 1 else "900"
        await update.add_artifact([text("Here it is."), data({"cents": cents})])
        await update.complete()

    monkeypatch.setattr(Peer, "execute", execute)
    place.write("quote", {"cents": 5})
    helper, team = await team_with()
    step = {"step": "ask", "agent": "helper", "task": "Check it", "needs": ["quote"], "schema": SUM}
    asked = task(await team.flow(read("quote", schema=SUM), step), "ask")
    assert (asked["status"], len(helper.messages)) == (status, sent)
    assert asked["data"] == ({"cents": 900} if status == "completed" else None)
    first, second = map(MessageToDict, helper.messages[:2])
    assert first["parts"][1]["data"] == {"quote": {"cents": 5}} and first["metadata"]["podium.schema"] == SUM
    assert second["parts"] == [{"text": helper.heard[1]}] and "$.cents: '900' is not" in helper.heard[1]


async def test_a_served_team_answers_with_a_data_part(place, model):
    huge = json.dumps({"cents": 2**60 + 1})
    model(['{"cents": "x"}', '{"cents": 9}', huge, "Any text."])
    place.write("quote", {"cents": 5})
    place.write(".podium/flows/q.json", {"input_schema": SUM, "steps": [read("quote", schema=SUM)]})
    async with served(place) as caller:

        async def value(*parts, **fields):
            (part,) = (await caller.send(*parts, **fields))["artifacts"][0]["parts"]
            return part["data"]

        assert await value("Sum it", metadata={"podium.schema": SUM}) == {"cents": 9}
        assert await value({"data": {"podium.flow": "q", "input": {"cents": 1}}}) == {"cents": 5}
        exact = await caller.send("Sum it", metadata={"podium.schema": SUM})
        assert answer(exact) == huge
        patterned = {"type": "string", "pattern": "^x$"}
        assert answer(await caller.send("Say it", metadata={"podium.schema": patterned})) == "Any text."
        with pytest.raises(Rejected, match="'cents' is a required property"):
            await caller.send({"data": {"podium.flow": "q"}})
        with pytest.raises(Rejected, match="nothing is fetched"):
            await caller.send("Sum it", metadata={"podium.schema": {"$ref": "other.json"}})
