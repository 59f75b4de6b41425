import pytest

from tests.support.unattended import kill_all


@pytest.fixture(autouse=True)
def no_process_outlives_a_test(place):
    yield
    kill_all(place)
