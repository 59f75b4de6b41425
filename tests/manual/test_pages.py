"""What can be checked about the tutorial, guides and troubleshooting without running them."""

import re

import podium
from tests.support.manual import DOCS, blocks

ROOT = DOCS.parent


def test_each_page_with_blocks_to_run_has_a_test():
    tests = (ROOT / "tests/manual/test_guides.py").read_text()
    pages = [DOCS / "tutorial.md", DOCS / "troubleshooting.md", *DOCS.glob("guides/*.md")]
    runnable = {page.relative_to(DOCS).as_posix() for page in pages if blocks(page)}
    assert runnable == set(re.findall(r'Reader\(place, "(.+?)"\)', tests))


def test_the_python_guide_describes_every_public_name():
    guide = (DOCS / "guides/python.md").read_text()
    assert [name for name in podium.__all__ if f"`{name}" not in guide] == []


def test_troubleshooting_quotes_messages_that_exist():
    quotes = re.findall(r"^> (.+)", (DOCS / "troubleshooting.md").read_text(), re.M)
    source = "".join(
        path.read_text() for top in ("console", "mcp_servers") for path in (ROOT / top).rglob("*.py")
    )
    # A long message is written as adjacent strings.
    source = re.sub(r'"\n\s*f?"', "", source)
    parts = [part.strip() for quote in quotes for part in quote.split("…")]
    assert parts and [part for part in parts if part not in source] == []
