"""The A2A operations, behind the SDK's JSON-RPC and HTTP+JSON routes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.utils import errors
from a2a.utils import task as paging
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE

from podium.core.errors import Refused
from podium.serve.a2a import inbound, streaming, task_views
from podium.serve.a2a.push_sender import PushSender
from podium.serve.a2a.tasks import Tasks
from podium.serve.a2a.v03_compat import is_legacy

_log = logging.getLogger(__name__)
_CANCEL_SECONDS = 15
_PAUSED = (task_views.INPUT_REQUIRED, task_views.AUTH_REQUIRED)


@contextmanager
def _hide_internal_errors() -> Iterator[None]:
    """Log an unexpected error and send a generic one, as the SDK would send the caller its text."""
    try:
        yield
    except errors.A2AError:
        raise
    except Refused as error:
        raise errors.InvalidParamsError(str(error)) from error
    except Exception as error:
        _log.exception("A request failed")
        raise errors.InternalError("The request failed. The cause is in this agent's log.") from error


def _caller(context: ServerCallContext) -> str:
    return str(context.state["auth"])


def _legacy(context: ServerCallContext) -> bool:
    return is_legacy(context.state["headers"])


def _place(task: a2a.Task) -> tuple[int, str]:
    return task.status.timestamp.ToNanoseconds(), task.id


class Handler(RequestHandler):
    def __init__(self, tasks: Tasks, push_sender: PushSender) -> None:
        self._tasks, self._push_sender = tasks, push_sender

    async def _get(self, context: ServerCallContext, task: str) -> a2a.Task:
        return await self._tasks.show(*await self._tasks.find(_caller(context), task))

    async def _send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> str:
        paging.validate_history_length(params.configuration)
        message = inbound.read(params.message, context.state["headers"].get("traceparent", ""))
        push = params.configuration.task_push_notification_config
        wanted = params.configuration.HasField("task_push_notification_config")
        hook = self._push_sender.checked(push, legacy=_legacy(context)) if wanted else None
        # A caller that hangs up must not leave a run half opened.
        task = await asyncio.shield(self._tasks.send(_caller(context), message))
        if hook:
            await self._push_sender.add(task, push.id or task, hook)
        return task

    async def _wait(self, task: str, *, paused: bool) -> None:
        async with aclosing(self._tasks.watch(task)) as changes:
            async for _, turn, mark in changes:
                if turn.end or (paused and mark != a2a.TaskState.Name(task_views.WORKING)):
                    return

    @validate_request_params
    async def on_message_send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> a2a.Task:
        with _hide_internal_errors():
            task = await self._send(params, context)
            if not params.configuration.return_immediately:
                await self._wait(task, paused=True)
            return paging.apply_history_length(await self._get(context, task), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[streaming.Update]:
        with _hide_internal_errors():
            task = await self._send(params, context)
            async with aclosing(streaming.updates(self._tasks, task, _PAUSED, fresh=True)) as updates:
                async for update in updates:
                    if isinstance(update, a2a.Task):
                        update = paging.apply_history_length(update, params.configuration)
                    yield update

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[streaming.Update]:
        with _hide_internal_errors():
            _, turn = await self._tasks.find(_caller(context), params.id)
            if turn.end:
                raise errors.UnsupportedOperationError(f"The task is {turn.end}. Get it instead.")
            # It stays open through auth-required, which the operator may settle.
            until = _PAUSED if _legacy(context) else (task_views.INPUT_REQUIRED,)
            async with aclosing(streaming.updates(self._tasks, params.id, until, fresh=False)) as updates:
                async for update in updates:
                    yield update

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _hide_internal_errors():
            paging.validate_history_length(params)
            return paging.apply_history_length(await self._get(context, params.id), params)

    @validate_request_params
    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _hide_internal_errors():
            await self._tasks.cancel(_caller(context), params.id)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wait(params.id, paused=False), _CANCEL_SECONDS)
            return await self._get(context, params.id)

    @validate_request_params
    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        with _hide_internal_errors():
            paging.validate_history_length(params)
            size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
            paging.validate_page_size(size)
            cursor = paging.decode_list_tasks_cursor(params.page_token) if params.page_token else None
            if params.page_token and cursor is None:
                raise errors.InvalidParamsError("That pageToken is not one that this agent gave.")
            fitting = [
                task
                for task in await self._tasks.summaries(_caller(context))
                if params.context_id in ("", task.context_id)
                and params.status in (a2a.TaskState.TASK_STATE_UNSPECIFIED, task.status.state)
                and _place(task)[0] >= params.status_timestamp_after.ToNanoseconds()
            ]
            left = [
                t for t in fitting if not cursor or _place(t) < (cursor.timestamp_ns or 0, cursor.task_id)
            ]
            left.sort(key=_place, reverse=True)
            page = a2a.ListTasksResponse(page_size=size, total_size=len(fitting))
            for each in left[:size]:
                page.tasks.append(paging.apply_history_length(await self._get(context, each.id), params))
            if len(left) > size:
                last = paging.ListTasksCursor(*_place(left[size - 1]))
                page.next_page_token = paging.encode_list_tasks_cursor(last)
            return page

    @validate_request_params
    async def on_create_task_push_notification_config(
        self, params: a2a.TaskPushNotificationConfig, context: ServerCallContext
    ) -> a2a.TaskPushNotificationConfig:
        with _hide_internal_errors():
            state, turn = await self._tasks.find(_caller(context), params.task_id)
            hook, name = (
                self._push_sender.checked(params, legacy=_legacy(context)),
                params.id or params.task_id,
            )
            hook.sent = self._tasks.mark(state, turn)
            await self._push_sender.add(params.task_id, name, hook)
            return self._push_sender.get(params.task_id, name)

    @validate_request_params
    async def on_get_task_push_notification_config(
        self, params: a2a.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> a2a.TaskPushNotificationConfig:
        with _hide_internal_errors():
            await self._tasks.find(_caller(context), params.task_id)
            return self._push_sender.get(params.task_id, params.id)

    @validate_request_params
    async def on_list_task_push_notification_configs(
        self, params: a2a.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> a2a.ListTaskPushNotificationConfigsResponse:
        with _hide_internal_errors():
            await self._tasks.find(_caller(context), params.task_id)
            return a2a.ListTaskPushNotificationConfigsResponse(configs=self._push_sender.all(params.task_id))

    @validate_request_params
    async def on_delete_task_push_notification_config(
        self, params: a2a.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with _hide_internal_errors():
            await self._tasks.find(_caller(context), params.task_id)
            await self._push_sender.remove(params.task_id, params.id)

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> a2a.AgentCard:
        raise errors.UnsupportedOperationError("This agent has no extended card.")
