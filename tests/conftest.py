import gc
import os
import signal
from contextlib import AsyncExitStack, ExitStack

import pytest

from tests.support.endpoint import Endpoint
from tests.support.harness import NO_KEYRING, ScratchWorkspace, Team


def pytest_configure():
    """Children inherit an ignored signal, as under nohup, but not a handled one. Tests send them these."""
    os.environ["PYTHON_KEYRING_BACKEND"] = NO_KEYRING
    # Idle BLAS threads spin, and would take the other workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, as tests spend a third of their time waiting."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_finish():
    """By default, Python would keep searching every loaded library and collected test for cycles."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


@pytest.fixture
def place(tmp_path):
    return ScratchWorkspace(tmp_path)


@pytest.fixture
def model(place):
    """`model(script)` starts a scripted endpoint and makes it the place's model."""
    with ExitStack() as stack:

        def start(script, format="openai", **options):
            endpoint = stack.enter_context(Endpoint(script, **options))
            place.env |= endpoint.env(format)
            return endpoint

        yield start


@pytest.fixture
async def open_team(place, model):
    """`await open_team()` opens a driver on the place, as it is set up by then."""
    async with AsyncExitStack() as stack:

        async def start():
            return Team(place, await stack.enter_async_context(place.driver()))

        yield start
