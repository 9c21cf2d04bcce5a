import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxdgp.errors import InputError
from jaxdgp.tables import read
from jaxdgp.tables.read import read_table
from jaxdgp.tables.table import Table

CLEAN = "id,site,member,score\n007,Zürich,1,0.25\n1.10,São Paulo,0,-1.5\nNA,Köln,1,3e-2\n"
SEMICOLONS = "id;site;member;score\n007;Zürich;1;0,25\n1.10;São Paulo;0;-1,5\nNA;Köln;1;3e-2\n"


@pytest.fixture
def table(tmp_path):
    def saved(content, expect=()):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, expect)

    return saved


def from_pandas():
    return pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False).to_csv()


SAVED = {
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
        (b"PK\x03\x04....", "Excel"),
        (b"\x00\x01\x02\x81", "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut off"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content)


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
    ],
)
def test_marks_are_read_by_the_evidence(table, content, expected):
    assert table(content).numbers("x").tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,y\n"1,234",1\n5,2\n', "line 2.*thousands"),
        ("x;y\n1.234;0,5\n5;2\n", "line 2.*thousands"),
        ("x;y\n0,5;1\n0.7;2\n0,1;3\n", "line 3.*one decimal mark"),
        ("x,y\n1,1\ninf,2\n", "'inf' on line 3"),
        ("x,y\n0.5,1\n1e999,2\n", "'1e999' on line 3"),
        ("x,y\n1,1\n,2\n", "a blank on line 3"),
        ("x,y\n1_0,1\n", "'1_0' on line 2"),
    ],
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


def test_the_limits_hold_for_packed_files_too(table, monkeypatch):
    monkeypatch.setattr(read, "MOST_BYTES", 1000)
    for content in (CLEAN.encode() * 50, gzip.compress(CLEAN.encode() * 50)):
        with pytest.raises(InputError, match="the limit for a table"):
            table(content)
    monkeypatch.setattr(read, "MOST_CELLS", 11)
    with pytest.raises(InputError, match="more than 11 cells"):
        table(CLEAN)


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
