"""Turns a caller's message to an unfinished task into commands. Text is never consent."""

from collections.abc import Mapping

from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError

from podium.core import commands
from podium.core import events as ev
from podium.core.state import State, Task
from podium.serve.a2a.inbound import Inbound, Verdict


def by(caller: str) -> str:
    return f"a2a:{caller}"


def commands_for(
    message: Inbound, state: State, turn: Task, shown: Mapping[str, int], caller: str, approver: bool
) -> list[commands.Command]:
    """The commands for a message. Text sent to a task that waits for a decision gives none."""
    seen = [each for each in state.requests.values() if shown.get(each.id) == each.seq]
    found: list[commands.Command] = []
    if message.verdicts:
        found += [_decision(verdict, seen, shown, approver) for verdict in message.verdicts]
    elif state.interrupted:
        if turn.kind == "agent" and not turn.outcome and (text := message.inlined()).strip():
            found.append(commands.Steer(task=turn.id, text=text))
        found.append(commands.Resume())
    elif question := next((each for each in seen if each.kind == "question"), None):
        form = (
            message.data[0] if question.form and message.data and isinstance(message.data[0], dict) else None
        )
        text = message.inlined()
        found.append(
            commands.Decide(choice="answer", id=question.id, seq=question.seq, text=text, arguments=form)
        )
    elif not state.requests:
        found.append(commands.Steer(task=turn.id, text=message.inlined()))
    # Only the last command has the message's key, so that a partly recorded message can be sent again.
    keys = [*[None] * (len(found) - 1), message.key]
    return [
        each.model_copy(update={"by": by(caller), "key": key}) for each, key in zip(found, keys, strict=False)
    ]


def _decision(
    verdict: Verdict, seen: list[ev.RequestOpened], shown: Mapping[str, int], approver: bool
) -> commands.Decide:
    # With no id, a request that someone else settled meanwhile may be the one that the caller means.
    if verdict.id is None and len(shown) > 1:
        raise InvalidParamsError(
            "You were shown several requests, so give the id of the one that you decide."
        )
    request = next((each for each in seen if verdict.id in (None, each.id)), None)
    if request is None:
        raise InvalidParamsError("No such request that you were shown is waiting. Get the task again.")
    if request.kind in ("limit", "unknown_outcome"):
        raise UnsupportedOperationError("Only this agent's operator settles a limit or an unknown outcome.")
    if verdict.approve and request.approvable and not approver:
        raise UnsupportedOperationError(
            "This agent's operator has not granted you approval. Wait for their decision, reject, or cancel."
        )
    return commands.Decide(
        choice="approve" if verdict.approve else "reject", id=request.id, seq=request.seq, text=verdict.why
    )
