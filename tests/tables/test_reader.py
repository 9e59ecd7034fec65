import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from uqplug import InputError
from uqplug.cells import as_text, value_of
from uqplug.tables import read_table

EXPECTED = [[1200.5, -0.25, 3], [980, 0.0015, 4.5]]


def read(tmp_path, text, names=("load", "gap", "y"), **options):
    path = tmp_path / "runs.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    table = read_table(path, ["y"], **options)
    return table, np.column_stack([table.numbers(table.find(name)) for name in names])


@pytest.mark.parametrize(
    "text",
    [
        "load,gap,y\n1200.5,-0.25,3\n980,0.0015,4.5\n",
        "\ufeffLoad; GAP ;Y\r\n1200,5;-0,25;3\r\n;;\r\n\r\n980;1,5E-3;4,5",
        "load\tgap\ty\r1 200,5\t\u22120,25\t3\r980\t0,15%\t4,5\r",
        'load,gap,y,\n"1,200.5",-.25,+3.,\n980,1.5D-03,4.5,\n',
        'load,gap,y\n"1.200,5","-0,25",3\n980,"0,0015","4,5"\n',
        "# load gap y\n  1200.5  -0.25  3\n   980  0.0015\t4.5\n",
        "load|gap|y\n1200.5|-0.25|3\n980|0.0015|4.5\n",
        'Runs, second batch\nby,Lab 3\n\n,note,y,gap,load\n0,"a, b",3,-0.25,1200.5\n1,,4.5,0.0015,980\n',
        '"load" "gap" "y"\n"1" 1200.5 -0.25 3\n"2" 980 0.0015 4.5\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert_array_equal(read(tmp_path, text)[1], EXPECTED)


def test_rows_that_are_not_data_are_named(tmp_path):
    text = "load,gap,y\nN,mm,-\n1200.5,-0.25,3\nload,gap,y\n980,0.0015,4.5\nMean,-0.12,3.75\n"
    table, values = read(tmp_path, text)
    assert_array_equal(values, EXPECTED)
    assert [note.split()[1] for note in table.notes] == ["2", "4", "6"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("load,gap,y\n\n1,,3\n4,5,6\n", "row 3, column 'gap': the value is missing"),
        ("load,gap,y\n1,2,3\n4,5\n", "row 3, column 'y': the value is missing"),
        ("load,gap,y\n1,2,3\n4,5,#DIV/0!\n", "row 3, column 'y': '#DIV/0!'"),
        ("load,gap,y\nnan,nan,nan\n4,5,6\n", "row 2, column 'load': 'nan'"),
        ("load,gap,y\n1,2,3\n4,5,6,5\n", "row 3 has 4 cells where 3"),
        ("load;gap;y\n1,200;2;3\n4,500;5;6\n", "'1,200' has decimals or thousands"),
        ("load;gap;y\n1,5;2;3\n2,5;2;3\n4.25;5;6\n", "row 4, column 'load'"),
        ("load,gap,y,y\n1,2,3,4\n", "columns 3 and 4"),
        ("loads,gap,y\n1,2,3\n", "Did you mean 'loads'"),
        ("load,gap,y\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        ("load,gap,y\n1,2,3\n".encode("utf-16"), "--encoding"),
    ],
)
def test_faults_are_placed(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_options_settle_doubts(tmp_path):
    text = "µ;y\n1,200;3\n4,500;6\n".encode("cp1252")
    assert_array_equal(read(tmp_path, text, ["µ"], decimal=",", encoding="cp1252")[1].ravel(), [1.2, 4.5])
    assert_array_equal(read(tmp_path, text, ["µ"], decimal=".", encoding="cp1252")[1].ravel(), [1200, 4500])


def test_one_column_of_decimal_commas(tmp_path):
    assert_array_equal(read(tmp_path, "y\n1,5\n2,25\n", ["y"])[1].ravel(), [1.5, 2.25])


def test_a_workbook_with_a_cover_sheet(tmp_path):
    book = Workbook()
    book.active.append(["About these runs"])
    sheet = book.create_sheet("runs")
    for row in (
        ["Title"],
        [],
        [None, "Load", "gap", "y"],
        [None, 1200.5, "-0,25", 3],
        [None, 980, 0.0015, 4.5],
    ):
        sheet.append(row)
    book.save(tmp_path / "runs.xlsx")
    table = read_table(tmp_path / "runs.xlsx", ["y"])
    assert_array_equal(
        np.transpose([table.numbers(table.find(name)) for name in ("load", "gap", "y")]), EXPECTED
    )
    assert table.lines == [4, 5]


def test_a_workbooks_text_takes_its_columns_mark_and_its_numbers_need_none(tmp_path):
    book = Workbook()
    for row in (["load", "gap", "y"], ["1.200,5", 1.234, "1,200.5"], ["1.973", "0,5", "1,973"]):
        book.active.append(row)
    book.save(tmp_path / "runs.xlsx")
    table = read_table(tmp_path / "runs.xlsx")
    assert_array_equal([table.numbers(i) for i in range(3)], [[1200.5, 1973], [1.234, 0.5], [1200.5, 1973]])


def test_min_and_max_name_cases_among_a_few_rows_and_summaries_below_many(tmp_path):
    cases = "min,1\nmean,2\nmax,3\n"
    (tmp_path / "few.csv").write_text("case,load\n" + cases)
    (tmp_path / "many.csv").write_text("case,load\n" + "a,2\n" * 10 + cases)
    assert_array_equal(read_table(tmp_path / "few.csv").numbers(1), [1, 2, 3])
    assert_array_equal(read_table(tmp_path / "many.csv").numbers(1), [2] * 10)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
)
def test_numbers_survive_any_separator_and_mark(tmp_path_factory, rows, separator, mark):
    path = tmp_path_factory.mktemp("table") / "runs.csv"
    with path.open("w", newline="") as file:
        cells = [[f"{value:.17e}".replace(".", mark) for value in row] for row in rows]
        csv.writer(file, delimiter=separator).writerows([["a", "b"], *cells])
    table = read_table(path)
    assert_array_equal(np.transpose([table.numbers(0), table.numbers(1)]), rows)


def test_formulas_become_text_and_numbers_stay():
    assert [as_text(cell) for cell in ("=1+1", "@x", "-1+A1", "-1.5", "a=b")] == [
        "'=1+1",
        "'@x",
        "'-1+A1",
        "-1.5",
        "a=b",
    ]
    assert np.isnan(value_of("1_000", "."))
