"""`jaxdgp.Classifier`, among scikit-learn's own tools."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxdgp
from jaxdgp import Classifier, InputError, registry
from jaxdgp.workflows.estimator import classifier
from tests.datasets.support import examples
from tests.models.checkpoints import write_dinov2
from tests.support import blocks

SLOW = pytest.mark.slow


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(tmp_path / name))


def patients(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    age, pain = rng.normal(55, 10, rows), rng.choice(["none felt", "sharp", "dull"], rows)
    ill = np.where(age + 15 * (pain == "sharp") + rng.normal(0, 4, rows) > 60, "ill", "well")
    X = pd.DataFrame({"age": age, "cp": pain, "chol": rng.normal(240, 40, rows)})
    return X.mask(rng.random(X.shape) < 0.05), ill, np.resize(["a", "b", "c"], rows)


@pytest.mark.parametrize(
    "method", ["logistic", *(pytest.param(each, marks=SLOW) for each in ("erm", "forest", "lda"))]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(method):
    results = check_estimator(Classifier(method), on_fail=None)
    others = {each["check_name"]: each["exception"] for each in results if each["exception"]}
    # scikit-learn skips this one for every estimator, unless SCIPY_ARRAY_API is set.
    others.pop("check_array_api_input", None)
    assert not others
    assert len(results) > 40


def test_logistic_on_text_and_blanks_is_scikit_learns_pipeline():
    (X, y, _), new = patients(), patients(seed=1)[0]
    new.loc[0, "cp"] = "burning"
    words = OneHotEncoder(categories=[["none felt", "sharp", "dull"]], handle_unknown="ignore")
    # A median is rounded to the largest power of ten within a quarter of its column's deviation.
    fills = {
        name: round(X[name].median(), -int(np.log10(X[name].std() / 4))) for name in ("age", "chol")
    }
    numbers = [
        (
            make_pipeline(SimpleImputer(strategy="constant", fill_value=fill), StandardScaler()),
            [name],
        )
        for name, fill in fills.items()
    ]
    encode = make_column_transformer(*numbers, (words, ["cp"]))
    wanted = make_pipeline(encode, LogisticRegression()).fit(X, y).predict_proba(new)
    model = pickle.loads(pickle.dumps(Classifier("logistic").fit(X, y)))
    forms = (new, new.iloc[:, ::-1], new.convert_dtypes(), new.to_numpy(), new.to_numpy().tolist())
    for form in forms:
        np.testing.assert_allclose(model.predict_proba(form), wanted, atol=2e-3)
    assert model.classes_.tolist() == ["ill", "well"]
    assert not [path for path in Path().iterdir() if path.name != "jaxdgp"]


def test_each_fold_trains_on_the_other_sites_however_they_are_given(monkeypatch):
    seen, fit_all = [], classifier.fit_all

    def spy(setups, title):
        seen.append(setups[0].dataset.sources)
        return fit_all(setups, title)

    monkeypatch.setattr(classifier, "fit_all", spy)
    (X, y, site), cv = patients(), LeaveOneGroupOut()
    scores = cross_val_score(
        Classifier("coral"), X, y, groups=site, cv=cv, params={"domains": site}
    )
    assert seen == [("b", "c"), ("a", "c"), ("a", "b")]
    assert scores.min() > 0.75
    named = make_pipeline("passthrough", Classifier("coral", {"data.domain": "site"}))
    assert (cross_val_score(named, X.assign(site=site), y, groups=site, cv=cv) == scores).all()
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"groups": site, "domains": site}
        assert (cross_val_score(Classifier("coral"), X, y, cv=cv, params=params) == scores).all()


def test_a_search_over_overrides():
    X, y, _ = patients()
    grid = {"overrides": [{"method.C": 1e-6}, {"method.C": 1.0}]}
    search = GridSearchCV(Classifier("logistic"), grid, cv=2, scoring="neg_log_loss").fit(X, y)
    assert search.best_params_ == {"overrides": {"method.C": 1.0}}


def test_a_group_is_the_unit_of_privacy_and_all_of_them_train():
    X, y, _ = patients()
    model = Classifier("dp_sgd", {"train.epochs": 1, "method.epsilon": 3})
    model.fit(X, y, groups=np.arange(240) // 4)
    assert 2.9 < model.metrics_["privacy/epsilon"] <= 3
    assert "each of 60 objects" in model.notes_[0]


def test_an_audit_finds_as_much_in_our_forest_as_in_scikit_learns():
    X, y, site = patients(400)
    X, y, member = X.assign(site=site), np.random.default_rng(1).permutation(y), X.index < 200
    model = Classifier("forest", {"data.domain": "site", "method.n_estimators": 10})
    encode = make_column_transformer((SimpleImputer(), ["age", "chol"]), (OneHotEncoder(), ["cp"]))
    theirs = make_pipeline(encode, RandomForestClassifier(10, random_state=0))
    found, wanted = (
        jaxdgp.audit_model(
            each.fit(X[member], y[member]), X, y, member, domain="site", references=8
        )
        for each in (model, theirs)
    )
    assert found.verdict == wanted.verdict == "memorisation"
    frame = found.to_frame().query("slice == ''").set_index("metric")
    loss, lira = (frame.loc[f"mi/iid/{attack}/auc"] for attack in ("loss", "lira"))
    assert loss["ci_low"] < wanted.metrics["mi/iid/loss/auc"] < loss["ci_high"]
    assert lira["ci_low"] > 0.5
    assert "mi/iid/lira/auc" in found._repr_html_()


# `causal` needs a Bayesian network's graph, which no array holds.
@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[SLOW] * (name != "perfect_match"))
        for name in registry.built_in("method")
        if name != "causal"
    ],
)
def test_every_method_learns(method):
    each = 300 if method.startswith("dp_") else 20  # The noise would drown 40 patients.
    images, labels, domains = examples(each=each, shape=(16, 16, 3))
    X, keys = images, {"optim.learning_rate": 0.01, "train.epochs": 15, "model.name": "mlp"}
    if method == "miro":
        keys |= {"model.name": "vit", "model.pretrained": write_dinov2(Path("weights"))}
    elif method != "hybrid":
        X = images.reshape(len(images), 4, -1).mean(2)
    model = Classifier(method, keys).fit(X, labels, domains, groups=np.arange(len(X)) % (2 * each))
    assert model.score(X, labels) > (0.49 if method == "majority" else 0.9)


def test_images_and_frozen_features():
    images, labels, _ = examples(each=10, shape=(20, 24, 3))
    keys = {"model.name": "vit", "model.pretrained": write_dinov2(Path("weights"))}
    keys |= {"model.freeze": "backbone", "data.image_size": 21}
    model = pickle.loads(pickle.dumps(Classifier("logistic", keys).fit(images, labels)))
    assert model.score(*examples(each=5, shape=(30, 30, 3), seed=1)[:2]) > 0.8


@pytest.mark.parametrize(
    ("method", "overrides", "arguments", "message"),
    [
        ("corall", None, {}, "Did you mean 'coral'"),
        ("coral", None, {}, "has only one"),
        ("causal", None, {}, "causal graph"),
        ("erm", {"train.epoch": 1}, {}, "Did you mean 'train.epochs'"),
        ("erm", {"data.targets": "a"}, {}, "no effect on a Classifier"),
        ("erm", ["train.epochs"], {}, "must be a dict"),
        ("erm", None, {"domains": "site"}, "Unknown column of X 'site'"),
        ("erm", None, {"domains": ["a", "b"]}, "240 rows, but domains"),
        ("erm", None, {"groups": [None] * 240}, "groups is blank at index 0"),
    ],
)
def test_bad_input_is_named(method, overrides, arguments, message):
    with pytest.raises(InputError, match=message):
        Classifier(method, overrides).fit(*patients()[:2], **arguments)


@SLOW
def test_the_manual(capsys):
    X, y, site = patients(600)
    frame = X.assign(id=X.index, num=(y == "ill").astype(int), dataset=site)
    frame.to_csv("heart_disease_uci.csv", index=False)
    names = {}
    for snippet in blocks("scikit-learn.md", "python"):
        exec(snippet, names)
    assert names["scores"].min() > 0.75
    assert "mi/iid/best/tpr@0.01" in set(names["audit"].to_frame()["metric"])
