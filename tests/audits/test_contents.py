"""What is found inside a fitted model, against what each kind of model is known to keep."""

import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.svm import SVC

import jaxdgp
from jaxdgp.workflows.audits.contents import look_inside

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 6)) * [1, 1, 1, 1e4, 1e-3, 1]
Y = (X[:, 0] + RNG.normal(size=400) > 0) * 1
MEMBER = RNG.permutation(400) < 200
FRAME = pd.DataFrame(X).add_prefix("x").assign(ward=RNG.geometric(0.12, 400).astype(str))


def inside(model, x=X):
    return look_inside(model.fit(x[MEMBER], Y[MEMBER]), x, MEMBER)


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def encoded(last, rest="passthrough"):
    wards = (OneHotEncoder(handle_unknown="ignore"), ["ward"])
    return make_pipeline(make_column_transformer(wards, remainder=rest), last)


class Keeps(BaseEstimator):
    def __init__(self, form):
        self.form = form

    def fit(self, x, y):
        self.kept_ = {"deep": [self.form(x)]}
        return self


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (KNeighborsClassifier(150), X),
        (KNeighborsClassifier(), sparse.csr_array(X)),
        (KNeighborsClassifier(), X.astype(np.float32) > 0.5),
        (scaled(PCA(3), KNeighborsClassifier()), X),
        (GridSearchCV(scaled(KNeighborsClassifier()), {}, cv=2), X),
        (CalibratedClassifierCV(scaled(KNeighborsClassifier()), cv=2), X),
        (scaled(GaussianProcessClassifier(optimizer=None)), X),
        (encoded(KNeighborsClassifier()), FRAME),
        (encoded(LogisticRegression(), make_pipeline(KNNImputer(), StandardScaler())), FRAME),
        (make_pipeline(KNNImputer(), GaussianNB()), np.where(X > 1.5e4, np.nan, X)),
        (Keeps(lambda x: x.astype(np.float32).T), X),
        (Keeps(lambda x: x.tolist()), X),
        (Keeps(lambda x: x.to_records(index=False)), FRAME),
        (Keeps(lambda x: x.assign(label=1).iloc[::-1]), FRAME),
        (Keeps(list), np.array([f"note {row}" for row in range(400)])),
        (Keeps(np.copy), RNG.integers(256, size=(400, 4, 4, 3), dtype=np.uint8)),
    ],
)
def test_a_copy_of_every_member_is_found(model, x):
    found = inside(model, x)
    np.testing.assert_array_equal(found.stored, MEMBER)
    assert found.holders
    assert not [why for why in found.unsearched if "raised" in why]


def test_just_the_rows_that_are_kept_are_marked():
    def kept(model):
        return np.flatnonzero(inside(model).stored[MEMBER]).tolist()

    svc, basis = scaled(SVC(kernel="linear")), scaled(Nystroem(n_components=3), GaussianNB())
    assert kept(svc) == sorted(svc[-1].support_)
    assert kept(basis) == sorted(basis[1].component_indices_)
    narrowed = scaled(RFE(SVC(kernel="linear"), n_features_to_select=3))
    assert kept(narrowed) == sorted(narrowed[-1].estimator_.support_)
    bag = ensemble.BaggingClassifier(KNeighborsClassifier(), 2, max_features=4, max_samples=30)
    assert kept(bag) == np.unique(bag.estimators_samples_).tolist()


def test_equal_records_count_once_for_each_copy():
    model = SVC()
    assert inside(model, (X > 0) * 1.0).stored_rows == len(model.support_) < 200


def test_rows_that_a_step_changed_slightly_while_it_was_fitted():
    wide = RNG.normal(size=(400, 40))
    pca = PCA(20, svd_solver="randomized", iterated_power=3, random_state=0)
    model = make_pipeline(pca, KNeighborsClassifier())
    found = inside(model, wide)
    assert np.abs(model[-1]._fit_X - pca.transform(wide[MEMBER])).max() > 0.01
    assert found.stored[MEMBER].mean() > 0.95
    assert not found.stored[~MEMBER].any()


@pytest.mark.parametrize("x", [X, (X > 0) * 1.0, RNG.integers(5, size=(400, 2)), X[:, :1] > 0])
def test_models_that_keep_no_rows(x):
    for model in (
        scaled(LogisticRegression(C=1e-9)),
        make_pipeline(QuantileTransformer(n_quantiles=50), GaussianNB()),
        ensemble.ExtraTreesClassifier(3),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
    ):
        found = inside(model, x * 1.0)
        assert (found.stored_rows, found.unsearched, found.foreign) == (0, set(), set())


def test_rare_categories_words_and_small_leaves_are_counted():
    model = encoded(ensemble.RandomForestClassifier(3, bootstrap=False, min_samples_leaf=6))
    found = inside(model, FRAME)
    rare = (FRAME["ward"][MEMBER].value_counts() < 10).sum()
    leaves = pd.DataFrame(model[-1].apply(model[0].transform(FRAME[MEMBER])))
    assert found.small_leaves == sum((leaves[tree].value_counts() < 10).sum() for tree in leaves)
    assert (found.rare_categories, found.stored_rows) == (rare, 0)

    boosted = ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=10)
    found = inside(boosted, FRAME.astype({"ward": "category"}))
    assert (found.rare_categories, found.small_leaves) == (rare, 0)
    assert inside(boosted.set_params(min_samples_leaf=2)).small_leaves > 0

    words = make_pipeline(CountVectorizer(), LogisticRegression())
    assert inside(words, "seen on ward" + FRAME["ward"]).rare_categories == rare


@pytest.mark.parametrize(
    "form", [lambda x: x.tobytes() * 2, lambda x: threading.Lock(), lambda x: np.tanh(x)]
)
def test_what_cannot_be_searched_gives_no_count_of_nought(form):
    found = inside(Keeps(form))
    assert found.unsearched
    assert not found.measures()


def test_stored_rows_lead_a_verdict_that_no_attack_would_give():
    model = KNeighborsClassifier(200).fit(X[MEMBER], Y[MEMBER])
    result = jaxdgp.audit_model(model, X, Y, MEMBER, references=0, domain=["all"] * 400)
    assert result.metrics["mi/iid/loss/auc"] == 0.5
    assert (result.verdict, result.alarm) == ("memorisation", True)
    assert result.metrics["model/stored_rows"] == 200
    assert result.metrics["verdict/alarm"] == result.metrics["verdict/memorisation"] == 1
    assert "200" in result.summary.split(".")[0]
    assert "Guessing" not in result.summary
    assert next(iter(result.checks.values())).result == "failed"
    np.testing.assert_array_equal(result.records["stored"], MEMBER)
