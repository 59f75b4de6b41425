"""The tutorial and the guides work as they are printed. tests/support/manual.py says how a page is read."""

import csv
import re

import pytest

from tests.support.endpoint import Endpoint, call
from tests.support.harness import wait_for
from tests.support.manual import Reader
from tests.support.outside_programs import loopback_only, set_up, shell
from tests.support.repository import Repository
from tests.tui.kit import console

pytestmark = pytest.mark.slow

SLUG = 'import re\n\n\ndef slug(title):\n    return "-".join(re.findall(r"\\w+", title.lower()))\n'
PASSING = "import unittest\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n        import {}\n"


@pytest.fixture
def repository(place):
    """Stands for the tutorial's project, in which the guides go on."""
    return Repository(place).init({"slug.py": SLUG, ".gitignore": "__pycache__/\n"})


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


async def test_tutorial(place, model):
    def coder(seen):
        if not seen.tools or seen.last_role == "tool":
            return "Done."
        commented = any("Add a docstring" in text for text in seen.texts("user"))
        return call("files__write", path="slug.py", content='"""Slugs."""\n' * commented + SLUG)

    model(coder)
    reader = Reader(place, "tutorial.md")
    reader.follow("Take the change")
    place.root = reader.folder
    async with console(place, coder, size=(80, 24), run=place.show()["id"]) as c:
        await c.status("completed")
        await c.press("f7")
        await c.sees("slug.py", "Checks", "+ import re")
        await c.press("c")
        await c.sees("Comment on slug.py")
        await c.paste("Add a docstring")
        await c.press("enter")
        await c.sees("1 comment")
        await c.press("m")
        await c.sees("Send to the agent")
        await c.opened(type(c.app.screen).__name__)
        await c.press("y")
        await c.until(lambda: len(c.state.turns) == 2 and c.state.root.end)
        await c.status("completed")
    checks = [each for each in place.show()["tool_calls"] if "unittest" in str(each["arguments"])]
    assert len(checks) == 2 and "replace" in place.read("slug.py")
    reader.follow()
    assert place.read("slug.py") == '"""Slugs."""\n' + SLUG
    assert Repository(place).git("branch", "--list", "podium/*") == ""


def test_backlog(place, model, repository):
    def coder(seen):
        """It claims to be done at first, so `--until` must send it back."""
        name = re.search(r"tested in test_(\w+)", seen.first_user)[1]
        if name == "prices" and "Euros" not in "".join(seen.results):
            return call("ask_user", question="Which currency should price() use?")
        if "Done." not in seen.texts("assistant") or seen.last_role == "tool":
            return "Done."
        command = f"touch {name}.py; printf '{PASSING.format(name)}' > test_{name}.py"
        return call("shell__run", command=command)

    def night():
        return {row["id"]: row for row in rows(place.root / "night.csv")}

    model(coder, "anthropic")
    reader = Reader(place, "guides/backlog.md")
    reader.follow("In the morning")
    wait_for(lambda: not {"pending", "running"} & {row["status"] for row in night().values()})
    assert [row["status"] for row in night().values()] == ["completed", "completed", "waiting"]
    reader.follow(RUN=night()["price"]["run"])
    for row, name in (("count", "words"), ("title", "titles")):
        branch = {"branch": f"podium/{night()[row]['run']}"}
        assert repository.files(branch) == {"slug.py", f"{name}.py", f"test_{name}.py"}
    assert {path.name for path in place.root.glob("*.py")} == {"slug.py", "prices.py", "test_prices.py"}


def test_business_flow(place, model):
    def triage(seen):
        action = "refund" if "Refund me" in seen.first_user else "reply"
        return f'{{"action": "{action}", "reason": "As the ticket says."}}'

    def paid():
        return sorted(path.stem for path in place.root.glob("refunds/*"))

    model(triage, "anthropic")
    reader = Reader(place, "guides/business-flow.md")
    reader.follow("Finish the batch")
    assert paid() == ["1001", "1002", "1003"]
    reader.follow(RUN=rows(place.root / "results.csv")[-1]["run"])
    assert paid() == ["1001", "1002", "1003", "1005"]
    assert re.fullmatch(r"899(\.0)? dollars: As the ticket says\.", place.read("refunds/1002.txt"))


def test_python(place, model):
    def script(seen):
        if "bolts" in seen.first_user:
            return f"{seen.results[0].split()[1]} bolts are left." if seen.results else stock
        return [*writes, "Written."][len(seen.results)]

    stock = call("python__stock", part="bolt")
    writes = [call("files__write", path=name, content="Notes") for name in ("WRONG.md", "NOTES.md")]
    model(script)
    printed = Reader(place, "guides/python.md").follow(typed="n\ny\n")
    assert "1 run.started\n2 turn.started\n" in printed and "completed Written.\n" in printed
    assert "+Notes" in printed and [path.name for path in place.root.glob("*.md")] == ["NOTES.md"]


def test_your_setup(place, model, repository):
    endpoint = model(lambda seen: "It has one commit.")
    place.write("docs/style.md", "Keep it short.")
    reader = Reader(place, "guides/your-setup.md")
    reader.follow()
    assert "Work of the user's" in endpoint.requests[-1].first_user
    place.podium("run", "Hello")
    assert all(text in endpoint.requests[-1].system for text in ("British English", "Keep it short."))


@loopback_only("qwen")
def test_outside_agents(place, model):
    def qwen(seen):
        return "Written." if seen.results else shell("qwen", "echo 'echo hello' > greet.sh")

    def reviewer(seen):
        asked = "verdict" in seen.tools and not seen.results
        return call("verdict", accept=True, feedback="It greets.") if asked else "Fine."

    Repository(place).init({"slug.py": SLUG})
    own = model(reviewer, "anthropic")
    with Endpoint(qwen) as endpoint:
        set_up(place, "qwen", endpoint)
        Reader(place, "guides/outside-agents.md").follow()
    assert place.read("greet.sh") == "echo hello\n"
    assert any("verdict" in seen.tools for seen in own.requests)
