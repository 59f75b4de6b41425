"""The manual names what exists, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.cli.app import build_parser, walk
from scripts import reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
REFERENCE = (ROOT / "docs/reference.md").read_text()


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in reference.pages() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "Run `make docs`."


def test_the_generated_reference_has_every_command():
    page = (reference.FOLDER / "commands.md").read_text(encoding="utf-8")
    assert [path for path, _ in walk(build_parser()) if f"### podium {' '.join(path)}\n" not in page] == []


def test_the_reference_has_every_tool():
    assert [name for name in BUILTIN_TOOLS if f"`{name}(" not in REFERENCE] == []


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    missing = [
        name for name in named if not any((top / name).exists() for top in (ROOT, ROOT / "console/podium"))
    ]
    assert named and missing == []
