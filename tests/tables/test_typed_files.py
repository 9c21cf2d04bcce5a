"""Files that declare their types: Parquet, workbooks, Stata, SPSS and SAS."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from jaxdgp.data.tables.read import read_table
from jaxdgp.errors import InputError
from tests.datasets.support import custom
from tests.support import sites

FRAME = sites().assign(
    born=pd.to_datetime(np.arange(300) * 50, unit="D"),
    code=np.resize(["0117", "117"], 300),
    ward=np.resize([1, 2, 3, 4], 300),
)
FRAME.loc[::7, "weight"] = np.nan
WARDS = {1: "east", 2: "north", 3: "south", 4: "west"}


def labelled(write, **more):
    labels = {"ward": WARDS, "dose": {float(FRAME["dose"][0]): "usual"} if more else {5: "usual"}}
    frame = FRAME.fillna({"weight": 12}) if more else FRAME
    return lambda path: write(frame, path, variable_value_labels=labels, **more)


WRITERS = {
    "parquet": FRAME.astype({"ward": "category"}).to_parquet,
    "polars": pl.from_pandas(FRAME.astype({"ward": str}))
    .cast({"ward": pl.Categorical})
    .write_parquet,
    "workbook": lambda path: FRAME.replace({"ward": WARDS}).to_excel(path, engine="openpyxl"),
    "stata": labelled(pyreadstat.write_dta),
    "old stata": lambda path: FRAME.astype({"ward": "category"}).to_stata(
        path, write_index=False, version=114, convert_dates={"born": "td"}
    ),
    "spss": labelled(pyreadstat.write_sav, missing_ranges={"weight": [12]}),
    "sas": lambda path: pyreadstat.write_xport(FRAME.replace({"ward": WARDS}), path),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", WRITERS)
def test_each_form_gives_the_features_of_the_plain_table(tmp_path, form):
    FRAME.to_csv(plain := tmp_path / "plain.csv", index=False)
    WRITERS[form](path := tmp_path / "typed.xlsx")
    expected, found = custom(plain, categorical=("ward",)), custom(path)
    np.testing.assert_allclose(found.inputs, expected.inputs, atol=1e-6)
    assert found.readings == expected.readings
    if form in ("stata", "spss"):
        assert found.encoding["categories"]["ward"] == list(WARDS.values())
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="Save it again"):
        read_table(path)


def test_without_its_library_a_stata_file_gets_the_line_that_installs_it(tmp_path, monkeypatch):
    WRITERS["stata"](tmp_path / "a.dta")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"Stata file.*pip install \"\.\[stats\]\""):
        read_table(tmp_path / "a.dta")
