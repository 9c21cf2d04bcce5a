"""Regressions, and any model by its loss, against scikit-learn and against a classifier's audit."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KernelDensity
from sklearn.tree import DecisionTreeRegressor

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.results.rows import read_results

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
DAYS = (8 + 2 * X[:, 0] + RNG.normal(size=600)).round()
MEMBER = np.arange(600) % 2 == 0
HALVES = np.repeat(RNG.random((2, 600)) < 0.5, 2, axis=0) ^ np.array([[False], [True]] * 2)


def tree(x, y):
    return DecisionTreeRegressor(min_samples_leaf=2, max_features=2, random_state=0).fit(x, y)


PREDICTED, *THEIRS = (tree(X[half], DAYS[half]).predict(X) for half in (MEMBER, *HALVES))


def audit(**given):
    return jaxdgp.audit(**{"member": MEMBER, "attacks": {"steps": 0}} | given)


def test_a_regression_is_attacked_by_its_errors_and_rounding_is_tried():
    references = {"reference_predicted": THEIRS, "reference_member": HALVES}
    result = audit(target=DAYS, predicted=PREDICTED, **references)
    errors = np.abs(DAYS - PREDICTED)
    expected = roc_auc_score(MEMBER, -errors.round(9))
    assert result.metrics["mi/all/loss/auc"] == pytest.approx(expected)
    assert result.metrics["mi/all/best/auc"] > 0.7
    assert (result.strong, result.misread) == (True, None)
    assert not [name for name in result.metrics if "entropy" in name or "label_only" in name]
    np.testing.assert_array_equal(result.records["loss"], errors)
    assert f"target=over {np.quantile(DAYS, 0.75):g}" in {each.slice for each in result.measures}

    assert 0.6 < result.metrics["remedy/coarse_rounding/auc"] < result.metrics["remedy/none/auc"]

    exact, whole = (audit(target=DAYS, predicted=p).metrics for p in (PREDICTED, PREDICTED.round()))
    assert exact["remedy/coarse_rounding/auc"] == pytest.approx(whole["remedy/none/auc"])


def test_a_classifier_audited_by_its_losses_gives_the_usual_figures_in_any_unit():
    labels, trained = (RNG.random(600) < 0.3) * 1, np.r_[[MEMBER], HALVES]
    margins = RNG.normal(1, 1.5, 600) + trained + RNG.normal(0, 0.5, trained.shape)
    logits, losses = margins * (2 * labels - 1), -special.log_expit(margins)
    shared = {"labels": labels, "reference_member": HALVES, "random_split": True}
    usual = audit(logits=logits[0], reference_logits=logits[1:], **shared).metrics
    for loss in (losses, 1e9 * losses**2 - 5):
        found = audit(loss=loss[0], reference_loss=loss[1:], **shared).metrics
        assert found["mi/iid/loss/auc"] == pytest.approx(usual["mi/iid/loss/auc"], abs=1e-12)
        assert found["mi/iid/lira/auc"] == pytest.approx(usual["mi/iid/lira/auc"], abs=0.02)
    alone = audit(loss=losses[0]).metrics["mi/all/loss/auc"]
    assert alone == pytest.approx(roc_auc_score(MEMBER, -losses[0]))


def test_every_form_of_a_regressor_gets_the_same_references(monkeypatch):
    monkeypatch.setattr("jaxdgp.workflows.audits.audit_model.run_audit", lambda *given: given)

    def fit(x, y):
        return LinearRegression().fit(x, y).predict

    model = LinearRegression().fit(X[MEMBER], DAYS[MEMBER])
    for form, named in ((model, {}), (model.predict, {"fit": fit})):
        own, theirs, *_ = jaxdgp.audit_model(form, X, DAYS, MEMBER, references=2, **named)
        np.testing.assert_array_equal(own.target, DAYS)
        np.testing.assert_allclose(theirs.outputs, [fit(X[h], DAYS[h])(X) for h in theirs.member])


@pytest.mark.usefixtures("sandbox")
def test_a_model_with_no_target_is_audited_by_a_function_of_its_loss():
    model = KernelDensity(bandwidth=0.2).fit(X[MEMBER])
    named = {"loss": lambda model, x, _: -model.score_samples(x), "references": 2, "workdir": "out"}
    result = jaxdgp.audit_model(model, X, None, MEMBER, **named)
    assert result.metrics["model/stored_rows"] == 300
    assert result.metrics["mi/all/lira/auc"] > 0.9


@pytest.mark.usefixtures("sandbox")
@pytest.mark.parametrize("kind", ["predicted", "loss"])
def test_files_and_gates(kind):
    own, *theirs = (e if kind == "predicted" else (e - DAYS) ** 2 for e in (PREDICTED, *THEIRS))
    columns = {"id": np.arange(600), "member": MEMBER, "target": DAYS, kind: own}
    pd.DataFrame(columns).rename(columns=str.title).to_csv("p.csv", sep=";", decimal=",")
    np.savez("p.npz", **columns)
    reversed_rows = {"id": np.arange(600)[::-1], "member": HALVES[:, ::-1]}
    np.savez("r.npz", **{f"reference_{kind}": np.flip(theirs, 1)}, **reversed_rows)
    given = {kind: own, f"reference_{kind}": theirs, "target": DAYS if kind != "loss" else None}
    expected = audit(**given, reference_member=HALVES, random_split=True).metrics
    flags = ["--reference=r.npz", "--random-split", "--config.attacks.steps=0", "--workdir=out"]
    for name in ("p.csv", "p.npz"):
        assert main(["audit", name, *flags, "--fail-above=mi/iid/best/auc/ci_low:0.55"]) == 3
        found = {row.metric: row.value for row in read_results("out/results.csv") if not row.slice}
        assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    "given",
    [
        {"target": DAYS, "predicted": np.log(PREDICTED.clip(1))},
        {"target": DAYS, "predicted": PREDICTED[::-1]},
        {"loss": -np.abs(DAYS - PREDICTED)},
        {"loss": -DAYS + 5, "reference_loss": -np.abs(DAYS - THEIRS), "reference_member": HALVES},
        {"loss": DAYS, "reference_loss": 100 * DAYS + THEIRS, "reference_member": HALVES},
    ],
)
def test_another_scale_order_or_sign_is_noticed(given):
    assert audit(**given).misread


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"loss": np.where(MEMBER, 1, np.inf)}, "inf at row 1 of 'loss'"),
        ({"loss": X}, "one number a row"),
        ({"loss": DAYS, "target": DAYS}, "target= and predicted="),
        ({"predicted": PREDICTED}, "needs 'labels'"),
        ({"predicted": PREDICTED + 0.01, "labels": DAYS}, "name the true values `target`"),
        ({"predicted": PREDICTED, "target": DAYS.astype(str)}, "'target' holds text"),
        ({"loss": DAYS, "reference_logits": THEIRS, "reference_member": HALVES}, "no 'loss'"),
    ],
)
def test_bad_input_names_its_cause(given, message):
    with pytest.raises(jaxdgp.InputError, match=message):
        audit(**given)


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["predicted", "loss"])
def test_a_model_that_was_trained_on_other_rows_rarely_raises_an_alarm(kind, count):
    alarms = 0
    for seed in range(count):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(900, 3))
        y = np.exp(x[:, 0] + rng.normal(size=900) / 2)
        trained = np.r_[[np.arange(900) >= 600], np.pad(HALVES, ((0, 0), (0, 300)))]
        own, *theirs = (tree(x[half], y[half]).predict(x[:600]) for half in trained)
        given = {"target": y[:600], "predicted": own, "reference_predicted": theirs}
        if kind == "loss":
            given = {"loss": (own - y[:600]) ** 2, "reference_loss": (theirs - y[:600]) ** 2}
        steps = {"steps": 200 * (count == 200)}
        alarms += audit(**given, reference_member=HALVES, random_split=True, attacks=steps).alarm
    print(f"\n{kind}: {alarms} alarms in {count}")
    assert alarms <= stats.binom.ppf(0.99, count, 0.05)
