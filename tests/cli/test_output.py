"""Tables on a terminal."""

from types import SimpleNamespace

from podium.cli import output
from podium.cli.progress import Progress
from podium.core.events import CallFinished
from podium.journal.run_log import Preview
from podium.reports.progress import progress_line


def test_columns_line_up_under_wide_and_combining_characters(capsys):
    rows = [{"name": name, "n": 1} for name in ("翻译助手", "cafe\u0301")]
    output.listing(rows, ("name", "n"), as_json=False, empty="")
    assert capsys.readouterr().out.splitlines() == ["NAME      N", "翻译助手  1", "cafe\u0301      1"]


def test_a_log_gets_each_countdown_once_however_it_is_worded(capsys):
    preview = Preview()
    progress = Progress(SimpleNamespace(previews={"t1": preview}))
    lines = ["Try 2: 10 seconds left", "Try 2: 9 seconds left", "Try 3: 4 seconds left", "Page 1", "Page 2"]
    for line in lines:
        preview.status = line
        progress([])
    assert capsys.readouterr().err.splitlines() == [f"  {line}" for line in (lines[0], *lines[2:])]


def test_a_call_is_told_by_its_main_argument():
    def line(tool, **arguments):
        call = SimpleNamespace(tool=tool, arguments=arguments, agent="coder", child=None, reported=False)
        return progress_line(
            SimpleNamespace(calls={"c1": call}), CallFinished(call="c1", status="done", result="")
        )

    assert line("files__write", content="x = 1\n" * 50, path="a.py") == "  coder: files__write a.py → done"
    assert line("orders__pay", order=7, cents=900) == "  coder: orders__pay order: 7 · cents: 900 → done"
    assert line("files__list") == "  coder: files__list → done"
