"""The plain baselines as methods: fitted, attacked, stored and loaded like any other."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import jaxdgp
from jaxdgp.config.run import resolve
from jaxdgp.training.predictor import predict
from jaxdgp.training.run_setup import RunSetup
from tests.support import fit, make_setup, tiny_config


@pytest.fixture
def config_of(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "sites.csv"
    table = pd.DataFrame(rng.normal(size=(600, 4)), columns=list("abcd"))
    table["site"] = np.repeat(["north", "south", "west"], 200)
    table["ill"] = (table.a + rng.normal(size=600) > 0.5).astype(int)
    table.to_csv(path, index=False)
    data = {"data.path": path, "data.label": "ill", "data.domain": "site", "data.targets": "west"}

    def config_of(method, **keys):
        keys = {key.replace("__", "."): value for key, value in keys.items()}
        return resolve(jaxdgp.get_config(f"custom:{method}", {**data, "attacks.steps": 0, **keys}))

    return config_of


def probabilities(setup):
    (run,) = fit(setup)
    return softmax(predict(setup, run.kept_variables, np.arange(len(setup.dataset.labels))), 1)


@pytest.mark.parametrize(
    ("method", "keys", "estimator"),
    [
        ("logistic", {"method__C": 0.01}, LogisticRegression(C=0.01)),
        ("boosting", {"method__max_iter": 5}, HistGradientBoostingClassifier(max_iter=5)),
    ],
)
def test_the_model_is_scikit_learns_on_the_training_rows_alone(config_of, method, keys, estimator):
    setup = make_setup(config_of(method, model__neck=(8,), **keys))
    data = setup.dataset
    rows = (data.splits == "train") & (data.domains != "west")
    expected = estimator.fit(data.inputs[rows], data.labels[rows]).predict_proba(data.inputs)
    np.testing.assert_allclose(probabilities(setup), expected, atol=1e-5)


def test_a_forest_follows_the_seed(config_of):
    first, again, other = (
        probabilities(
            make_setup(config_of("forest", seed=seed, data__seed=0, method__n_estimators=5))
        )
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.1


@pytest.mark.parametrize("method", ["logistic", "boosting"])
def test_rows_of_one_class_give_that_class(config_of, method):
    whole = make_setup(config_of(method))
    rows = whole.rows[whole.sources.labels == 1]
    assert probabilities(RunSetup(whole.config, whole.dataset, rows))[:, 1].min() > 0.999999


def test_a_fit_that_does_not_converge_says_so(config_of):
    for max_iter, said in ((1, True), (100, False)):
        (run,) = fit(make_setup(config_of("logistic", method__max_iter=max_iter)))
        assert ("did not converge" in " ".join(run.declared["notes"])) == said


def test_a_forest_is_attacked_with_references_and_predicts_from_its_folder(config_of, tmp_path):
    config = config_of("forest", method__n_estimators=10, attacks__reference_models=4)
    results = jaxdgp.train(config, tmp_path / "run")
    # Full-grown trees know their noisy labels by heart.
    assert results["mi/iid/lira/auc"] > 0.6
    table = pd.read_csv(config.data.path)
    found = jaxdgp.load_model(tmp_path / "run").predict(table[list("abcd")])
    np.testing.assert_allclose(found.probabilities, probabilities(make_setup(config)), atol=1e-6)


def test_only_majority_takes_images():
    setup = make_setup(tiny_config("majority"))
    shares = np.bincount(setup.sources.labels, minlength=10) / len(setup.rows)
    assert np.abs(probabilities(setup) - shares).max() < 1e-6
    for method in ("logistic", "forest", "boosting"):
        with pytest.raises(jaxdgp.InputError, match=f"{method} takes a table or a frozen"):
            make_setup(tiny_config(method))


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        ("logistic", {"method__C": 0}, "method.C"),
        ("forest", {"method__max_depth": 0}, "method.max_depth"),
        ("boosting", {"method__max_leaf_nodes": 1}, "method.max_leaf_nodes"),
        ("erm", {"model__name": "trees"}, "No gradient trains"),
    ],
)
def test_settings_that_cannot_work_are_refused(config_of, method, keys, message):
    with pytest.raises(jaxdgp.InputError, match=message):
        make_setup(config_of(method, **keys))
