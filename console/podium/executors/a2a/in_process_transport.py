"""An A2A transport to a handler in this process. The SDK ships none, and ASGI ones buffer streams."""

from collections.abc import AsyncGenerator
from typing import Any

from a2a.client.transports.base import ClientTransport
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.types import a2a_pb2 as a2a
from a2a.utils.proto_utils import to_stream_response

BINDING = "IN_PROCESS"


class InProcessTransport(ClientTransport):
    def __init__(self, handler: DefaultRequestHandler) -> None:
        self._handler = handler

    async def send_message(
        self, request: a2a.SendMessageRequest, *, context: Any = None
    ) -> a2a.SendMessageResponse:
        reply = await self._handler.on_message_send(request, ServerCallContext())
        return a2a.SendMessageResponse(**{"task" if isinstance(reply, a2a.Task) else "message": reply})

    async def send_message_streaming(
        self, request: a2a.SendMessageRequest, *, context: Any = None
    ) -> AsyncGenerator[a2a.StreamResponse]:
        async for event in self._handler.on_message_send_stream(request, ServerCallContext()):
            yield to_stream_response(event)

    async def subscribe(
        self, request: a2a.SubscribeToTaskRequest, *, context: Any = None
    ) -> AsyncGenerator[a2a.StreamResponse]:
        async for event in self._handler.on_subscribe_to_task(request, ServerCallContext()):
            yield to_stream_response(event)

    async def get_task(self, request: Any, *, context: Any = None) -> Any:
        return await self._handler.on_get_task(request, ServerCallContext())

    async def list_tasks(self, request: Any, *, context: Any = None) -> Any:
        return await self._handler.on_list_tasks(request, ServerCallContext())

    async def cancel_task(self, request: Any, *, context: Any = None) -> Any:
        return await self._handler.on_cancel_task(request, ServerCallContext())

    async def create_task_push_notification_config(self, request: Any, *, context: Any = None) -> Any:
        return await self._handler.on_create_task_push_notification_config(request, ServerCallContext())

    async def get_task_push_notification_config(self, request: Any, *, context: Any = None) -> Any:
        return await self._handler.on_get_task_push_notification_config(request, ServerCallContext())

    async def list_task_push_notification_configs(self, request: Any, *, context: Any = None) -> Any:
        return await self._handler.on_list_task_push_notification_configs(request, ServerCallContext())

    async def delete_task_push_notification_config(self, request: Any, *, context: Any = None) -> None:
        await self._handler.on_delete_task_push_notification_config(request, ServerCallContext())

    async def get_extended_agent_card(self, request: Any, *, context: Any = None) -> Any:
        return await self._handler.on_get_extended_agent_card(request, ServerCallContext())

    async def close(self) -> None:
        await self._handler.aclose()
