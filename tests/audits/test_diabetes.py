"""A reviewer's questions, on real patients. ``pytest -m slow -s`` prints the figures."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import jaxdgp
from tests.audits.diabetes_audit import patients

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def everyone(data_dir):
    return patients(next((data_dir / "diabetes").glob("diabetic_data.csv*")), 20_000)


def audit(last, X, y, trained=None, **named):
    """Every other row is called a member. ``trained`` holds other rows to train on."""
    member = np.arange(len(y)) % 2 == 0
    model = make_pipeline(StandardScaler(), last).fit(*(trained or (X[member], y[member])))
    return jaxdgp.audit_model(model, X, y, member, domain=["all"] * len(y), **named)


def test_stored_rows(everyone):
    X, y = (each[:4000] for each in everyone)
    for last, stored in (
        (KNeighborsClassifier(400), lambda _: 2000),
        (SVC(kernel="linear", C=0.1), lambda model: len(model.support_)),
        (linear_model.LogisticRegression(), lambda _: 0),
        (ensemble.HistGradientBoostingClassifier(random_state=0), lambda _: 0),
    ):
        result = audit(last, X, y, references=0)
        print(f"\n{last}: {result.metrics['model/stored_rows']:.0f} rows, alarm {result.alarm}")
        assert result.metrics["model/stored_rows"] == stored(last)
        assert result.alarm or not stored(last)


def test_race_by_query(everyone):
    X, y = (each[:4000] for each in everyone)
    for last, outcome in (
        (ensemble.ExtraTreesClassifier(random_state=0), "failed"),
        (linear_model.LogisticRegression(C=0.01), "passed"),
    ):
        check = [*audit(last, X, y, references=0, attributes=["race"]).checks.values()][-1]
        print(f"\n{last}: {check}")
        assert check.result == outcome


def test_queries_of_a_model_of_other_patients_rarely_raise_the_alarm(everyone):
    (X, y), alarms, any_alarms = everyone, 0, 0
    for seed in range(100):
        rows, others = np.random.default_rng(seed).permutation(len(y))[:2000].reshape(2, -1)
        last, trained = (
            ensemble.ExtraTreesClassifier(20, random_state=0),
            (X.iloc[others], y[others]),
        )
        named = {"references": 0, "attributes": ["race"], "seed": seed}
        result = audit(last, X.iloc[rows], y[rows], trained, **named)
        alarms += [*result.checks.values()][-1].result != "passed"
        any_alarms += result.alarm
    print(f"\nno leak: {alarms} alarms by query, and {any_alarms} of any kind, in 100")
    assert any_alarms <= 10
    assert alarms <= 10


def test_length_of_stay(everyone):
    X = everyone[0].drop(columns="time_in_hospital")
    days = everyone[0]["time_in_hospital"].to_numpy()
    boosted = ensemble.HistGradientBoostingRegressor(max_iter=300, early_stopping=False)
    overfitted, linear = (audit(last, X, days) for last in (boosted, linear_model.Ridge()))
    for result in (overfitted, linear):
        aucs = {name: round(result.metrics[f"mi/iid/{name}/auc"], 3) for name in ("loss", "best")}
        print(f"\n{result.verdict}: {aucs}")
    assert overfitted.verdict == "memorisation"
    assert linear.metrics["mi/iid/best/auc"] < 0.56
