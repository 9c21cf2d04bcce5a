"""`predict`'s warnings of rows that are unlike the training rows."""

import numpy as np
import pandas as pd
import pytest

from jaxdgp.data.new_inputs import read_inputs
from jaxdgp.data.tabular import drift
from tests.datasets.support import HEART, custom


def patients(rows, seed=0, shift=0):
    rng = np.random.default_rng(seed)
    columns = {
        "chol": rng.normal(240 + 45 * shift, 45, rows).round(),
        "temperature": rng.normal(37 + 0.6 * shift, 0.6, rows).round(1),
        "cost": rng.lognormal(5 + shift, 1.2, rows).round(2),
        "change": rng.normal(shift, 1, rows).round(2),
        "visits": rng.poisson(0.4 + shift / 2, rows),
        "rare": np.where(rng.random(rows) < 0.9, np.nan, rng.normal(8, 1, rows).round(1)),
        "sex": rng.choice(["Male", "Female"], rows),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "data.csv"
    frame = patients(900).assign(label=np.resize([0, 1], 900), domain=np.resize(list("abc"), 900))
    frame.to_csv(path, index=False)
    return custom(path)


@pytest.fixture
def warnings_of(caplog):
    def read(rows, dataset, private=False):
        caplog.clear()
        encoding = {k: v for k, v in dataset.encoding.items() if not (private and k == drift.KEY)}
        read_inputs(rows, dataset.spec, encoding)
        return caplog.messages

    return read


@pytest.mark.parametrize("private", [False, True], ids=["", "a private encoding"])
@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("chol", lambda x: x / 38.67, "Is the unit the same?"),
        ("temperature", lambda x: x * 1.8 + 32, "Is the unit the same?"),
        ("cost", lambda x: x * 1000, "Is the unit the same?"),
        ("chol", lambda x: x * np.nan, "is blank in"),
        ("sex", lambda x: x.str[0], "does not know"),
        ("sex", lambda x: x.str[:0], "is blank in"),
    ],
)
def test_a_changed_column_is_named_and_no_other(
    dataset, warnings_of, column, change, words, private
):
    new = patients(40, seed=1)
    (message,) = warnings_of(new.assign(**{column: change(new[column])}), dataset, private)
    assert f"'{column}'" in message
    assert words in message


def test_one_row_half_of_the_rows_and_zeros_for_blanks(dataset, warnings_of):
    new = patients(40, seed=1)
    assert "around 6.2," in warnings_of(new.head(1).assign(chol=6.2), dataset)[0]
    mixed = new.assign(chol=np.where(new.index < 15, new["chol"] / 38.67, new["chol"]))
    assert warnings_of(mixed, dataset)[0].startswith("15 values of 'chol'")
    assert "Does 0 stand for a blank?" in warnings_of(new.assign(chol=0), dataset)[0]


def test_chance_and_a_shift_of_one_deviation_seldom_raise_a_warning(dataset, warnings_of):
    trials = [(rows, seed, seed % 2) for rows in (1, 5, 20, 200) for seed in range(1, 51)]
    assert sum(bool(warnings_of(patients(*each), dataset)) for each in trials) <= 2


def test_an_array_is_judged_too(tmp_path, warnings_of):
    x = patients(300).drop(columns="sex").to_numpy()
    np.savez(
        tmp_path / "a.npz", x=x, label=np.resize([0, 1], 300), domain=np.resize(list("abc"), 300)
    )
    dataset = custom(tmp_path / "a.npz")
    assert not warnings_of(x, dataset)
    assert "'column 1'" in warnings_of(x * [1, 10, 1, 1, 1, 1], dataset)[0]


@pytest.mark.parametrize("site", ["Cleveland", "Hungary", "VA Long Beach"])
def test_cholesterol_in_mmol_at_a_new_hospital(data_dir, warnings_of, site):
    path = data_dir / "heart" / "heart_disease_uci.csv"
    dataset, new = custom(path, (site,), **HEART), pd.read_csv(path).query("dataset == @site")

    def named(rows):
        return {message.split("'")[1] for message in warnings_of(rows, dataset)}

    assert named(new) == set()
    assert named(new.assign(chol=new["chol"] / 38.67)) == {"chol"}
