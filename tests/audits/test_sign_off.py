"""What a reviewer signs: queries, references that are really new, and the verdict's own words."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import jaxdgp
from jaxdgp.workflows.audits import user_models

RNG = np.random.default_rng(0)
RACE = RNG.choice(3, 600, p=[0.6, 0.3, 0.1])
X = np.c_[RNG.normal(size=(600, 3)), np.eye(3)[RACE]]
Y = (X[:, 0] + 2 * X[:, 4] + RNG.normal(size=600) > 0.5) * 1
MEMBER = np.arange(600) % 2 == 0
MEMBERSHIP = "Attacks cannot tell who was trained on"


def trees(x=X[MEMBER], y=Y[MEMBER]):
    return ExtraTreesClassifier(5, random_state=0).fit(x, y)


def audit(model, x=X, y=Y, member=MEMBER, **named):
    return jaxdgp.audit_model(
        model, x, y, member, **{"domain": ["all"] * 600, "attacks": {"steps": 0}} | named
    )


def results(audited):
    return [each.result for each in audited.checks.values()]


@pytest.mark.usefixtures("sandbox")
def test_trees_give_an_attribute_away_and_the_page_says_so():
    model, name = trees(), "<b>race"
    attributes = {name: np.array(list("abc"))[RACE], "absent": np.arange(600) % 3}
    result = audit(model, references=2, attributes=attributes, workdir="out")
    tried = [model.predict_proba(np.c_[X[:, :3], np.tile(v, (600, 1))]) for v in np.eye(3)]
    fits = np.stack(tried)[:, np.arange(600), Y]
    right = (fits.argmax(0) == RACE) & ((fits == fits.max(0)).sum(0) == 1)
    found = {m.metric.rpartition("/")[2]: m for m in result.measures if "/query/" in m.metric}
    # The audit gives both sides one mix of values and classes, which moves the rates a little.
    assert found["members"].value == pytest.approx(right[MEMBER].mean(), abs=0.02)
    assert found["others"].value == pytest.approx(right[~MEMBER].mean(), abs=0.02)
    assert found["members_wrong"].value == 0
    assert 0 < found["advantage"].ci_low < found["advantage"].value < found["advantage"].ci_high
    assert f"{found['members'].value:.1%}" in result.summary
    no = "not possible"
    assert results(result) == ["passed", "failed", "passed", "passed", "failed", "failed", no]
    page = result.report.read_text()
    assert "<b>" not in page
    assert pd.read_csv("out/tables/sign_off.csv")["Result"].str.lower().tolist() == results(result)
    assert jaxdgp.report("out").read_text() == page


def test_a_correlation_that_holds_for_everyone_is_no_leak_and_a_model_can_pass():
    model = LogisticRegression(C=0.05).fit(X[MEMBER], Y[MEMBER])
    result = audit(model, references=2, attributes={"second": RACE == 1})
    assert result.metrics["ai/second/query/others"] > 0.6
    assert (result.alarm, set(results(result))) == (False, {"passed"})
    assert audit(model, references=0).checks[MEMBERSHIP].result == "not possible"


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_every_form_of_a_table_is_queried_alike(form, monkeypatch):
    def guesses(x, model):
        return audit(model, x, references=0, attributes={"race": RACE}).guesses["race"].named

    monkeypatch.setattr("jaxdgp.workflows.audits.audit_model.run_audit", lambda *given: given[-1])
    np.testing.assert_array_equal(guesses(form(X), trees()), guesses(X, trees()))


def test_without_held_out_rows_the_recipe_is_audited_and_the_model_searched():
    model, sizes = KNeighborsClassifier(1).fit(X, Y), []

    def fit(x, y):
        sizes.append(len(y))
        return KNeighborsClassifier(1).fit(x, y)

    result = jaxdgp.audit_model(model, X, Y, True, fit=fit, references=2, group=np.arange(600) // 2)
    assert sizes == pytest.approx([300] * 3, abs=2)
    assert result.metrics["model/stored_rows"] == 600
    assert result.metrics["mi/iid/loss/auc"] > 0.55
    assert "half" in result.summary.split(".")[0]


def test_references_that_share_a_trained_part_are_refused_or_count_for_nothing():
    forest = FrozenEstimator(trees())

    def fit(x, y):
        return CalibratedClassifierCV(forest).fit(x, y)

    model = fit(X[MEMBER], Y[MEMBER])
    with pytest.raises(jaxdgp.InputError, match=r"FrozenEstimator.*fit="):
        audit(model)
    result = audit(model, fit=fit, references=2)
    assert not result.strong
    assert result.checks["The reference models are sound"].result == "failed"


def test_each_clone_of_a_classifier_has_its_own_seed(monkeypatch):
    monkeypatch.setattr(jaxdgp.Classifier, "fit", lambda self, *_: self)
    own = jaxdgp.Classifier(overrides={"seed": 5, "train.epochs": 2})
    for seed in (1, 2):
        fresh = user_models.refit(make_pipeline(own), X, Y, np.arange(9), seed)
        assert fresh[-1].overrides == {"seed": seed, "train.epochs": 2}
    assert own.overrides["seed"] == 5


def test_scores_of_pairs_of_classes_are_not_taken_for_classes(monkeypatch):
    monkeypatch.setattr("jaxdgp.workflows.audits.audit_model.run_audit", lambda *given: given)
    found = {}
    for shape in ("ovr", "ovo"):
        model = make_pipeline(StandardScaler(), SVC(decision_function_shape=shape))
        own, theirs, *_ = audit(model.fit(X[MEMBER], RACE[MEMBER]), y=RACE, references=2)
        method, *_ = audit(model.decision_function, y=RACE)
        found[shape] = [own.logits, method.logits, *theirs.logits]
        assert model[-1].decision_function_shape == shape
    np.testing.assert_array_equal(found["ovo"], found["ovr"])


@pytest.mark.usefixtures("sandbox")
def test_a_leak_that_spares_the_surest_guesses_is_told_by_the_test_that_fired():
    rng, member = np.random.default_rng(0), np.arange(2000) % 2 == 0
    loss = np.where(member, rng.normal(5, 0.3, 2000), rng.normal(5.5, 1, 2000))
    given = {"loss": loss, "member": member, "random_split": True, "attacks": {"steps": 0}}
    result = jaxdgp.audit(**given, workdir="out")
    assert result.verdict == "memorisation"
    assert result.metrics["mi/iid/best/tpr@0.01"] == 0
    tests = json.loads((result.report.parent / "audit.json").read_text())["verdict"]["checks"]
    assert f"{min(tests, key=lambda test: test['p_value'])['value']:.1%}" in result.summary
    assert not re.search("Guessing would find", result.summary)


@pytest.mark.slow
@pytest.mark.usefixtures("sandbox")
def test_the_weights_of_a_linear_model_tell_more_than_its_outputs():
    wide = np.random.default_rng(0).normal(size=(600, 100))
    # A few directions carry most of the variance, and so are all that the outputs show.
    wide += 3 * np.repeat(X[:, 1:3], 50, axis=1)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01)).fit(wide[MEMBER], Y[MEMBER])
    named = {"references": 6, "workdir": "out"}
    first, again = (audit(model, wide, **named) for _ in range(2))
    assert first.metrics["mi/iid/best_weights/auc"] > first.metrics["mi/iid/best/auc"] + 0.03
    assert again.metrics == first.metrics
    assert "weights" in first.summary
    assert "The weights" in pd.read_csv("out/tables/access.csv").iloc[:, 0].tolist()
    for attacks in ({"weights": True}, {"image_views": 2}):
        with pytest.raises(jaxdgp.InputError, match=next(iter(attacks))):
            audit(trees(), attacks=attacks)


def test_a_linear_classifiers_head_gives_its_log_odds():
    model = jaxdgp.Classifier("lda").fit(X, Y)
    features, kernel = user_models.linear_head(make_pipeline(model), X)
    odds = np.diff(np.log(model.predict_proba(X))).ravel()
    assert np.ptp(odds - np.diff(features @ kernel).ravel()) < 1e-3 < np.ptp(odds)
