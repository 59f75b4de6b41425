"""The program of a background process. `podium.drivers.background` starts it, and says how they talk."""

import json
import os
import sys
from contextlib import suppress
from typing import Any


class Starter:
    """The pipes to the process that started this one."""

    def ready(self) -> dict[str, Any]:
        """Say that this process has loaded, and read its job."""
        self._say("")
        if not (line := sys.stdin.readline()):
            sys.exit(0)
        job: dict[str, Any] = json.loads(line)
        return job

    def leave(self, error: str = "") -> None:
        """Say that the job is taken, or why not, and close the pipes. Later calls reach nobody."""
        self._say(json.dumps(error) if error else "")
        with open(os.devnull, "r+b") as nowhere:
            for descriptor in (0, 1):
                os.dup2(nowhere.fileno(), descriptor)

    def _say(self, line: str) -> None:
        with suppress(OSError):
            os.write(1, f"{line}\n".encode())


async def _drive(starter: Starter) -> None:
    """Drive a detached run until it ends or only a person is awaited."""
    import asyncio

    from podium.cli import bootstrap, headless

    stopped = headless.stop_on_signal()
    async with bootstrap.session(quiet=True) as session:
        job = starter.ready()
        run = await session.adopt(job["run"], yes=job["yes"])
        starter.leave()
        if run is None:
            return
        settled: asyncio.Future[Any] = asyncio.ensure_future(run.settled())
        await asyncio.wait([settled, stopped], return_when=asyncio.FIRST_COMPLETED)
        if settled.cancel():
            await run.close(stopped.result())
        else:
            settled.result()
            # A decision may have come this instant. If so, another process takes it from here.
            await run.detach()


async def _batch(starter: Starter) -> None:
    from podium.batch.job import Job, open_batch
    from podium.batch.runner import Runner
    from podium.cli import batch_run, bootstrap, headless

    stopped = headless.stop_on_signal()
    async with bootstrap.session(quiet=True) as session, open_batch(session, Job(**starter.ready())) as batch:
        starter.leave()
        await batch_run.until_stopped(Runner(batch), stopped)


async def _notify(starter: Starter) -> None:
    from podium.cli import bootstrap
    from podium.client import detached

    workspace = bootstrap.workspace(quiet=True)
    starter.ready()
    await detached.send_notifications(workspace, starter.leave)


def main() -> None:
    if os.fork():
        os._exit(0)
    import asyncio
    import logging

    from podium.cli.process_tuning import tune_process
    from podium.core.errors import PodiumError

    tune_process()
    os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
    starter = Starter()
    try:
        asyncio.run({"run": _drive, "batch": _batch, "notify": _notify}[sys.argv[1]](starter))
    except Exception as error:
        logging.getLogger("podium").exception("A background process stopped")
        starter.leave(str(error) if isinstance(error, PodiumError) else f"It hit an error: {error!r}")
        sys.exit(1)


if __name__ == "__main__":
    main()
