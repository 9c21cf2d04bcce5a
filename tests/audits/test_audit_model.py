import copy
import logging
import os

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import jaxdgp.extend
from jaxdgp.attacks.core.rows import margins
from jaxdgp.errors import InputError
from jaxdgp.workflows.audits import audit_model as module
from jaxdgp.workflows.audits import reference_training
from jaxdgp.workflows.audits.audit_model import audit_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 5))
Y = (X[:, :3] + RNG.normal(size=(400, 3))).argmax(1)
MEMBER = np.arange(400) < 200


def logistic(x=X[MEMBER], y=Y[MEMBER]):
    return LogisticRegression().fit(x, y)


def fit(x, y):
    return logistic(x, y).predict_proba


def forest(x, y):
    return RandomForestClassifier(8, random_state=0).fit(x, y)


@pytest.fixture
def prepared(monkeypatch):
    """`audit_model` up to the attacks: the predictions, the references and the notes."""
    monkeypatch.setattr(module, "run_audit", lambda p, r, _, notes, *rest: (p, r, " ".join(notes)))

    def run(model=None, x=X, y=Y, member=MEMBER, **named):
        model = logistic() if model is None else model
        return audit_model(model, x, y, member, **{"references": 4} | named)

    return run


def test_references_find_what_the_loss_does_not_and_the_model_is_unchanged():
    frame = pd.DataFrame(X, index=np.arange(400)[::-1]).add_prefix("x")
    frame["ward"] = pd.Categorical(np.resize(["a", "b", None], 400))
    names = pd.Series(np.array(["well", "ill", "dead"])[Y], frame.index)
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    model = make_pipeline(encode, RandomForestClassifier(20, min_samples_leaf=2))
    model.set_params(randomforestclassifier__random_state=0).fit(frame[MEMBER], names[MEMBER])
    probs, params = model.predict_proba(frame), model[-1].get_params()

    result = audit_model(model, frame, names, MEMBER, references=8)
    own = probs[np.arange(400), np.searchsorted(model.classes_, names)]
    assert result.metrics["mi/all/loss/auc"] == pytest.approx(roc_auc_score(MEMBER, own), abs=1e-3)
    assert result.metrics["mi/all/lira/auc"] > result.metrics["mi/all/loss/auc"] + 0.03
    assert result.verdict == "memorisation"
    assert "mi/matched/best/auc" in result.metrics
    assert not any("unlike" in note for note in result.notes)
    np.testing.assert_array_equal(model.predict_proba(frame), probs)
    assert model[-1].get_params() == params


def test_halves_are_complementary_by_patient_and_of_the_members_domains(prepared):
    patient, site = np.arange(400) // 4, np.where(np.arange(400) < 320, "home", "far")
    _, references, _ = prepared(group=patient, domain=site, references=6)
    halves = references.member
    np.testing.assert_array_equal(halves[::2] ^ halves[1::2], np.tile(site == "home", (3, 1)))
    assert (halves.reshape(6, 100, 4).std(2) == 0).all()
    assert len({half.tobytes() for half in halves}) == 6
    for half, logits in zip(halves, references.logits, strict=True):
        np.testing.assert_allclose(logits, logistic(X[half], Y[half]).predict_log_proba(X))


def test_columns_of_a_frame_are_covariates_or_name_the_group(prepared):
    frame = pd.DataFrame({"age": [50, None] * 200, "sex": ["f", None] * 200})
    frame = frame.assign(day=pd.date_range("2020", periods=400), patient=np.arange(400) // 2)
    found, *_ = prepared(lambda _: logistic().predict_proba(X), frame, group="patient")
    np.testing.assert_array_equal(found.groups, frame["patient"])
    expected = {"age": [50, np.nan], "sex": ["f", ""], "day": [0, 86400]}
    np.testing.assert_equal({name: each[:2] for name, each in found.covariates.items()}, expected)
    images = X.reshape(400, 5, 1)
    found, references, notes = prepared(lambda x: logistic().predict_proba(x[..., 0]), images)
    assert (found.covariates, references) == ({}, None)
    assert "They need `fit`" in notes


def test_every_form_of_one_model_gives_the_same_references(prepared):
    expected = [margins(each, Y) for each in prepared()[1].logits]
    names = np.array(["a", "b", "c"])[Y]
    for form in (
        {"model": fit(X[MEMBER], Y[MEMBER]), "fit": fit},
        {"model": fit(X[MEMBER], Y[MEMBER]), "fit": fit, "y": names.tolist(), "x": X.tolist()},
        {"fit": lambda x, y: logistic(x, y).decision_function, "y": Y.astype(float)},
        {"fit": logistic, "member": np.where(MEMBER, "yes", "no")},
        {"x": sparse.coo_matrix(X)},
    ):
        found, references, _ = prepared(**form)
        theirs = [margins(each, found.labels) for each in references.logits]
        np.testing.assert_allclose(theirs, expected, atol=1e-6)


class Strict(LogisticRegression):
    """Like XGBoost, it wants labels from 0 with no gap."""

    def fit(self, x, y):
        if len(set(y)) != max(y) + 1:
            raise ValueError("Invalid classes")
        return super().fit(x, y)


@pytest.mark.parametrize("form", ["estimator", "function", "strict", "no probabilities"])
def test_a_reference_that_never_saw_a_rare_class(prepared, form):
    y = np.where(Y == 0, 0, 2)
    y[7] = 1
    model = {"strict": Strict, "no probabilities": RidgeClassifier}.get(form, LogisticRegression)()
    model.fit(X[MEMBER], y[MEMBER])
    named = {"model": model.predict_proba, "fit": fit} if form == "function" else {"model": model}
    _, references, notes = prepared(y=y, **named)
    for half, logits in zip(references.member, references.logits, strict=True):
        assert np.mean(logits.argmax(1) == y) > 0.7
        assert half[7] or logits[7].argmin() == 1
    assert ("decision_function" in notes) == (form == "no probabilities")


def test_a_class_that_only_non_members_have(prepared):
    y = np.where(np.arange(400) == 399, -5, Y)
    found, references, _ = prepared(y=y)
    assert found.class_names == ("0", "1", "2", "-5")
    assert references.logits.shape == (4, 400, 4)


def test_a_multi_label_forest(prepared):
    y = (X[:, :3] > 0.3).astype(int)
    model = forest(X[MEMBER], y[MEMBER])
    found, references, _ = prepared(model, y=y)
    np.testing.assert_array_equal(found.logits > 0, model.predict(X))
    assert np.mean((references.logits > 0) == y) > 0.9


def test_a_model_that_gives_only_its_class_trains_no_references(prepared):
    found, references, _ = prepared(logistic().predict, fit=lambda *_: pytest.fail("It trained."))
    assert found.top_class_only
    assert references is None
    np.testing.assert_array_equal(
        found.logits.argmax(1) == found.labels, logistic().predict(X) == Y
    )


def test_a_pytorch_module_keeps_its_mode_and_its_statistics(prepared):
    torch = pytest.importorskip("torch")
    net = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.BatchNorm1d(3), torch.nn.Dropout())
    net[2].eval()
    before = copy.deepcopy(net)
    found, *_ = prepared(net, references=0)
    assert [each.training for each in net] == [True, True, False]
    torch.testing.assert_close(net.state_dict(), before.state_dict())
    np.testing.assert_allclose(found.logits, before.eval()(torch.tensor(X).float()).detach(), 1e-5)
    with pytest.raises(InputError, match="the audited model itself"):
        prepared(net, fit=lambda *_: net)


def test_references_unlike_the_model_draw_a_warning(prepared):
    model = forest(X[MEMBER], Y[MEMBER])
    assert "unlike" not in prepared(model)[2]
    assert "On rows that it was trained on" in prepared(model, fit=fit)[2]
    most = np.arange(400) < 380
    assert (
        "200 rows, far fewer than the model's 380"
        in prepared(logistic(X[most], Y[most]), member=most)[2]
    )


@pytest.mark.slow
def test_worker_processes_give_the_same_references(prepared, monkeypatch):
    class Marked(RandomForestClassifier):
        def predict_proba(self, x):
            probs = super().predict_proba(x)
            return probs if os.getpid() == self.max_depth else probs[:, ::-1]

    model = Marked(4, max_depth=os.getpid()).fit(X[MEMBER], Y[MEMBER])
    here = prepared(model)[1].logits
    monkeypatch.setattr(reference_training, "_SECONDS_WORTH_WORKERS", 0)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(reference_training.time, "process_time", lambda: 0)
    apart = prepared(model)[1].logits
    np.testing.assert_array_equal(apart[0], here[0])
    np.testing.assert_array_equal(apart[1:], here[1:, :, ::-1])


def test_on_an_accelerator_a_classifiers_references_train_in_this_process(prepared, monkeypatch):
    started = []
    monkeypatch.setattr(reference_training, "_SECONDS_WORTH_WORKERS", 0)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    parallel = joblib.Parallel
    monkeypatch.setattr(joblib, "Parallel", lambda n, **k: started.append(n) or parallel(1, **k))
    model = jaxdgp.Classifier("logistic").fit(X[MEMBER], Y[MEMBER])
    for path in ("cpu", "accelerator"):
        with jaxdgp.extend.force_path(path):
            prepared(model)
    assert started[0] > started[1] == 1


def test_a_workdir_keeps_references_for_this_model_and_data_alone(prepared, tmp_path, caplog):
    calls = []

    def counted(x, y):
        calls.append(len(y))
        if len(calls) == 3:
            raise MemoryError("out of memory")
        return fit(x, y)

    def trains(**change):
        before = len(calls)
        found = prepared(**{"fit": counted, "workdir": tmp_path} | change)[1]
        return len(calls) - before, found

    with pytest.raises(InputError, match="model 2 could not be trained: fit raised MemoryError"):
        trains()
    count, resumed = trains()
    # Each call trains the first again, to see that `fit` is what it was.
    assert count == 3
    np.testing.assert_array_equal(resumed.logits, prepared(fit=fit)[1].logits)
    assert trains(references=6)[0] == 3

    first, second, *_ = (tmp_path / "references").iterdir()
    first.write_bytes(first.read_bytes()[:100])
    np.savez(second, logits=np.array([{}], object))
    assert trains(references=6)[0] == 3

    moved, relabelled = X.copy(), Y.copy()
    moved[-1, 0] += 1e-9
    relabelled[[0, -1]] = (Y[[0, -1]] + 1) % 3
    other = logistic(X[:150], Y[:150])
    for change in ({"x": moved}, {"y": relabelled}, {"seed": 1}, {"model": other}):
        caplog.clear()
        with caplog.at_level(logging.WARNING):
            assert trains(**change)[0] == 4
        assert "of other data, another model" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[:-1]}, "X has 400 rows, but y has 399"),
        ({"member": MEMBER[:9]}, "member has 9"),
        ({"group": [1, 2]}, "group has 2"),
        ({"group": "patient"}, "Unknown column of X 'patient'"),
        ({"group": np.zeros(400)}, "all of one group"),
        ({"x": iter(X)}, "X must be an array"),
        ({"x": X[:, :4]}, "The model failed on X with ValueError"),
        ({"y": np.array(list("abc"))[Y]}, "knows only 0, 1, 2"),
        ({"y": np.where(MEMBER, Y, np.nan)}, "nan at row 200 of 'y'"),
        ({"member": True, "model": fit(X, Y)}, "no non-members"),
        ({"member": True, "group": np.zeros(400)}, "all of one group"),
        ({"y": None}, "only beside a function"),
        ({"loss": np.ones(400)}, "loss must be a function"),
        ({"loss": lambda model, x, y: model.predict_proba(x)}, "one number a row"),
        ({"attributes": ["race"]}, "Unknown column of X 'race'"),
        ({"references": 3}, "come in pairs"),
        ({"model": "model.joblib"}, "not the path"),
        ({"model": {}}, "of type dict"),
        ({"model": LogisticRegression()}, "NotFittedError"),
        ({"model": KMeans(2).fit(X)}, "no regressor"),
        ({"model": LinearRegression().fit(X, X[:, :2]), "y": X[:, :2]}, "several targets"),
        ({"model": KNeighborsClassifier(1).fit(X, Y).set_params(p=-1)}, "failed on X|fit raised"),
        ({"model": lambda x: x[:, :2], "y": np.array(list("abc"))[Y]}, "scores 2 classes"),
        ({"fit": 5}, "fit must be a function"),
        ({"fit": lambda x, y: 1 / 0}, "fit raised ZeroDivisionError"),
        ({"fit": lambda x, y: None}, "fit returned a value of type NoneType"),
        ({"fit": lambda x, y: lambda x: None}, "Reference model 0's outputs"),
        ({"fit": lambda x, y: lambda x: x[:5, :3]}, r"shape \[5, 3\] for 400 rows"),
        ({"fit": lambda x, y: lambda x: x}, "Reference model 0 scores 5 classes"),
        ({"fit": lambda x, y: lambda x: x[:, :3] * np.nan}, "nan at row 0.*reference model 0"),
        ({"fit": lambda x, y: lambda x: x[:, :2].astype(str)}, "gave text"),
        ({"fit": lambda x, y: logistic(x, y).predict}, "must give scores"),
    ],
)
def test_bad_input_names_its_cause(prepared, change, message):
    with pytest.raises(InputError, match=message):
        prepared(**change)
