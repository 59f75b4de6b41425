"""`Session`: the one way into Podium, for the console, the command line, the servers and Python programs."""

import asyncio
import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack
from weakref import WeakSet

from podium.client import model_check, slash_commands, turn_input
from podium.client.options import Options, run_options
from podium.client.run import Run, current_user
from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.errors import UsageError
from podium.core.memory_scope import check_same_scope
from podium.core.modes import Mode
from podium.core.state import State
from podium.drivers.base import Driver, RunHandle, RunOptions, TurnInput
from podium.drivers.factory import open_driver
from podium.journal.base import Journal, if_stored
from podium.reports import summary
from podium.runtime.runtime import Runtime
from podium.workspace.workspace import Workspace

_log = logging.getLogger("podium")


class Session:
    """One workspace, open for starting runs and carrying them on. Use it with `async with`.

    A session owns the workspace's models, MCP servers, memory and journal, and starts each on first need.
    Any number of its runs may work at once. Leaving the block interrupts those that are unfinished;
    `open` or `podium resume` carries them on. It changes nothing global in the process.

    Args:
        workspace: The folder whose settings, agents and files the runs use.
        tools: Typed functions, each offered to the agents as the MCP tool `python__NAME`.
        env: The variables to read keys and settings from, in place of `os.environ`.
        **options: Defaults for `start` and `open`: `model`, `reasoning`, `mode`, `yes`, `max_calls`,
            `max_tokens`, `max_cost`, `max_seconds` and `max_turns`; for `start` alone, `until` and `key`.

    Raises:
        UsageError: An option, a tool or the workspace's settings are wrong.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        tools: Sequence[Callable[..., Any]] = (),
        env: Mapping[str, str] | None = None,
        **options: Unpack[Options],
    ) -> None:
        run_options(options)
        self._root, self._tools, self._env = Path(workspace).expanduser().absolute(), tools, env
        self._defaults = options
        self._driver: Driver | None = None
        self._runs: WeakSet[Run] = WeakSet()
        self._runtime: Runtime | None = None

    async def __aenter__(self) -> Self:
        if self._driver is None and self._runtime is None:
            if not self._root.is_dir():
                raise UsageError(f"The workspace {self._root} is not a folder. Name one that exists.")
            env = os.environ if self._env is None else self._env
            workspace = await asyncio.to_thread(Workspace.load, self._root, env)
            for line in workspace.withheld:
                _log.warning("Left out until `podium trust` is run in %s: %s", workspace.root, line)
            for problem in workspace.problems:
                _log.warning("%s", problem)
            self._driver = await open_driver(workspace, tools=self._tools)
            self.subscribe(lambda line: _log.info("%s", line) if line else None)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(
        self,
        prompt: str | None = None,
        *,
        command: str | None = None,
        flow: str | os.PathLike[str] | None = None,
        input: Any = None,
        agent: str | None = None,
        **options: Unpack[Options],
    ) -> Run:
        """Start a run, and return it while it works.

        Args:
            prompt: What to do. It is sent as it is: `@` and `/` have no special meaning.
            command: In place of a prompt, a command or a skill with its arguments, as in "/review 12".
            flow: In place of a prompt, a saved flow's name or a flow file's path.
            input: The flow's input, a JSON value.
            agent: The agent that gets the prompt. The default is the orchestrator.
            **options: As for `Session`.

        Raises:
            UsageError: The arguments, the flow or the model are wrong. Nothing ran.
        """
        chosen = run_options(self._defaults | options)
        if command is not None:
            if (prompt, flow, input) != (None, None, None) or not isinstance(command, str):
                raise UsageError('A command goes alone, with its arguments: start(command="/review 12").')
            return await self.begin(await turn_input.named(self.runtime, command, agent), chosen)
        if (prompt is None) == (flow is None) or not isinstance(prompt, str | None):
            raise UsageError('Give either a prompt as text, or a flow: start("PROMPT") or start(flow=NAME).')
        if (flow is not None and agent) or (flow is None and input is not None):
            raise UsageError("agent goes with a prompt, and input with a flow. Drop the one that is extra.")
        if flow is None:
            turn = await self.verbatim(prompt or "", agent=agent)
        else:
            try:
                given = json.loads(json.dumps(input, allow_nan=False))
            except (TypeError, ValueError) as error:
                raise UsageError(f"The flow's input must be a JSON value. {error}.") from error
            turn = await self.flow(os.fspath(flow), given)
        started = await self.begin(turn, chosen)
        started.schema = (self._defaults | options).get("schema")
        return started

    async def open(self, run: str, **options: Unpack[Options]) -> Run:
        """Open an earlier run of this workspace, by its id, a unique prefix or `last`.

        An interrupted run stays so until `Run.result` or a decision resumes it. If another process drives
        the run, this one follows it. A model or a limit among the options replaces the run's own.

        Raises:
            UsageError: There is no such run here, or it was imported for viewing only.
        """
        chosen = run_options(self._defaults | options)
        opened = await self.attach(run, yes=chosen.assume_yes, mode=chosen.mode)
        await self.configure(opened, chosen)
        opened.schema = (self._defaults | options).get("schema")
        return opened

    def list_commands(self) -> list[slash_commands.Offered]:
        """What `start(command=…)` accepts, each with `name`, `description`, `hint`, `kind` and `source`."""
        return slash_commands.listed(self.runtime)

    async def close(self) -> None:
        """Interrupt the unfinished runs, and stop every server and model that the session started."""
        opened, self._driver, self._runtime = self._driver or self._runtime, None, None
        if opened:
            try:
                await asyncio.gather(*(run.close() for run in self._runs))
            finally:
                await opened.close()

    # The members below are for Podium's own front ends. They are not part of the public API.

    @classmethod
    async def connect(cls, workspace: Workspace, *, interactive: bool = False, runs: bool = True) -> Self:
        """Open a session on a workspace that is already loaded. `interactive` allows a browser sign-in.

        Without `runs` it opens no journal and no cluster, and offers only servers, the team and memory.
        """
        if runs:
            return cls.using(await open_driver(workspace, interactive=interactive))
        session = cls(workspace.root)
        session._runtime = Runtime(workspace, interactive=interactive)
        return session

    @classmethod
    def using(cls, driver: Driver) -> Self:
        """A session over an open driver, which it then owns."""
        session = cls(driver.runtime.workspace.root)
        session._driver = driver
        return session

    @property
    def driver(self) -> Driver:
        """For the other modules of `client`. A front end goes through those."""
        if self._driver is None:
            raise UsageError("The session is not open. Use it as: async with podium.Session() as session")
        return self._driver

    @property
    def runtime(self) -> Runtime:
        """For the other modules of `client`. A front end goes through those."""
        return self._runtime or self.driver.runtime

    @property
    def workspace(self) -> Workspace:
        """The settings, agents, skills and flows as they were last loaded."""
        return self.runtime.workspace

    @property
    def journal(self) -> Journal:
        """For reading stored runs."""
        return self.driver.journal

    def subscribe(self, listener: Callable[[str | None], None]) -> Callable[[], None]:
        """`listener` gets each notice for the user, or None when servers or agents change."""
        return self.runtime.subscribe(listener)

    def tell(self, line: str) -> None:
        """Send the listeners a notice for the user."""
        self.runtime.tell(line)

    def redact(self, secrets: Iterable[str]) -> None:
        """Keep these values out of the journal and the log from now on."""
        self.runtime.secrets.update(secrets)

    async def refresh(self, force: bool = False) -> bool:
        """Apply changed configuration files, and return whether there were any."""
        return await self.runtime.refresh(force)

    async def parse(
        self,
        text: str,
        *,
        agent: str | None = None,
        typed: str | None = None,
        run: State | None = None,
        console: bool = False,
    ) -> TurnInput:
        """The turn for a person's message, which may use `/NAME`, `@agent` and `@file`.

        `typed` is the part that the person wrote, if the rest was piped in. Only that part attaches files.
        `run` is the state of the run that it continues, whose worktree then supplies them.
        """
        return await turn_input.parse(self.runtime, text, agent=agent, typed=typed, run=run, console=console)

    async def verbatim(
        self, text: str, contents: Sequence[turn_input.Content] = (), *, agent: str | None = None
    ) -> TurnInput:
        """The turn for another program's text, which is sent as it is, with `contents` attached."""
        return await turn_input.verbatim(self.runtime, text, contents, agent)

    async def flow(self, name: str | Path, given: Any = None) -> TurnInput:
        """The turn that runs a flow, once it is checked against the team and its input."""
        return await turn_input.flow(self.runtime, name, given)

    def lacks_model(self, turn: ev.Turn, model: str | None) -> bool:
        """Whether the turn would reach an agent in this process that has no model."""
        return self.driver.runs_here and model_check.lacks_model(self.runtime, turn, model)

    async def begin(self, turn: TurnInput, options: RunOptions, *, check: bool = True) -> Run:
        """Start a run. Every front end starts its runs here.

        With `check`, a missing or misnamed model is refused now. Without, it interrupts the run.
        """
        turn = options.applied(turn)
        if options.name is not None:
            return await self._begin_once(turn, options, check)
        if check and self.driver.runs_here:
            model_check.require_model(self.runtime, turn.turn, options.model)
            await model_check.check_first_model(self.runtime, turn.turn, options.model)
        return self._track(await self.driver.start(turn, options))

    async def _begin_once(self, turn: TurnInput, options: RunOptions, check: bool) -> Run:
        """Start the run that the options' key names, or open it if it exists. Its id follows from the key."""
        run = hashlib.sha256(json.dumps([self.driver.scope, options.name]).encode()).hexdigest()[:10]
        while not await self._exists(run):
            try:
                return await self.begin(turn, replace(options, name=None, run=run), check=check)
            except UsageError:
                # Another process may be starting it this instant.
                if not await self.journal.driven(run) and not await self._exists(run):
                    raise
                await asyncio.sleep(0.05)
        here = not options.detached
        opened = await self.attach(run, yes=options.assume_yes and here, drive=here)
        opened.reopened = True
        return opened

    async def _exists(self, run: str) -> bool:
        return await if_stored(self.journal.info(run)) is not None

    async def adopt(self, run: str, *, yes: bool) -> Run | None:
        """Open a run that was handed to this background process. None if another has taken it."""
        handle = await self.driver.adopt(run, assume_yes=yes)
        return self._track(handle) if handle else None

    async def find(self, run: str) -> str:
        """The id that an id, a unique prefix or `last` stands for."""
        return await self.journal.find(str(self.workspace.root), run)

    async def attach(
        self,
        run: str,
        *,
        yes: bool = False,
        follow: bool = True,
        drive: bool = True,
        mode: Mode | None = None,
    ) -> Run:
        """Open a stored run as it stands. Without `follow`, one that another process drives is refused."""
        run = await self.find(run)
        # The mode comes first, since attaching may set approved calls going.
        if mode and (follow or not self.driver.runs_here or not await self.journal.driven(run)):
            await self.driver.send(run, commands.Configure(mode=mode, approve_waiting=True))
        return self._track(await self.driver.attach(run, assume_yes=yes, follow=follow, drive=drive))

    async def configure(self, run: Run, options: RunOptions) -> None:
        """Give a run the options' model and limits. A run with no model gets the workspace's."""
        wanted = self.settings_for(run.state, options)
        if wanted.model or wanted.reasoning or wanted.limits:
            await run.submit(wanted)

    def settings_for(self, state: State, options: RunOptions) -> commands.Configure:
        """The command that `configure` sends."""
        model = options.model or (None if state.model else self.workspace.model)
        return commands.Configure(
            model=model, reasoning=options.reasoning, limits=dict(options.limits), by=current_user()
        )

    async def carry_on(self, run: str, turn: TurnInput | None, options: RunOptions) -> Run:
        """Drive a stored run from this process: add a turn to it, or with none resume it.

        A detached run is only followed, unless `--yes` is given, which no other process may have.
        """
        turn = turn and options.applied(turn)
        run, here = await self.find(run), self.driver.runs_here
        if options.worktree and not (await summary.load(self.journal, run)).branch:
            raise UsageError(f"Run {run} works in your checkout. Drop --worktree, or start a new run.")
        if options.model and here:
            await model_check.check_model(self.runtime, options.model)
        state = await summary.load(self.journal, run)
        check_same_scope(state, options.scope, options.task_memory)
        if options.assume_yes:
            # Attaching approves what waits, so first make sure that the commands will not be refused.
            apply(state, commands.Configure(limits=dict(options.limits)))
            if turn:
                apply(state, commands.Say(turn=turn.turn, when="idle"))
        follow = state.detached and not options.assume_yes
        opened = await self.attach(run, yes=options.assume_yes, follow=follow, mode=options.mode)
        if turn and here:
            model_check.require_model(self.runtime, turn.turn, options.model or opened.state.model)
        await self.configure(opened, options)
        await (opened.say(turn, "idle") if turn else opened.submit(commands.Resume()))
        return opened

    async def send(self, run: str, command: commands.Command) -> None:
        """Record a command for a run, without driving it."""
        await self.driver.send(await self.find(run), command)

    def _track(self, handle: RunHandle) -> Run:
        run = Run(handle)
        self._runs.add(run)
        return run
