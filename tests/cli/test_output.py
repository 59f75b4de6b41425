"""Tables on a terminal."""

from podium.cli import output


def test_columns_line_up_under_wide_and_combining_characters(capsys):
    rows = [{"name": name, "n": 1} for name in ("翻译助手", "cafe\u0301")]
    output.listing(rows, ("name", "n"), as_json=False, empty="")
    assert capsys.readouterr().out.splitlines() == ["NAME      N", "翻译助手  1", "cafe\u0301      1"]
