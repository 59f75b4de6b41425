"""A console's one way to the rest of Podium: the open run, and what its screens ask about the workspace."""

import asyncio
import getpass
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from podium.client import turn_input
from podium.core import codec, commands, model_context
from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.state import MAIN_THREAD, State
from podium.core.steps import ORCHESTRATOR
from podium.drivers.base import Driver, RunHandle, RunOptions, TurnInput
from podium.drivers.factory import open_driver
from podium.models import discovery
from podium.runtime.runtime import model_config
from podium.telemetry.log_file import start_logging
from podium.workspace import config_writer, trust
from podium.workspace.workspace import Workspace
from podium_servers.shared.gitignore import EXCLUDE, SKIPPED_FOLDERS, Ignores

MAX_FILES = 20_000
"""Completion offers this many of the workspace's files, the shallowest first."""
_HISTORY_RUNS, _HISTORY_EVENTS = 30, 3000


@dataclass(frozen=True)
class Context:
    """What fills the next prompt of one agent."""

    agent: str
    model: str
    window: int
    measured: int
    """Tokens as the provider last counted them; 0 if it has not."""
    parts: dict[str, int]
    """Characters."""
    tools: tuple[str, ...]
    why: dict[str, str]


class Desk:
    """`changed` is called whenever the open run, or which run is open, changes."""

    def __init__(self, driver: Driver, options: RunOptions, changed: Callable[[], None]) -> None:
        self.driver, self.runtime, self.options = driver, driver.runtime, options
        self.handle: RunHandle | None = None
        self._changed = changed
        self._unsubscribe: Callable[[], None] = lambda: None
        self._turn = asyncio.Lock()

    @classmethod
    async def open(
        cls, root: Path, env: Mapping[str, str], options: RunOptions, changed: Callable[[], None]
    ) -> "Desk":
        workspace = await asyncio.to_thread(Workspace.load, root, env)
        start_logging(workspace)
        return cls(await open_driver(workspace, interactive=True), options, changed)

    @property
    def workspace(self) -> Workspace:
        return self.runtime.workspace

    @property
    def model(self) -> str | None:
        return (self.handle and self.handle.state.model) or self.options.model or self.workspace.model

    @cached_property
    def user(self) -> str:
        try:
            return getpass.getuser()
        except (OSError, KeyError):
            return "user"

    @property
    def run(self) -> RunHandle:
        if self.handle is None:
            raise UsageError("No run is open. Send a message first, or pick one with /runs.")
        return self.handle

    async def submit(self, command: commands.Command, blobs: Sequence[str | bytes] = ()) -> None:
        await self.run.submit(command.model_copy(update={"by": self.user}), blobs)

    async def decide(self, request: ev.RequestOpened, choice: ev.Choice, **details: Any) -> None:
        await self.submit(commands.Decide(choice=choice, id=request.id, seq=request.seq, **details))
        if self.run.state.interrupted and choice not in ("reject", "fail"):
            await self.submit(commands.Resume())

    async def begin(self, opening: TurnInput, *, steer: bool = False) -> None:
        """Start a run, or add to the open one."""
        async with self._turn:
            if self.handle is None:
                self._hold(await self.driver.start(opening, self.options))
                return
            if self.model and not self.handle.state.model:
                await self.submit(commands.Configure(model=self.model))
            await self.submit(
                commands.Say(turn=opening.turn, when="steer" if steer else "queue"), opening.blobs
            )

    async def attach(self, reference: str, *, resume: bool = False) -> None:
        async with self._turn:
            run = await self.driver.journal.find(str(self.workspace.root), reference)
            if self.handle is None or self.handle.id != run:
                handle = await self.driver.attach(run, assume_yes=self.options.assume_yes)
                await self._release("another run was opened.")
                self._hold(handle)
        if resume and (self.options.model or self.options.limits):
            await self.submit(commands.Configure(model=self.options.model, limits=dict(self.options.limits)))
        if resume and self.run.state.interrupted:
            await self.submit(commands.Resume())

    async def leave(self) -> None:
        """The next message starts a new run."""
        async with self._turn:
            await self._release("a new run was begun.")
            self._changed()

    async def close(self) -> None:
        try:
            async with self._turn:
                if self.handle:
                    await self.handle.close()
        finally:
            await self.driver.close()

    def _hold(self, handle: RunHandle) -> None:
        self.handle, self._unsubscribe = handle, handle.subscribe(lambda _: self._changed())
        self._changed()

    async def _release(self, reason: str) -> None:
        if handle := self.handle:
            self._unsubscribe()
            self.handle = None
            await handle.close(reason)

    async def blob(self, key: str) -> bytes | None:
        return await self.run.log.blob(key)

    def lacks_model(self, turn: ev.Turn) -> bool:
        """Whether the turn would reach a local agent that has no model."""
        if not self.driver.runs_here:
            return False
        steps = [step for flow in turn.flow.flows.values() for step in flow.steps] if turn.flow else []
        asked = [name for step in steps for name in (step.agent, step.review) if name]
        members = self.runtime.registry.members()
        able = {name for m in members if m.remote or m.model for name in (m.name, *m.capabilities)}
        return not self.model and not able.issuperset(asked if turn.flow else [turn.agent or ORCHESTRATOR])

    def offers(self) -> list[discovery.Offer]:
        return discovery.offers(self.workspace.env)

    async def use_model(
        self, name: str, base_url: str | None = None, *, api_key_env: str | None = None, save: bool = False
    ) -> None:
        """For this console, and with `save` for later ones too."""
        if base_url:
            from podium.workspace.settings import check_url

            try:
                check_url(base_url)
            except ValueError as error:
                raise UsageError(str(error)) from error
            await self.runtime.refresh(force=True)
            # What was typed is not quoted, as it may be the key itself.
            if api_key_env and not model_config(self.workspace).env.get(api_key_env):
                raise UsageError(
                    "No such variable is set. Put the key in the environment or in .env, "
                    "and give its variable's name here."
                )
        elif problem := await asyncio.to_thread(discovery.check, name, model_config(self.workspace)):
            raise UsageError(problem)
        if save or base_url:
            await asyncio.to_thread(config_writer.save_model, self.workspace, name, base_url, api_key_env)
            await self.runtime.refresh(force=True)
        self.options = replace(self.options, model=name)
        if self.handle:
            await self.submit(commands.Configure(model=name))
        self._changed()

    async def set_limit(self, topic: str, value: float) -> None:
        if self.handle:
            await self.submit(commands.Configure(limits={topic: value}))
        else:
            self.options = replace(self.options, limits={**self.options.limits, topic: value})

    async def trust(self, shown: Workspace) -> None:
        """Trusts the settings that the user saw, whatever the files say by now."""
        await asyncio.to_thread(trust.trust, shown.paths, shown.fingerprint)
        await self.runtime.refresh(force=True)

    async def save_flow(self, name: str) -> Path:
        path = await asyncio.to_thread(
            config_writer.save_flow, self.workspace, turn_input.plan_as_flow(self.run.state, name)
        )
        await self.runtime.refresh(force=True)
        return path.relative_to(self.workspace.root)

    async def forget(self, memory: str) -> None:
        """Runs that recalled it lose its text too."""
        # The journal goes first: were we stopped in between, it could still be forgotten again.
        await self.driver.journal.erase_blobs((await self.runtime.memory.get(memory)).hashes)
        item = await self.runtime.memory.forget(memory)
        await self.driver.journal.erase_blobs(item.hashes)

    def invocable(self) -> dict[str, str]:
        """The skills and MCP prompts that a slash starts, with what each is for."""
        prompts = {name: prompt.description for name, prompt in self.runtime.hub.prompts.items()}
        return prompts | {
            name: s.description for name, s in self.workspace.skills.items() if s.user_invocable
        }

    async def invoke(self, name: str, text: str) -> TurnInput:
        if name in self.workspace.skills:
            return await turn_input.skill(self.runtime, name, text)
        return await turn_input.prompt(self.runtime, name, text)

    async def flow(self, text: str) -> TurnInput:
        """From `NAME [JSON]`."""
        name, _, given = text.strip().partition(" ")
        try:
            value = json.loads(given) if given.strip() else None
        except ValueError as error:
            raise UsageError(
                f'The input is not JSON ({error}). Write it as: /flow {name} {{"key": 1}}'
            ) from error
        return await turn_input.flow(self.runtime, name, value)

    async def files(self) -> list[str]:
        return await asyncio.to_thread(_files, self.workspace.root)

    async def history(self) -> list[str]:
        """The prompts of this workspace's latest runs, oldest first. Deleting a run takes them too."""
        journal, asked = self.driver.journal, []
        for info in reversed(await journal.runs(str(self.workspace.root), limit=_HISTORY_RUNS)):
            rows = await journal.read(info.id, 0, _HISTORY_EVENTS) if not info.caller else []
            for event in (
                codec.decode(line) for _, line in rows if line.startswith('{"type":"turn.started"')
            ):
                if isinstance(event, ev.TurnStarted) and event.turn.text and not event.turn.flow:
                    asked.append(f"@{event.turn.agent} " * bool(event.turn.agent) + event.turn.text)
        return asked

    async def context(self, task_id: str | None = None) -> Context:
        state = self.run.state
        routed = (task for task in reversed(state.tasks.values()) if task.route and task.thread)
        task = next((t for t in routed if t.id == task_id or not (task_id or t.parent)), None)
        if task is None or task.route is None:
            raise UsageError("No prompt has been put together yet. Send a message first.")
        thread = state.threads[task.thread or MAIN_THREAD]
        request = _last_request(state, task.thread)
        parts = {f"system: {name}": size for name, size in task.route.sizes.items()}
        parts["tool schemas"] = len((request and request.tools and await self.blob(request.tools)) or b"")
        names = {"user": "your messages", "assistant": "replies and calls", "tool": "tool results"}
        for index, message in enumerate(model_context.current(thread)):
            name = "summary" if thread.cut and not index else names[message.role]
            size = len(message.content) + sum(len(json.dumps(call.arguments)) for call in message.calls)
            parts[name] = parts.get(name, 0) + size
            for attached in (each for each in message.attachments if each.kind != "image"):
                name = "recalled memory" if attached.kind == "memory" else "attachments"
                parts[name] = parts.get(name, 0) + len(await self.blob(attached.blob) or b"")
        model, window = (request.model, request.window) if request else (self.model or "", 0)
        parts = {name: size for name, size in parts.items() if size}
        return Context(task.doer, model, window, thread.measured, parts, tuple(thread.tools), task.route.why)


def _last_request(state: State, thread: str) -> ev.ModelRequested | None:
    requests = (each.request for each in reversed(state.exchanges.values()) if each.thread == thread)
    return next((request for request in requests if request.text is None), None)


def _files(root: Path) -> list[str]:
    found: list[str] = []
    folders = [("", Ignores().below("", root / EXCLUDE))]
    for folder, above in folders:
        rules = above.below(folder, root / folder / ".gitignore")
        try:
            entries = sorted(
                (entry.name, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(root / folder)
            )
        except OSError:
            continue
        for name, is_folder in entries:
            path = folder + name + "/" * is_folder
            if name[0] == "." or name in SKIPPED_FOLDERS or rules.ignores(path):
                continue
            if is_folder:
                folders.append((path, rules))
            else:
                found.append(path)
        if len(found) + len(folders) >= MAX_FILES:
            break
    return found[:MAX_FILES]
