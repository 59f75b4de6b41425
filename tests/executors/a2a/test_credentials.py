"""An agent that wants a credential is noticed before its first task."""

import pytest

from podium.team.agent_cards import Card
from podium.workspace.specs import RemoteSpec


@pytest.mark.parametrize(
    ("data", "lacking"),
    [
        ({"securityRequirements": [{"schemes": {"bearer": {}}}]}, True),
        ({"security": [{"bearer": []}]}, True),
        ({"security": [{"bearer": []}, {}]}, False),
        ({"securityRequirements": [{"schemes": {}}]}, False),
        ({"security": "bearer"}, False),
        ({}, False),
    ],
)
def test_a_card_that_demands_credentials(data, lacking):
    card = Card(data, "/")
    assert card.lacks_credentials(RemoteSpec("a", ())) is lacking
    assert not card.lacks_credentials(RemoteSpec("a", (), "TOKEN"))
