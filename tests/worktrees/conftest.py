import pytest

from tests.support.repository import Repository


@pytest.fixture
def repo(place):
    """The place, as a git repository with one commit."""
    return Repository(place).init({"a.txt": "one\ntwo\nthree\n", ".gitignore": "flow.json\npodium.toml\n"})
