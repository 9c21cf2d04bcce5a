import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxdgp.data.tables.limits import LIMITS
from jaxdgp.data.tables.read import read_table
from jaxdgp.data.tables.table import Table
from jaxdgp.errors import InputError
from tests.support import with_peak_memory

CLEAN = "id,site,member,score\n007,Zürich,1,0.25\n1.10,São Paulo,0,-1.5\nNA,Köln,1,3e-2\n"
SEMICOLONS = "id;site;member;score\n007;Zürich;1;0,25\n1.10;São Paulo;0;-1,5\nNA;Köln;1;3e-2\n"


@pytest.fixture
def table(tmp_path):
    def saved(content, expect=(), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, expect, **options)

    return saved


def from_pandas():
    return pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False).to_csv()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


TYPED = [
    ["id", "site", "member", "score"],
    ["007", "Zürich", True, 0.25],
    ["1.10", "São Paulo", False, -1.5],
    ["NA", "Köln", True, 0.03],
]
FRAME = pd.DataFrame(TYPED[1:], columns=TYPED[0], index=[5, 3, 4])
FROM_R = (
    '"id" "site" "member" "score"\n"1" "007" "Zürich" TRUE 0.25\n'
    '"2" "1.10" "São Paulo" FALSE -1.5\n"5" NA "Köln" TRUE 0.03\n'
)
SAVED = {
    "workbook": workbook(data=TYPED),
    "workbook with a title and a total": workbook(
        data=[["March"], [], *([None, *row] for row in TYPED), [], [None, "Total", None, 2, -1.22]]
    ),
    "parquet": FRAME.astype({"site": "category"}).assign(lists=[[1], [], [2]]).to_parquet(),
    "write.table": FROM_R,
    "write.table with decimal commas": FROM_R.replace("0.", "0,").replace("-1.", "-1,"),
    "write.table with tabs, unquoted": "".join(
        f"{n or ''}{',' * bool(n)}{line}\n" for n, line in enumerate(CLEAN.splitlines())
    ).replace(",", "\t"),
    "units": CLEAN.replace("\n", "\n,,,mg/m2\n", 1),
    "dashes for units": CLEAN.replace("\n", "\n,,-,-\n", 1),
    "questions and their ids": CLEAN.replace(
        "\n", "\nWho?,Where?,In?,How high?\nq,QID1,QID2,QID3\n", 1
    ),
    "total and mean": CLEAN + "Total:,,2,-1.22\nMean,,0.67,-0.41\n",
    "per cent": CLEAN.replace("0.25", "25%").replace("-1.5", "-150 %").replace("3e-2", "3%"),
    "currency": CLEAN.replace("0.25", "$0.25").replace("-1.5", "-$1.50"),
    "spaces before quotes": CLEAN.replace(",São Paulo", ', "São Paulo"'),
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"').replace("-1.5", '"-1,5"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big end": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": SEMICOLONS.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace("id,site,member", " ID , Site,MEMBER "),
    "title": "Predictions, March\n\n" + CLEAN,
    "padded title": "Predictions;;;\nSaved by;me;;\n;;;\n" + SEMICOLONS,
    "excel's sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "comma after the header": CLEAN.replace("\n", ",\n", 1),
    "pandas index": from_pandas(),
    "pandas index, saved twice": pd.read_csv(
        io.StringIO(from_pandas()), dtype=str, keep_default_na=False
    ).to_csv(),
    "words for flags": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",FALSE,"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("expect", [(), ("member",)])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_clean_table(table, form, expect):
    found = table(SAVED[form], expect)
    assert [name.lower() for name in found.columns] == ["id", "site", "member", "score"]
    assert found.text("id").tolist() == ["007", "1.10", "NA"]
    assert found.text("site").tolist() == ["Zürich", "São Paulo", "Köln"]
    assert found.flags("member").tolist() == [True, False, True]
    assert found.numbers("score").tolist() == [0.25, -1.5, 0.03]


@pytest.mark.parametrize("word", ["é", "Müller", "£5", "naïve café", "Ørsted", "°C", "µg"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_one_accent_deep_in_a_table_of_figures_survives(table, word, encoding):
    text = "name,x\n" + "a,0.125\n" * 3000 + f"{word},1\n" + "b,0.5\n" * 1000
    assert table(text.encode(encoding)).text("name")[3000] == word


def test_lines_count_titles_empty_rows_and_line_breaks_in_cells(table):
    found = table('Title\n\na,b,c\n1,"two\nlines",3\n\n4,x,oops\n')
    assert found.lines.tolist() == [4, 7]
    with pytest.raises(InputError, match=r"'oops' on line 7, column 'c'"):
        found.numbers("C")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 .* ends before column 'c'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 .* has 3 cells"),
        ("a,b\n1,0,5\n2,0,7\n", "line 2 .* has 3 cells"),
        ('a,b\n1,"x\n2,y\n', "starts on line 2"),
        ("a,A \n1,2\n", "both called"),
        (b"PK\x03\x04....", "cut off"),
        (SAVED["workbook"][:-99], "cut off"),
        (SAVED["parquet"][:-99], "cut off"),
        (workbook(), "is empty"),
        ("a\tb\n7\t0\t5\n3\t0\t7\n", "line 2 .* has 3 cells"),
        (CLEAN.encode("utf-16-le"), "not text.*--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_the_cause(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content)


def test_an_encoding_that_is_not_utf8_is_named_and_can_be_given(table, caplog):
    content = b"site\n" + "Москва".encode("cp1251")
    assert table(content, encoding="Windows-1251").text("site").tolist() == ["Москва"]
    assert not caplog.messages
    assert "as windows-1252" in table(content).notes[0]
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=f"not text in {wrong}"):
            table(content, encoding=wrong)


def test_the_sheet_with_the_expected_columns_is_read_and_named(table):
    found = table(workbook(notes=[["Ask", "Ann"], [1, 2]], data=TYPED), ("member",))
    assert "the sheet 'data'" in found.notes[0]
    with pytest.raises(InputError, match="'Zürich' on row 2, column 'site'"):
        found.numbers("site")


def test_only_a_row_that_sums_up_is_left_out(table):
    assert "Left out line 4" in table("a,b\nx,1\ny,2\nTotal,3\n").notes[0]
    assert len(table("hip,age\ntotal,61\npartial,70\ntotal,55\n")) == 3
    assert len(table("hip,site\npartial,Leeds\ntotal,York\n")) == 2


@pytest.mark.parametrize("row", ["p1,refused,", ",<5,<5", "p1,-,-", ",NA,NA"])
def test_an_odd_first_record_is_no_row_of_units(table, row):
    assert len(table(f"id,x,y\n{row}\np2,4,5\np3,6,7\n")) == 3


def test_one_long_cell_does_not_widen_every_row(table):
    found = table("note,x\n" + "a,1\n" * 20_000 + f"{'b' * 30_000},2\n{'b' * 30_000}c,3\n")
    text, peak = with_peak_memory(found.text, "note")
    assert peak < 20e6
    assert len(set(text.tolist())) == 3


def test_a_missing_file_and_a_missing_column_are_named(table, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*nothing\.csv"):
        read_table(tmp_path / "nothing.csv")
    with pytest.raises(InputError, match="Did you mean 'score'"):
        table(CLEAN).numbers("scores")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1.234,5;1\n2.000;2\n", [1234.5, 2000]),
        ('x,y\n"1,234.5",1\n"2,000",2\n', [1234.5, 2000]),
        ("x;y\n1 234,5;1\n\N{MINUS SIGN}2;2\n", [1234.5, -2]),
        ("x;y\n1,234;0,5\n2,000;1\n", [1.234, 2]),
        ("x,y\n1.234,1\n2.000,2\n", [1.234, 2]),
        ('x,y\n"$40,114",1\n$900,2\n', [40114, 900]),
        ("x;y\n40.114 €;1\n900 €;2\n", [40114, 900]),
        ("x;y\n12,500%;1\n0;2\n", [0.125, 0]),
        (workbook(data=[["x", "y"], [1.234, "0,5"]]), [1.234]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_marks_are_read_by_the_evidence(table, content, expected):
    assert table(content).numbers("x").tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n"1,234",1\n5,2\n', "line 2.*thousands"),
        ("x;y\n1.234;0,5\n5;2\n", "line 2.*thousands"),
        (workbook(data=[["x", "y"], ["1.234", "1.000,5"], [5, 2]]), "row 2.*thousands"),
        ("x;y\n0,5;1\n0.7;2\n0,1;3\n", "line 3.*one decimal mark"),
        ("x,y\n1,1\ninf,2\n", "'inf' on line 3"),
        ("x,y\n0.5,1\n1e999,2\n", "'1e999' on line 3"),
        ("x,y\n1,1\n,2\n", "a blank on line 3"),
        ("x,y\n1_0,1\n", "'1_0' on line 2"),
        ("x,y\n30,1\n45%,2\n", "'45%' on line 3.*'30'.*one unit"),
        ("x,y\n$3,1\n€4,2\n", "'€4' on line 3.*one unit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubtful_number_is_refused(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content).numbers("x")


def test_blanks_are_nan_on_request():
    found = Table(
        "rows", {"x": np.array(["1.5", "", "NA", "?"]), "y": np.array(["1", "a", "", "2"])}
    )
    np.testing.assert_array_equal(found.numbers("x", blanks=True), [1.5, np.nan, np.nan, np.nan])
    assert (found.is_numeric("x"), found.is_numeric("y")) == (True, False)
    assert found.looks_numeric("y").tolist() == [True, False, False, True]
    with pytest.raises(InputError, match="yes/no on row 2, column 'y' of rows"):
        found.flags("y")


@pytest.mark.parametrize("blank", [".", ".a", "-", "\N{EM DASH}", "None", "n.a.", "#DIV/0!", r"\N"])
def test_a_placeholder_is_blank_among_numbers_and_text_elsewhere(table, blank):
    found = table(f"x,y\n4,1\n{blank},2\n")
    np.testing.assert_array_equal(found.numbers("x", blanks=True), [4, np.nan])
    assert not found.missing("x").any()


@pytest.mark.parametrize(
    ("what", "most", "content"),
    [
        ("bytes as a table", 1000, CLEAN * 50),
        ("bytes as a table", 1000, gzip.compress(CLEAN.encode() * 50)),
        ("bytes as a table", 20_000, workbook(data=TYPED * 200)),
        ("cells", 11, CLEAN),
        ("cells", 11, SAVED["parquet"]),
        ("columns", 3, CLEAN),
        ("characters in a line", 1000, "," * 2000),
        ("characters in a line", 1000, "a,b\n" * 500 + "1," + "x" * 5000),
    ],
    ids=lambda value: value if value in LIMITS else "",
)
def test_the_limits_hold_for_every_form(table, monkeypatch, what, most, content):
    monkeypatch.setitem(LIMITS, what, (most, ""))
    with pytest.raises(InputError, match=f"more than {most:,} {what}"):
        table(content)


FLOATS = st.floats(allow_nan=False, allow_subnormal=False, width=32)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.tuples(st.text(' ,;\t"\nabé1.', max_size=8), FLOATS),
        min_size=1,
        max_size=12,
    ).filter(lambda rows: all(np.isfinite(number) for _, number in rows)),
    delimiter=st.sampled_from(",;\t"),
    expect=st.sampled_from([(), ("value",)]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter, expect):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = [(text, f"{number:.17e}") for text, number in rows]
        csv.writer(file, delimiter=delimiter).writerows([("name", "value"), *cells])
    found = read_table(path, expect)
    assert found.text("name").tolist() == [text.strip() for text, _ in rows]
    assert found.numbers("value").tolist() == [number for _, number in rows]


def test_plain_quotation_marks_need_no_tidying(table, monkeypatch):
    """As R and pyarrow write text. Tidying a million such rows would take ten seconds."""
    monkeypatch.setattr("jaxdgp.data.tables.read._tidy", lambda *_: pytest.fail("It was tidied."))
    found = table(b'"id","said"\r\n1,"a, ""b"""\r\n2,""\r\n3,c')
    assert found.text("said").tolist() == ['a, "b"', "", "c"]
    assert found.lines.tolist() == [2, 3, 4]
