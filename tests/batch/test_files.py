import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from podium.batch.cells import Cells
from podium.batch.results import write_results
from podium.batch.table import Table, read_table
from podium.core.errors import UsageError
from podium.journal.batch_ledger import Row

CLEAN = [{"id": "007", "text": "José, hi"}, {"id": "008", "text": "b"}]


def read(tmp_path, content, wanted=(), name="rows.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for _, row in read_table(tmp_path / name, wanted, **options).rows]


@pytest.mark.parametrize("wanted", [(), ("text",)])
@pytest.mark.parametrize(
    "content",
    [
        'id,text\n007,"José, hi"\n008,b',
        "\ufeffid;text\r\n007;José, hi\r\n;\r\n\r\n008;b\r\n",
        "Tickets, March;\n\nid;text;;\n007;José, hi;;\n008;b;;\n".encode("cp1252"),
        "id\ttext\r007\tJosé, hi\r008\tb\r".encode("utf-16"),
        'id,text\n007,"José, hi"\n008,b\nTotal,2\n',
        "sep=|\nid|text\n007|José, hi\nid|text\n008|b\n",
        ',id, text\n,007, "José, hi"\n,008, b\n',
        '\ufeff{"id": "007", "text": "José, hi"}\r\n\r\n{"id": "008", "text": "b"}',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content, wanted):
    assert read(tmp_path, content, wanted) == CLEAN


def test_one_column_may_hold_commas(tmp_path):
    rows = read(tmp_path, "Backlog\ntask\nFix a, b and c\nAdd d\n", ["task"])
    assert rows == [{"task": "Fix a, b and c"}, {"task": "Add d"}]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("id,text\n1,a\n2,b,c\n", "line 3 has 3 cells"),
        ('id,text\n1,a\n2,"b\n3,c\n', "line 3.*quotation marks"),
        ("id,id\n1,2\n", "two columns are named 'id'"),
        ("id,text\n", "has no rows"),
        ('{"id": 1}\n{oops\n', "line 2 is not JSON"),
        ('{"id": 1}\n# later\n', "line 2 is not JSON .* at '# later'"),
        ('{"id": 1\n', "at 'its end'"),
        (b"\0\1\2", "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(tmp_path, content, ["id"])


def test_a_json_array_is_named_as_one(tmp_path):
    with pytest.raises(UsageError, match="begins a JSON array"):
        read(tmp_path, '[\n  {"id": 1}\n]', name="rows.json")


def test_a_workbook_gives_what_its_cells_show(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("March")
    for line in (["Tickets"], [], ["id", "text"], [7, "José, hi"], ["008", "b"]):
        sheet.append(line)
    sheet["A4"].number_format = "000"
    book.save(data := io.BytesIO())
    assert read(tmp_path, data.getvalue(), ["text"], "rows.xlsx") == CLEAN
    assert read(tmp_path, data.getvalue(), (), "rows.xlsx", sheet="march") == CLEAN
    with pytest.raises(UsageError, match="--sheet"):
        read(tmp_path, data.getvalue(), (), "rows.xlsx")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.text('a,;|"\n 退', min_size=1).map(lambda s: f"x{s}x"), min_size=1), st.sampled_from(",;\t")
)
def test_any_text_survives(tmp_path_factory, texts, separator):
    csv.writer(out := io.StringIO(), delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert [row["text"] for row in read(tmp_path_factory.mktemp("t"), out.getvalue(), ["text"])] == texts


def typed(text, separator=","):
    schema = {"properties": {"unit_price": {"type": "number"}}}
    cells = Cells(Table(["Unit Price"], [], separator), ["unit_price"], schema)
    return cells.input({"Unit Price": text})["unit_price"]


def test_a_schema_gives_cells_their_types():
    assert [typed(text) for text in ("1234.5", "1,234.50", "1.234,50", "１２３４．５")] == [1234.5] * 4
    assert typed("1 234,5") == 1234.5
    assert [typed(text) for text in ("1.234", "0.125", "0,125", "-900")] == [1.234, 0.125, 0.125, -900]
    for text, separator in (("1,234", ","), ("1.234", ";"), ("nan", ","), ("12 apples", ",")):
        with pytest.raises(UsageError, match=text):
            typed(text, separator)


def test_text_stays_text_in_a_workbook(tmp_path):
    row = Row(1, 0, 2, "", {"id": "007", "n": 10**17}, "", answer="=1+1\x07")
    write_results(tmp_path / "out.xlsx", ["id", "n"], lambda: [row])
    cells = load_workbook(tmp_path / "out.xlsx").active[2]
    assert [(cells[n].value, cells[n].data_type) for n in (0, 1, 4)] == [
        ("007", "s"),
        (str(10**17), "s"),
        ("=1+1\ufffd", "s"),
    ]
