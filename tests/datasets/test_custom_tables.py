import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxdgp.data.new_inputs import read_inputs
from jaxdgp.errors import InputError
from tests.datasets.support import HEART, custom, write_table
from tests.support import sites, with_peak_memory

ROWS = 150
RNG = np.random.default_rng(0)
COLUMNS = {
    "label": RNG.choice(["ill", "well"], ROWS),
    "domain": np.repeat(list("abc"), ROWS // 3),
    "dose": RNG.normal(5000, 900, ROWS).round(2),
    "ward": RNG.choice(["north", "south", ""], ROWS),
}


@pytest.fixture
def table(tmp_path):
    return lambda **changes: write_table(tmp_path / "rows.csv", **COLUMNS | changes)


def with_cell(column, row, value):
    cells = COLUMNS[column].tolist()
    cells[row] = value
    return {column: cells}


def test_heart_is_encoded_as_scikit_learn_would(data_dir, caplog):
    path = data_dir / "heart" / "heart_disease_uci.csv"
    dataset, frame = custom(path, targets=("Hungary",), **HEART), pd.read_csv(path)
    train = dataset.source_rows("train")
    numbers = frame[["age", "ca", "chol", "oldpeak", "thalch", "trestbps"]]
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = pd.get_dummies(frame[["cp", "exang", "fbs", "restecg", "sex", "slope", "thal"]])
    expected = np.hstack([pipeline.fit(numbers.iloc[train]).transform(numbers), words])
    # The median that fills a blank is rounded.
    np.testing.assert_allclose(dataset.inputs, expected, atol=0.01)
    assert (dataset.labels == (frame["num"] > 0)).all()
    assert dataset.ids.tolist() == frame["id"].astype(str).tolist()
    assert caplog.messages == ["The column 'id' looks like an id, and is left out."]
    assert json.loads(json.dumps(dataset.encoding, allow_nan=False)) == dataset.encoding


def test_the_encoding_is_fitted_on_source_training_rows_alone(table):
    clean = custom(table())
    train = np.isin(np.arange(ROWS), clean.source_rows("train"))
    poison = {
        "dose": np.where(train, COLUMNS["dose"], 1e30),
        "ward": np.where(train, COLUMNS["ward"], "east"),
    }
    labels = np.where(COLUMNS["domain"] == "c", "ill", COLUMNS["label"])
    poisoned = custom(table(label=labels, **poison))
    assert poisoned.encoding == clean.encoding
    assert (poisoned.splits[:100] == clean.splits[:100]).all()
    assert (poisoned.inputs[train] == clean.inputs[train]).all()
    assert (poisoned.inputs[~train] == [10, 0, 0]).all()


def test_constant_blank_and_coded_columns(table):
    extra = {
        "unit": [0.1] * 100 + [7] * 50,
        "empty": [""] * 100 + ["x"] * 50,
        "stage": ["1", "2.0", "2"] * 50,
    }
    dataset = custom(table(**extra), categorical=("stage",), ignore=("WARD",))
    assert dataset.encoding["columns"] == ["dose", "unit", "stage"]
    assert not dataset.inputs[:, 1].any()
    assert dataset.inputs[:3, 2:].tolist() == [[1, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("n", np.arange(ROWS) + 1000),
        ("RecordNo", RNG.choice(10**6, ROWS, replace=False)),
        ("code", [f"x{value}" for value in RNG.permutation(ROWS)]),
    ],
)
def test_an_id_is_left_out_with_a_warning(table, caplog, name, cells):
    assert custom(table(**{name: cells})).encoding["columns"] == ["dose", "ward"]
    assert f"'{name}' looks like an id" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        np.where(COLUMNS["label"] == "ill", RNG.choice(["flu", "gout", "zoster"], ROWS), "none"),
        (COLUMNS["label"] == "ill") + RNG.uniform(0, 0.9, ROWS),
        np.where(COLUMNS["label"] == "ill", "12", ""),
    ],
)
def test_a_column_that_gives_the_label_away_draws_a_warning(table, caplog, cells):
    assert "after" in custom(table(after=cells)).encoding["columns"]
    assert "'after' gives the label away" in caplog.text


def test_honest_columns_draw_no_warning_in_a_file_sorted_by_label(table, caplog):
    labels = np.sort(COLUMNS["label"])
    useful = 2 * (labels == "ill") + RNG.normal(size=ROWS)
    income = RNG.choice(10**6, ROWS, replace=False)
    custom(
        table(label=labels, domain=list("abc") * 50, lipid=useful, income=income, one=[1] * ROWS)
    )
    assert not caplog.messages


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({}, {"label": "lable"}, "data.label names no column.*Did you mean 'label'"),
        ({}, {"group": "patient"}, "data.group names no column"),
        ({}, {"ignore": ("wart",)}, "data.ignore names no column"),
        ({}, {"attributes": ("sex",)}, "data.attributes names no column"),
        ({}, {"ignore": ("dose", "ward")}, "no column left"),
        ({}, {"label": "dose"}, "must name a column of classes"),
        ({}, {"label": "domain"}, "both name 'domain'"),
        ({}, {"negative": ("wel",)}, "Did you mean 'well'"),
        ({}, {"negative": ("well", "ill")}, "names every label"),
        ({}, {"image_size": 32}, "data.image_size has no effect"),
        ({}, {"test_fraction": 0.9}, "data.test_fraction"),
        ({}, {"group": "domain"}, "rows are of 2 patients"),
        (with_cell("label", 4, ""), {}, "label .* is blank at line 6"),
        (with_cell("label", 4, "NA"), {}, "label .* is blank at line 6"),
        (with_cell("domain", 0, ""), {}, "domain .* is blank at line 2"),
        (with_cell("dose", 9, "<5"), {}, "'<5' on line 11, column 'dose'"),
        (with_cell("dose", 140, "inf"), {}, "line 142"),
        ({"label": ["ill"] * ROWS}, {}, "two classes"),
        ({"domain": ["c"] * ROWS}, {}, "one domain"),
    ],
)
def test_bad_tables_are_named(table, changes, keys, message):
    with pytest.raises(InputError, match=message):
        custom(table(**changes), **keys)


def test_labels_and_domains_are_text_as_typed(table, caplog):
    path = table(domain=np.repeat(["1.10", "1.1", "NA"], 50), label=["10", "9", "2"] * 50)
    dataset = custom(path, targets=("1.10",))
    assert (dataset.sources, dataset.class_names) == (("1.1", "NA"), ("2", "9", "10"))
    custom(table(**with_cell("label", 0, "Ill")))
    assert "'Ill' and 'ill' count as two" in caplog.text


def test_patients_of_both_a_source_and_a_target_are_not_scored_if_trained_on(table, caplog):
    dataset = custom(table(patient=np.arange(ROWS) % 60), group="patient")
    assert dataset.target_objects == "fresh"
    assert not set(dataset.groups[dataset.rows("c", "test")]) & set(
        dataset.groups[dataset.source_rows("train")]
    )
    assert "in both a source and a target" in caplog.text


def test_an_npz_of_features_equals_the_same_table(table, tmp_path):
    values = np.stack(
        [COLUMNS["dose"], np.where(np.arange(ROWS) % 7, np.arange(ROWS) % 5, np.nan)], 1
    )
    np.savez(tmp_path / "a.npz", x=values, labels=COLUMNS["label"], domains=COLUMNS["domain"])
    assert custom(tmp_path / "a.npz").fingerprint == custom(table(ward=values[:, 1])).fingerprint


def test_spelling_and_the_order_of_columns_change_nothing(table, tmp_path):
    plain = custom(table(ward=["café", "2"] * 75)).fingerprint
    spelt = ["CAFE\u0301", "2.0", "Café.", "\N{FULLWIDTH DIGIT TWO}", " café", "2"] * 25
    assert custom(table(ward=spelt)).fingerprint == plain
    moved = dict(reversed((COLUMNS | {"ward": spelt}).items()))
    assert custom(write_table(tmp_path / "moved.csv", **moved)).fingerprint == plain


def test_a_target_that_spells_categories_its_own_way_draws_a_warning(table, caplog):
    custom(table(ward=["north", "south"] * 50 + ["N", "S"] * 25))
    assert "In 'ward', values that the model does not know count as blank: n, s." in caplog.text


def mixed(cells, share=3):
    """Doses, of which one in ``share`` is replaced."""
    cells = np.resize(cells, ROWS)
    return np.where(np.arange(ROWS) % share, COLUMNS["dose"].astype(str), cells)


@pytest.mark.parametrize("blank", [".", "-", "None", "#DIV/0!"])
def test_a_placeholder_among_numbers_is_a_blank(table, caplog, blank):
    clean = custom(table(dose=mixed(""))).fingerprint
    assert custom(table(dose=mixed(blank))).fingerprint == clean
    assert f"50 placeholders count as blank, such as '{blank}' on line 2" in caplog.text


@pytest.mark.parametrize("spell", ["${:,}".format, "{:,} €".format, "{}%".format])
def test_numbers_with_a_unit_give_the_plain_features(table, spell):
    whole = np.random.default_rng(1).integers(900, 90_000, ROWS).tolist()
    plain = custom(table(dose=whole)).inputs
    np.testing.assert_allclose(custom(table(dose=map(spell, whole))).inputs, plain, atol=1e-6)


@pytest.mark.parametrize("cell", ["<35", "(0.53)", "45%"])
def test_mostly_numbers_with_a_doubtful_cell_are_refused(table, cell):
    with pytest.raises(InputError, match=r"column 'dose'.*data\.categorical") as error:
        custom(table(dose=mixed(cell)))
    assert cell in str(error.value)


@pytest.mark.parametrize(
    "cells",
    [mixed([f"V{n}" for n in range(11)], 6), ["0", "1", "2", "None"], ["1", "2", "3", "4+"]],
    ids=["codes", "none", "few"],
)
def test_mostly_numbers_become_categories_only_with_a_warning(table, caplog, cells):
    assert "dose" in custom(table(dose=np.resize(cells, ROWS))).encoding["categories"]
    assert "'dose' has numbers, and also" in caplog.text


def test_a_placeholder_as_a_label_is_never_taken_for_a_positive(table, caplog):
    path = table(label=["0", "1", "."] * 50)
    with pytest.raises(InputError, match=r"The label '\.' at line 4.* would count as positive"):
        custom(path, negative=("0",))
    assert custom(path, negative=("0", ".")).labels.sum() == 50
    assert len(custom(path).class_names) == 3
    assert "counts as a class" in caplog.text


def split_patients(dataset, patients):
    trained = dataset.source_rows("train")
    return np.isin(np.delete(patients, trained), patients[trained]).sum()


@pytest.mark.parametrize("name", ["patient_nbr", "PatientNo", "subject number", "pid"])
def test_a_patients_number_is_no_feature_and_keeps_their_rows_together(table, name):
    patients = np.random.default_rng(1).choice(10**8, ROWS // 2).repeat(2)
    dataset = custom(path := table(**{name: patients}))
    assert dataset.encoding["columns"] == ["dose", "ward"]
    assert split_patients(dataset, patients) == 0
    assert "data.group=none undoes this" in dataset.notes[0]
    assert custom(path, group=name).fingerprint == dataset.fingerprint
    assert split_patients(custom(path, group="none"), patients) > 10


def test_a_patients_number_is_found_under_any_name_but_an_amount_is_none(table):
    numbers = np.random.default_rng(1).choice(10**8, ROWS // 2).repeat(2)
    assert split_patients(custom(table(nhs=numbers)), numbers) == 0
    assert custom(table(salary=numbers // 10**6 * 1000)).groups is None


def with_copies(table, pairs):
    values = np.random.default_rng(1).normal(size=(4, ROWS)).round(2)
    labels = COLUMNS["label"].copy()
    values[:, pairs[0]], labels[pairs[0]] = values[:, pairs[1]], labels[pairs[1]]
    return table(label=labels, **dict(zip(("dose", "ward", "x", "y"), values, strict=True)))


def test_rows_copied_into_the_target_are_left_out(table):
    path = with_copies(table, (np.arange(100, 120), np.arange(20)))
    dataset = custom(path)
    assert dataset.ids.tolist() == [*range(1, 101), *range(121, 151)]
    (note,) = dataset.notes
    assert re.match(r"20 of the 50 target rows.*line 102 .* repeats line 2\..*keep_copies", note)
    assert len(custom(path, keep_copies=True).ids) == ROWS


@pytest.mark.parametrize("times", [2, 12])
def test_an_oversampled_row_stays_on_one_side_of_the_split(tmp_path, times):
    frame = sites(600).assign(label=(np.arange(600) < 60) * 1)
    frame = frame.loc[[*frame.index, *list(range(60)) * (times - 1)]]
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    assert split_patients(custom(path), frame.index.to_numpy()) == 0
    assert split_patients(custom(path, keep_copies=True), frame.index.to_numpy()) > 10


def test_rows_that_are_equal_by_chance_are_no_copies(table):
    rng = np.random.default_rng(1)
    answers = {name: rng.choice(["yes", "no"], ROWS) for name in ("dose", "ward", "x", "y", "z")}
    assert not custom(table(**answers)).notes
    assert len(custom(table(**answers), drop_duplicates=True).ids) == ROWS
    drug = rng.integers(0, 10, ROWS)
    assert not custom(table(**dict.fromkeys([*answers, "v", "w"], drug))).notes


def test_one_long_cell_takes_little_memory(tmp_path):
    columns = {name: np.resize(cells, 5000).tolist() for name, cells in COLUMNS.items()}
    columns["ward"][7] = "x" * 30_000
    path = write_table(tmp_path / "long.csv", **columns)
    _, peak = with_peak_memory(lambda: custom(path))
    assert peak < 50e6


def test_new_rows_are_read_in_their_encoding_and_another_unit_is_named(table, tmp_path, caplog):
    dataset = custom(table(ward=["Москва", "Тверь"] * 75))
    (path := tmp_path / "new.csv").write_bytes(b"dose,ward\n5000000," + "Тверь".encode("cp1251"))
    _, (inputs,) = read_inputs(path, dataset.spec, dataset.encoding, "windows-1251")
    assert inputs.tolist() == [[10, 0, 1]]
    (message,) = caplog.messages
    assert message.startswith(
        "Most values of 'dose' are far from those seen in training: around 5e"
    )
