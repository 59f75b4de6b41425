import pytest

from tests.drivers.safety.launcher import Launcher


@pytest.fixture(scope="session")
def launcher():
    started = Launcher()
    yield started
    started.close()
