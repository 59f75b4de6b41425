"""Sends each change of a task's status to its webhooks, also after a restart."""

from contextlib import aclosing

from a2a import types as a2a
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError

from podium.serve.a2a import webhooks
from podium.serve.a2a.task_metadata import Hook
from podium.serve.a2a.tasks import Tasks

MAX_HOOKS = 10


class PushSender:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._metadata, self._allowed = tasks, tasks.metadata, tasks.config.push_hosts

    def checked(self, config: a2a.TaskPushNotificationConfig, *, legacy: bool) -> Hook:
        auth = config.authentication
        if len(config.id) > 200:
            raise InvalidParamsError("A push configuration's id has at most 200 characters.")
        hook = Hook(
            url=config.url,
            token=config.token,
            scheme=auth.scheme,
            credentials=auth.credentials,
            legacy=legacy,
        )
        webhooks.check(hook, self._allowed)
        return hook

    async def add(self, task: str, name: str, hook: Hook) -> None:
        hooks = self._metadata.edit(task).hooks
        if name not in hooks and len(hooks) >= MAX_HOOKS:
            raise InvalidParamsError(f"A task has at most {MAX_HOOKS} push configurations. Delete one.")
        hooks[name] = hook
        await self._metadata.save(task)
        self._tasks.open_runs.spawn(self._follow(task, name, hook))

    def get(self, task: str, name: str) -> a2a.TaskPushNotificationConfig:
        hook = self._metadata.get(task).hooks.get(name)
        if hook is None:
            raise TaskNotFoundError("The task has no such push configuration.")
        config = a2a.TaskPushNotificationConfig(id=name, task_id=task, url=hook.url, token=hook.token)
        if hook.scheme or hook.credentials:
            config.authentication.scheme, config.authentication.credentials = hook.scheme, hook.credentials
        return config

    def all(self, task: str) -> list[a2a.TaskPushNotificationConfig]:
        return [self.get(task, name) for name in self._metadata.get(task).hooks]

    async def remove(self, task: str, name: str) -> None:
        self._metadata.edit(task).hooks.pop(name, None)
        await self._metadata.save(task)

    async def recover(self) -> None:
        """Send the notifications that were not sent before the last stop, and forget finished tasks."""
        for task, stored in list(self._metadata.tasks.items()):
            run, _, name = task.partition("-")
            state = (await self._tasks.open_runs.read(run)).state if await self._tasks.stored(run) else None
            turn = state.tasks.get(name) if state else None
            if not state or not turn:
                stored.shown, stored.hooks = {}, {}
            elif turn.end:
                mark = self._tasks.mark(state, turn)
                stored.shown, stored.hooks = (
                    {},
                    {key: each for key, each in stored.hooks.items() if each.sent != mark},
                )
            await self._metadata.save(task)
            for key, hook in stored.hooks.items():
                self._tasks.open_runs.spawn(self._follow(task, key, hook))

    async def _follow(self, task: str, name: str, hook: Hook) -> None:
        async with aclosing(self._tasks.watch(task)) as changes:
            async for log, turn, mark in changes:
                if self._metadata.get(task).hooks.get(name) is not hook:
                    return
                last = turn.end is not None
                if mark != hook.sent:
                    await webhooks.deliver(hook, await self._tasks.show(log.state, turn), self._allowed)
                    hook.sent = mark
                    await self._metadata.save(task)
                if last:
                    return
