"""What a column means: codes, blanks, dates, ticks and text, in training and in `predict`."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from jaxdgp.data.load import describe
from jaxdgp.data.new_inputs import read_inputs
from jaxdgp.data.tabular.features import reencoded
from jaxdgp.errors import InputError
from tests.datasets.support import HEART, custom, load

ROWS = 600
RNG = np.random.default_rng(0)
AGES = RNG.normal(55, 12, ROWS).round()
SOME = RNG.random(ROWS) < 0.1
MOMENTS = pd.Series(pd.to_datetime(RNG.integers(0, 17 * 10**8, ROWS), unit="s"))
DAYS = MOMENTS.dt.floor("D")
BOXES = np.array([RNG.permutation(6) < RNG.integers(1, 3) for _ in range(ROWS)])


@pytest.fixture
def read(tmp_path_factory):
    """The dataset of a table whose only feature is the column ``x``, unless others are given."""

    def dataset(x, others=None, **keys):
        path = tmp_path_factory.mktemp("kinds") / "rows.csv"
        roles = {"label": np.arange(ROWS) // 3 % 2, "domain": np.resize(list("abc"), ROWS)}
        cells = np.resize(np.array(x, object), ROWS)
        pd.DataFrame(roles | {"x": cells} | (others or {})).to_csv(path, index=False)
        return custom(path, keep_copies=True, **keys)

    return dataset


def features(dataset, x):
    rows = x if hasattr(x, "columns") else {"x": x}
    return next(read_inputs(rows, dataset.spec, dataset.encoding)[1])


def ticked(mark, names="123456"):
    return [mark.join(np.array(list(names))[row]) for row in BOXES]


@pytest.mark.parametrize("code", [-9999, 999, -1, 99999, 999.9])
def test_a_code_for_a_blank_has_a_feature_and_no_say_in_the_scale(read, code):
    coded, blank = (read(np.where(SOME, each, AGES)) for each in (code, np.nan))
    np.testing.assert_array_equal(coded.inputs, np.c_[blank.inputs, SOME])
    assert coded.readings["x"] == f"numbers, with {code} for a blank"
    np.testing.assert_array_equal(features(coded, np.float32([code])), coded.inputs[SOME][:1])


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([1, 2, 3, 3, 4, 5, 9], [9]),
        ([1, 2, 7, 9], [7, 9]),
        ([0, 1, 2, 3, 4, -7, -8, -9], [-9, -8, -7]),
        (np.where(SOME, 99999, RNG.lognormal(8, 0.7, ROWS).round() * (AGES > 60)), [99999]),
        (range(1, 10), []),
        ([-1, 0, 1], []),
        ([-1, 1], []),
        ([1, 2, 4, 8], []),
        (range(90, 101), []),
        (RNG.normal(3, 3, ROWS).round(), []),
        (np.where(SOME, 99, RNG.integers(18, 95, ROWS)), []),
    ],
)
def test_only_what_stands_far_from_the_rest_is_a_code(read, cells, codes):
    assert [code for _, code in read(list(cells)).encoding["codes"]] == codes


def test_a_code_that_only_a_new_site_uses_counts_as_blank(read, caplog):
    at_target = SOME & (np.arange(ROWS) % 3 == 2)
    coded, blank = (read(np.where(at_target, each, AGES)) for each in (-9999, np.nan))
    np.testing.assert_array_equal(coded.inputs, blank.inputs)
    assert "-9999" in coded.notes[0]
    np.testing.assert_array_equal(features(blank, [999, 1000]), [*features(blank, [None]), [10]])
    assert "count as blank: 999." in caplog.text


@pytest.mark.parametrize("entry", ["0", "X:0"])
def test_a_key_names_other_codes(read, entry):
    coded = read(np.where(SOME, 0, AGES), blanks=(entry,))
    blank = read(np.where(SOME, np.nan, AGES))
    np.testing.assert_array_equal(coded.inputs, np.c_[blank.inputs, SOME])


def test_an_array_has_codes_too(tmp_path):
    x = np.c_[np.where(SOME, -999, AGES), AGES[::-1]]
    np.savez(tmp_path / "a.npz", x=x, label=AGES > 55, domain=np.resize(list("abc"), ROWS))
    dataset = custom(tmp_path / "a.npz")
    np.testing.assert_array_equal(dataset.inputs[:, 2], SOME)
    (inputs,) = read_inputs(x, dataset.spec, dataset.encoding)[1]
    np.testing.assert_array_equal(inputs, dataset.inputs)


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["0117", "0389", "117", "389"], {}),
        (["250", "250.0", "250.00", "250.01"], {"categorical": ("x",)}),
    ],
)
def test_codes_stay_codes_and_are_refused_once_they_are_numbers(read, cells, keys):
    dataset = read(cells, attributes=("x",), **keys)
    np.testing.assert_array_equal(features(dataset, cells), np.eye(4))
    assert dataset.attributes["x"][:4].tolist() == cells
    with pytest.raises(InputError, match=r"'x'.*lost the zeros"):
        features(dataset, list(map(float, cells)))


def test_padded_quantities_can_be_named_and_one_slip_makes_no_codes(read):
    padded = read([f"{age:03.0f}" for age in AGES], numeric=("x",))
    slipped = read(["0" * (row == 0) + f"{age:.0f}" for row, age in enumerate(AGES)])
    assert padded.fingerprint == slipped.fingerprint == read(AGES).fingerprint


@pytest.mark.parametrize(
    ("layout", "moments"),
    [
        ("%Y-%m-%d", DAYS),
        ("%Y/%m/%d %H:%M:%S", MOMENTS),
        ("%Y-%m-%dT%H:%M:%S.%fZ", MOMENTS),
        ("%Y-%m-%d %H:%M:%S-05:30", MOMENTS),
        ("%d.%m.%Y", DAYS),
        ("%m/%d/%y %I:%M:%S %p", MOMENTS),
        ("%d%b%Y:%H:%M:%S", MOMENTS),
        ("%B %d, %Y", DAYS),
        ("%Y-%m", DAYS.dt.to_period("M").dt.start_time),
    ],
)
def test_dates_become_their_days(read, layout, moments):
    dataset = read(moments.dt.strftime(layout).mask(SOME, ""))
    days = (moments - pd.Timestamp(0)) / pd.Timedelta(days=1) + ("05:30" in layout) * 5.5 / 24
    np.testing.assert_allclose(dataset.columns.numbers[:, 0], days.mask(SOME), rtol=0, atol=1e-9)
    if "05:30" not in layout:
        np.testing.assert_array_equal(features(dataset, moments.mask(SOME)), dataset.inputs)


@pytest.mark.parametrize(
    "spell", [lambda each: each.dt.time, lambda each: each - each.dt.floor("7D")]
)
def test_times_become_parts_of_a_day(read, spell):
    dataset = read(spell(MOMENTS))
    expected = (MOMENTS - DAYS) / pd.Timedelta(days=1)
    np.testing.assert_allclose(dataset.columns.numbers[:, 0] % 1, expected, atol=1e-9)
    np.testing.assert_array_equal(features(dataset, spell(MOMENTS)), dataset.inputs)
    assert not dataset.notes


def test_day_and_month_are_never_guessed(read):
    cells = ["01/02/2020", "03/04/2020", "05/06/2021", "01/01/2020"]
    with pytest.raises(InputError, match=r"cannot be told apart.*column 'x'.*data\.dates"):
        read(cells)
    by_day, by_month = (read(cells, dates=order) for order in ("dmy", "mdy"))
    assert (by_day.columns.numbers[0], by_month.columns.numbers[0]) == (18293, 18263)
    np.testing.assert_array_equal(features(by_month, cells[:1]), by_month.inputs[:1])
    assert read(cells, dates="none").readings["x"] == "categories (4)"
    with pytest.raises(InputError, match=r"day comes first in '13/01/2020'.*month in '01/13/2020'"):
        read([*cells, "13/01/2020", "01/13/2020"])
    for dataset, cell in [(by_day, "01/13/2020"), (by_day, "30/02/2020"), (read(DAYS), cells[0])]:
        with pytest.raises(InputError, match=f"'{cell}' on row 1, column 'x'"):
            features(dataset, [cell])


def test_a_date_for_no_date_is_a_code_and_late_dates_draw_a_warning(read, caplog):
    dataset = read(DAYS.dt.strftime("%Y-%m-%d").mask(SOME, "9999-12-31"))
    assert dataset.readings["x"] == "dates, with 9999-12-31 for a blank"
    features(dataset, ["2090-01-01"])
    assert "'x' lies far outside the time" in caplog.text


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (ticked(","), {}),
        (ticked("; ", "abcdef"), {}),
        (ticked("|"), {}),
        ([cell[::-1] for cell in ticked(",")], {"ticks": ("x",)}),
        (ticked(" ", "abcdef"), {"ticks": ("x",)}),
    ],
)
def test_each_box_is_a_feature(read, cells, keys):
    dataset = read(cells, **keys)
    np.testing.assert_array_equal(dataset.inputs, BOXES)
    np.testing.assert_array_equal(features(dataset, cells[:9]), BOXES[:9])


def test_ticks_that_may_be_decimals_are_refused_until_a_key_says_which(read):
    cells = [cell[::-1] for cell in ticked(",")]
    with pytest.raises(
        InputError, match=r"'x'.*two ticks.*decimal comma.*data\.ticks.*data\.numeric"
    ):
        read(cells)
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    assert read(cells, numeric=("x",)).fingerprint == read(numbers).fingerprint


@pytest.mark.parametrize(
    ("cells", "reading"),
    [
        (["1", "1,5", "2", "2,5", "3", "3,5", "4", "4,5", "5"], "numbers"),
        (["1", "1,3", "1,7", "2", "2,3", "2,7", "3", "3,3"], "numbers"),
        ([f"{age / 10:g}".replace(".", ",") for age in AGES], "numbers"),
        (["Yes, often", "Yes, seldom", "No", "No"], "categories (3)"),
        (["Leeds, UK", "York, UK", "Lyon, France", "Nice, France"], "categories (4)"),
        (["1:16", "1:32", "1:64", "1:128"], "categories (4)"),
        (["2011-12", "2012-13", "2013-14", "2014-15"], "categories (4)"),
        (["May", "June", "July", "August"], "categories (4)"),
        (["1", ""], "categories (1), 5"),
    ],
)
def test_what_only_looks_like_ticks_or_dates_is_not(read, cells, reading):
    assert read(cells).readings["x"].startswith(reading)


def test_a_rare_box_or_code_stays_out_of_the_encoding_and_the_lines(read):
    cells, few = ticked(";", "abcdef"), np.arange(ROWS) < 12
    cells[:12] = [f"{cell};kuru" for cell in cells[:12]]
    dataset = read(cells, {"age": np.where(few, -888, AGES)})
    assert dataset.readings["x"] == "ticks, split at ';' (6)"
    assert not any(
        word in json.dumps([dataset.encoding, dataset.readings]) for word in ("kuru", "-888")
    )


def test_numbers_with_a_word_for_their_unit_are_refused(read):
    for cells in (AGES, RNG.normal(80, 9, ROWS).round(3)):
        with pytest.raises(InputError, match=r"'x'.* has a unit.*data\.categorical"):
            read([f"{each} kg" for each in cells])


def test_true_and_false_are_1_and_0(read):
    flags, numbers = read([True, False, "1", "0"]), read([1, 0])
    np.testing.assert_array_equal(features(flags, [1.0, 0.0]), features(flags, ["TRUE", "false"]))
    np.testing.assert_array_equal(flags.inputs[:4], [[0, 1], [1, 0], [0, 1], [1, 0]])
    np.testing.assert_array_equal(features(numbers, [True, False]), numbers.inputs[:2])


def test_data_frames_keep_their_types(read):
    dataset = read(ticked(";"), {"ward": np.resize(["a", "b"], ROWS), "born": DAYS})
    lists = [cell.split(";") for cell in ticked(";")]
    frame = pd.DataFrame({"x": lists, "ward": pd.Categorical(["a", "b"] * 300), "born": DAYS})
    for each in (frame, pl.from_pandas(frame).cast({"born": pl.Date})):
        np.testing.assert_array_equal(features(dataset, each), dataset.inputs)


def test_every_column_gets_a_line_and_free_text_is_called_so(read):
    notes = [f"seen on day {row} with a cough" for row in range(ROWS)]
    others = {"id": np.arange(ROWS), "note": notes, "seen": MOMENTS, "old": AGES}
    dataset = read(AGES, others, ignore=("old",))
    assert dataset.readings == {
        "label": "the label",
        "domain": "the domain",
        "x": "numbers",
        "id": "left out: an id",
        "note": "left out: free text",
        "seen": "dates",
        "old": "left out: in data.ignore",
    }
    assert "note    left out: free text\n" in describe(dataset)
    assert any("'note' is free text" in note and "embeddings" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": "x"}, "looks like a quantity"),
        ({"dates": "ymd"}, "data.dates 'ymd'"),
        ({"blanks": ("refused",)}, "data.blanks takes numbers"),
        ({"blanks": ("y:0",)}, "data.blanks 'y'"),
        ({"ticks": ("y",)}, "data.ticks names no column"),
        ({"ticks": ("x",), "numeric": ("x",)}, "only one of"),
    ],
)
def test_bad_keys_are_named(read, keys, message):
    with pytest.raises(InputError, match=message):
        read(AGES, **keys)


def test_a_stored_encoding_reads_its_columns_as_it_did(read):
    cells = ["0117", "0389", "117", "389"]
    as_numbers, as_codes = read(cells, numeric=("x",)), read(cells)
    stored = {key: each for key, each in as_numbers.encoding.items() if key != "kinds"}
    assert as_codes.columns.fits(stored)
    assert reencoded(as_codes, stored).fingerprint == as_numbers.fingerprint
    assert not read(cells, {"added": AGES}).columns.fits(stored)


def auc_of(dataset, kept=slice(None)):
    train, target = dataset.source_rows("train"), np.isin(dataset.domains, dataset.targets)
    x, y = dataset.inputs[:, kept], dataset.labels
    model = LogisticRegression().fit(x[train], y[train])
    return roc_auc_score(y[target], model.decision_function(x[target]))


@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_training_seldom_fills_cannot_wreck_a_new_site(read, seed):
    rng = np.random.default_rng(seed)
    signal, noise = rng.normal(size=(2, ROWS))
    seldom = np.where(np.arange(ROWS) < 45, noise / 5, np.nan)
    others = {"y": np.where(np.arange(ROWS) % 3 == 2, noise, seldom)}
    dataset = read(signal, others | {"label": signal + rng.logistic(size=ROWS) / 2 > 0})
    assert "kept small" in dataset.readings["y"]
    assert auc_of(dataset) > auc_of(dataset, [0]) - 0.02


@pytest.mark.slow
def test_the_heart_data_and_diabetes_raise_no_false_alarm(data_dir):
    path = data_dir / "heart" / "heart_disease_uci.csv"
    hearts = [custom(path, ("Cleveland",), seed=seed, **HEART) for seed in range(4)]
    assert min(map(auc_of, hearts)) > 0.84
    for dataset in (*hearts, load("diabetes", per_domain=500)):
        assert set(dataset.encoding["kinds"].values()) <= {"numbers", "categories", "true or false"}
        assert not dataset.encoding["codes"]
