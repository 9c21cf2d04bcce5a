import csv
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxdgp.errors import InputError
from jaxdgp.results import rows as results
from jaxdgp.storage.tables import csv_text, guard, unguard, write_columns, write_csv

ROW = results.ResultRow("a", "digits", "0+90", "erm", "", 0, "accuracy/ood", "", 0.1 + 0.2)


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "+x", "-x", " =1", "\t=1", "a\r=1", "-15", -1.5, None, np.nan]
    write_csv(tmp_path / "out.csv", ["=name"], [[cell, 0] for cell in cells])
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == [
            *("'=name", "'=1+1", "'@SUM(A1)", "'+x", "'-x", "' =1", "'\t=1", "a\r=1"),
            *("-15", "-1.5", "", ""),
        ]


def test_numpy_scalars_are_written_plainly():
    assert csv_text(["a", "b"], [[np.float64(0.5), np.int32(2)]]) == "a,b\n0.5,2\n"


@settings(derandomize=True, deadline=None)
@given(st.text("'=-+@ 1a\t", max_size=5))
def test_guarding_can_be_undone(text):
    assert unguard(guard(text)) == text


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text("'=-+@ 1a\t\r\n,\"", max_size=4), min_size=1, max_size=9))
def test_columns_are_written_as_rows_are(tmp_path_factory, texts):
    columns = {"=a": np.array(texts), "b": np.resize([0.25, np.nan, -1e-30], len(texts))}
    path = tmp_path_factory.getbasetemp() / "columns.csv"
    write_columns(path, columns)
    rows = zip(texts, columns["b"], strict=True)
    assert path.read_bytes().decode() == csv_text(list(columns), rows)


def test_rows_come_back_exactly(tmp_path):
    rows = [ROW, ROW._replace(target="=cmd", slice='a,"b"\n', ci_low=0.0, ci_high=1 / 3)]
    results.write_results(tmp_path / "results.csv", [*rows, ROW._replace(value=math.nan)])
    *found, last = results.read_results(tmp_path / "results.csv")
    assert found == rows
    assert math.isnan(last.value)
    summary = [results.SummaryRow("d", "1.10", "erm", "", "s", "m", 0.5, None, None, 1)]
    results.write_summary(tmp_path / "summary.csv", summary)
    assert results.read_summary(tmp_path / "summary.csv") == summary


def test_a_damaged_file_is_named(tmp_path):
    path = tmp_path / "results.csv"
    results.write_results(path, [ROW])
    path.write_text(path.read_text() + "a,digits\n")
    with pytest.raises(InputError, match=r"Line 3 .* damaged"):
        results.read_results(path)
    with pytest.raises(InputError, match="no column 'selection'"):
        results.read_summary(path)
