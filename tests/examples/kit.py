import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def install(place, name):
    """Copy an example into the place, without what running it by hand leaves behind, and trust it."""
    made = shutil.ignore_patterns("*.db*", "store.py", "api.py", "brief.md", "__pycache__", ".env")
    shutil.copytree(EXAMPLES / name, place.root, ignore=made, dirs_exist_ok=True)
    place.trust()


def rows(place, table):
    with closing(sqlite3.connect(place.root / "orders.db", timeout=60)) as book:
        return [row[1:] for row in book.execute(f"SELECT * FROM {table}")]
