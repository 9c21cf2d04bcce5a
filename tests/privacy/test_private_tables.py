"""DP-SGD with its defaults, on a user's table."""

import json
import secrets
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.config.run import resolve
from jaxdgp.data.tabular.features import encode
from jaxdgp.data.tabular.raw import Columns
from jaxdgp.methods.dp.encoding import table_encoding
from jaxdgp.workflows.studies.config import resolve_study
from jaxdgp.workflows.studies.plan import plan, run_config_of
from tests.support import sites, table_keys, train_table

pytestmark = pytest.mark.usefixtures("sandbox")


@pytest.fixture(autouse=True)
def _repeatable_secrets(monkeypatch):
    draws = iter(range(1, 1000))
    monkeypatch.setattr(secrets, "randbits", lambda bits: next(draws))


def private(X, y, groups=None, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return jaxdgp.Classifier("dp_sgd", {"train.epochs": 1} | keys).fit(X, y, groups=groups)


def test_no_figure_of_the_encoding_is_exact_and_the_console_prints_epsilon(capsys):
    flags = [f"--config.{key}={value}" for key, value in table_keys(sites(3000)).items()]
    stored = []
    for folder in ("one", "two"):
        assert main(["train", "--config=custom:dp_sgd", *flags, f"--workdir={folder}"]) == 0
        stored.append(json.loads(Path(folder, "model.json").read_text())["encoding"])
    name, value = capsys.readouterr().out.split()[:2]
    assert (name, float(value)) == ("privacy/epsilon", pytest.approx(8, abs=0.02))
    first, second = stored
    public = {"id", "columns", "kinds", "width", "blanks", "far_codes"}
    assert first.keys() == public | {"numbers", "categories", "codes"}
    assert first["numbers"]["limit"] == [10, 10]
    for key in first["numbers"].keys() - {"columns", "limit"}:
        assert not set(first["numbers"][key]) & set(second["numbers"][key])
    np.testing.assert_allclose(first["numbers"]["mean"], [5, 80], rtol=0.05)
    predicted, kept = jaxdgp.load_model("one").predict("sites.csv"), np.load("one/predictions.npz")
    np.testing.assert_allclose(predicted.logits[kept["id"] - 1], kept["logits"], atol=1e-5)
    assert main(["export", "one", "--out=model.onnx"]) == 0


@pytest.mark.parametrize(("holders", "is_found"), [(12, False), (400, True)])
def test_a_code_for_a_blank_must_show_through_the_noise(holders, is_found):
    rng = np.random.default_rng(0)
    ages = np.where(np.arange(3000) < holders, -9999, rng.normal(55, 12, 3000).round())
    others = [rng.choice(each, 3000) for each in ([0, -1], [-1, 1], range(1, 10))]
    table = Columns.of_array(np.stack([ages, *others], 1))
    encoding = table_encoding(table, {}, 5, mu=0.4, delta=1e-6, rng=rng)
    assert encoding["codes"] == ([[0, -9999]] if is_found else [])
    assert 1 / encoding["numbers"]["scale"][0] == pytest.approx(12, rel=0.6)
    assert encode(table, encoding)[0, [0, 4]].tolist() == [0, is_found]


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_a_private_model_learns_from_a_column_with_a_code(form):
    rng = np.random.default_rng(0)
    x, gone = rng.normal(55, 12, (3000, 2)), rng.random(3000) < 0.2
    y, x[gone, 1] = x[:, 1] > 55, -9999
    model = jaxdgp.Classifier("dp_lda").fit(form(x), y)
    assert np.mean(model.predict(form(x))[~gone] == y[~gone]) > 0.9


def test_copies_of_a_row_are_one_unit():
    X, y = np.random.default_rng(0).normal(size=(420, 6)).round(3), np.arange(420) < 20
    rows = np.r_[np.arange(420), np.repeat(np.arange(20), 19)]
    assert private(X[rows], y[rows]).metrics_["privacy/units"] == 420


def test_where_people_may_coincide_it_asks_who_they_are():
    rng = np.random.default_rng(0)
    X, y = (
        pd.DataFrame(rng.choice(["yes", "no"], (400, 3)), columns=list("abc")),
        np.arange(400) % 2,
    )
    with pytest.raises(jaxdgp.InputError, match=r"data\.group or.*method\.unit=row"):
        private(X, y)
    assert private(X, y, method__unit="row").metrics_["privacy/units"] == 400
    assert private(X, y, np.arange(400) // 2).metrics_["privacy/units"] == 200


def test_a_rare_outcome_gets_its_real_risk_and_many_units_a_smaller_delta():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(125_000, 3))
    y = rng.random(len(X)) < special.expit(0.7 * X[:, 0] - 2.3)
    model = private(X, y, train__epochs=2, model__name="mlp", model__hidden=(8,))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.005)
    assert model.metrics_["privacy/delta"] == 4e-6


def test_it_picks_no_key_that_was_set_for_it():
    def settings(**keys):
        return resolve(jaxdgp.get_config("digits:dp_sgd", keys)).method.settings

    assert (settings(), settings(**{"optim.learning_rate": 0.1})) == ("auto", "given")
    for keys, wanted in (
        ({"run.train.batch_size": 8}, {"auto"}),
        ({"search.trials": 3}, {"auto"}),
        ({"per_method.dp_sgd.train.batch_size": 8}, {"given"}),
        ({"sweep": "optim.learning_rate=0.1,1"}, {"given"}),
    ):
        study = resolve_study(jaxdgp.get_study_config("digits", {"methods": "dp_sgd"} | keys))
        assert {run_config_of(study, run).method.settings for run in plan(study).runs} == wanted


def test_on_the_heart_data_it_does_not_call_a_whole_hospital_ill(data_dir):
    frame = pd.read_csv(data_dir / "heart" / "heart_disease_uci.csv")
    keys = {"data__domain": "dataset", "data__label": "num", "data__negative": "0"}
    results = train_table("dp_sgd", frame, data__targets="Hungary", train__epochs=None, **keys)
    assert results["accuracy/ood"] > 0.7


def test_a_dry_run_times_it(capsys):
    flags = [f"--config.run.{key}={value}" for key, value in table_keys().items()]
    assert main(["study", "--config=custom", "--config.methods=dp_sgd", *flags, "--dry-run"]) == 0
    assert "Estimated time" in capsys.readouterr().out
