"""The project that the team demo works on, and every reply in it. A model wrote both in advance."""

from tests.support.endpoint import Reply, call, calls, say

REQUEST = "Give the report a --month filter and CSV output, drop dump.sh, and update the README."
TESTS = "python3 -m unittest"

FILES = {
    ".gitignore": "__pycache__/\n",
    "podium.toml": f'[permissions]\nask = ["shell__run(rm *)"]\n\n[worktree]\ncheck = "{TESTS}"\n',
    "README.md": "# spend\n\nAdds up your expenses by category.\n\n    python3 -m spend expenses.csv\n\n"
    "For a spreadsheet, run `./dump.sh`.\n",
    "dump.sh": "#!/bin/sh\npython3 -m spend expenses.csv | tr -s ' ' ','\n",
    "expenses.csv": "date,category,amount\n2026-02-27,rent,950.00\n2026-03-02,groceries,61.40\n"
    "2026-03-09,travel,28.00\n2026-03-21,groceries,47.15\n",
    "spend/__init__.py": "",
    "spend/__main__.py": "from spend.cli import main\n\nmain()\n",
    "spend/cli.py": """\
import argparse

from spend import ledger, report


def main():
    parser = argparse.ArgumentParser("spend")
    parser.add_argument("file")
    args = parser.parse_args()
    rows = ledger.load(args.file)
    print(report.table(rows))
""",
    "spend/ledger.py": """\
import csv


def load(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))
""",
    "spend/report.py": """\
from collections import Counter
from decimal import Decimal


def totals(rows):
    sums = Counter()
    for row in rows:
        sums[row["category"]] += Decimal(row["amount"])
    return sorted(sums.items())


def table(rows):
    return "\\n".join(f"{k:<12}{v:>8}" for k, v in totals(rows))
""",
    "tests/__init__.py": "",
    "tests/test_report.py": """\
from unittest import TestCase

from spend import ledger, report

ROWS = ledger.load("expenses.csv")


class Report(TestCase):
    def test_table(self):
        self.assertIn("108.55", report.table(ROWS))
""",
}

_PLAN = [
    {"step": "month", "agent": "coder", "task": "Add --month YYYY-MM, with a test."},
    {"step": "csv", "agent": "coder", "task": "Add --csv, with a test. Remove dump.sh."},
    {"step": "readme", "agent": "writer", "task": "Describe --month and --csv in the README."},
    {
        "step": "review",
        "agent": "reviewer",
        "task": "Check that the options work together.",
        "needs": ["month", "csv", "readme"],
    },
]
_FILE = '    parser.add_argument("file")\n'
_MONTH = '    parser.add_argument("--month", default="")\n'
_CSV = '    parser.add_argument("--csv", action="store_true")\n'
_MONTH_TEST = """\
from unittest import TestCase

from spend import ledger


class Month(TestCase):
    def test_february_is_left_out(self):
        rows = ledger.load("expenses.csv", "2026-03")
        self.assertEqual(len(rows), 3)
"""
_CSV_TEST = """
    def test_csv(self):
        self.assertIn("rent,950.00", report.as_csv(ROWS))
"""
_AS_CSV = """\
def as_csv(rows):
    out = io.StringIO()
    csv.writer(out, lineterminator="\\n").writerows(totals(rows))
    return out.getvalue().rstrip()


"""


def _edit(path: str, old: str, new: str) -> tuple[str, dict[str, str]]:
    return "files__edit", {"path": path, "old": old, "new": new}


def _read(*paths: str) -> Reply:
    return calls(*(("files__read", {"path": path}) for path in paths))


def _cli(option: str, old: str, new: str) -> tuple[str, dict[str, str]]:
    body = FILES["spend/cli.py"].partition(_FILE)[2]
    return _edit("spend/cli.py", body, option + body.replace(old, new))


_LOAD = ("load(args.file)", "load(args.file, args.month)")
_PRINT = (
    "    print(report.table(rows))",
    "    show = report.as_csv if args.csv else report.table\n    print(show(rows))",
)
_BOTH = FILES["spend/cli.py"].replace(_FILE, _FILE + _MONTH + _CSV).replace(*_LOAD).replace(*_PRINT)

REPLIES: dict[str, list[Reply]] = {
    REQUEST: [
        _read("spend/cli.py"),
        call("plan", steps=_PLAN).using(
            text="These are three separate changes, so they can go side by side."
        ),
        say(
            "The report now takes `--month` and `--csv`, alone or together. `dump.sh` is gone, and the "
            "README shows both options.\n\nBoth coders changed `spend/cli.py`. The conflict was resolved "
            "by keeping both changes, and the tests pass on the result."
        ),
    ],
    _PLAN[0]["task"]: [
        _read("spend/ledger.py", "spend/cli.py"),
        calls(
            _edit(
                "spend/ledger.py",
                FILES["spend/ledger.py"].partition("\n\n\n")[2],
                'def load(path, month=""):\n    with open(path, newline="") as file:\n'
                "        rows = csv.DictReader(file)\n"
                '        return [r for r in rows if r["date"].startswith(month)]\n',
            ),
            _cli(_MONTH, *_LOAD),
            ("files__write", {"path": "tests/test_month.py", "content": _MONTH_TEST}),
        ),
        call("shell__run", command=TESTS),
        say("Added `--month`, with a test. The tests pass."),
    ],
    _PLAN[1]["task"]: [
        _read("spend/report.py", "spend/cli.py", "tests/test_report.py"),
        calls(
            _edit("spend/report.py", "from collections", "import csv\nimport io\nfrom collections"),
            _edit("spend/report.py", "def table", _AS_CSV + "def table"),
            _cli(_CSV, *_PRINT),
            _edit("tests/test_report.py", "table(ROWS))\n", "table(ROWS))\n" + _CSV_TEST),
        ),
        call("shell__run", command="rm dump.sh"),
        call("shell__run", command=TESTS),
        say("Added `--csv`, with a test, and removed `dump.sh`. The tests pass."),
        _read("spend/cli.py").using(text="`month` changed the same lines. Both options belong there."),
        call("files__write", path="spend/cli.py", content=_BOTH),
        call("shell__run", command="python3 -m spend expenses.csv --month 2026-03 --csv"),
        say("Added `--csv` beside `--month`, and removed `dump.sh`."),
    ],
    _PLAN[2]["task"]: [
        _read("README.md"),
        calls(
            _edit(
                "README.md",
                "For a spreadsheet, run `./dump.sh`.\n",
                "- `--month 2026-03` counts only that month.\n- `--csv` prints CSV, for a spreadsheet.\n",
            )
        ),
        say("The README describes both options."),
    ],
    _PLAN[3]["task"]: [
        _read("spend/cli.py", "README.md"),
        say("The filter runs before either format, and the README matches."),
    ],
}
"""Each thread's replies in order, by the words that its task starts with."""
