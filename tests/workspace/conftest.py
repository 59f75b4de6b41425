import textwrap

import pytest

from podium.workspace.trust import trust
from podium.workspace.workspace import Workspace


class Site:
    """A workspace, a home folder and a PODIUM_HOME, side by side."""

    def __init__(self, base):
        self.root, self.home, self.config = (base.resolve() / name for name in ("work", "home", "podium"))
        self.root.mkdir()
        self.env = {"HOME": str(self.home), "PODIUM_HOME": str(self.config)}

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def load(self, **env):
        return Workspace.load(self.root, self.env | env)

    def trusted(self, **env):
        trust(self.load(**env).paths, self.load(**env).fingerprint)
        return self.load(**env)

    def problems(self):
        return "\n".join(map(str, self.load().problems))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


SAVED = {
    "clean": lambda text: text.encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "no-break-spaces": lambda text: text.replace('= "', '=\xa0"').replace("n: ", "n:\xa0").encode(),
    "stray-spaces": lambda text: ("\n" + text.replace("\n", " \t\n")).rstrip().encode(),
}


@pytest.fixture(params=SAVED)
def saved(request):
    """Text as the bytes that some editor would write."""
    return SAVED[request.param]
