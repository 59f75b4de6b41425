"""The manual names what exists, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.cli.app import build_parser, walk
from scripts import reference

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *ROOT.glob("benchmarks/*.md"), *ROOT.glob("examples/*/README.md")]
REFERENCE = (ROOT / "docs/reference.md").read_text()


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def navigation(entry):
    if isinstance(entry, str):
        return [DOCS / entry]
    children = entry.values() if isinstance(entry, dict) else entry
    return [page for child in children for page in navigation(child)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {DOCS / "index.md", *(target for target, _ in links(DOCS / "index.md"))}
    assert [page for page in MANUAL if page not in listed] == []


def test_the_sites_navigation_lists_every_page_once():
    assert sorted(navigation(yaml.safe_load((ROOT / "mkdocs.yml").read_text())["nav"])) == MANUAL


@pytest.mark.slow
def test_the_site_builds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "<code>benchmarks/README.md</code> in the repository" in (tmp_path / "index.html").read_text()
    unrendered = [
        page for page in tmp_path.rglob("*.html") if re.search(r"<(p|h\d)[^>]*>```", page.read_text())
    ]
    assert unrendered == []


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
