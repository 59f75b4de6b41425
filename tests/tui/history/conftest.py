import pytest

from tests.tui.history.kit import journal_of


@pytest.fixture
async def journal(place):
    async with journal_of(place) as opened:
        yield opened
