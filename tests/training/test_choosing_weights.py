"""`train.keep=earliest`, and the threshold of a rare outcome."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import brier_score_loss, recall_score, roc_auc_score, roc_curve

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.config.run import resolve
from jaxdgp.training import earliest
from jaxdgp.training.layout import make_layout
from jaxdgp.training.loop import InMemory, train_together
from jaxdgp.training.predictor import predict
from jaxdgp.training.run_state import RunState
from tests.support import fit, make_setup, sites, table_keys

pytestmark = pytest.mark.usefixtures("sandbox")


def rare_outcome(rows=3000):
    """About one in ten is a case, and hardly any record is more likely one than not."""
    frame = sites(rows)
    risk = special.expit(0.7 * (frame["dose"] - 5) - 2.6)
    return frame.assign(label=(np.random.default_rng(1).random(rows) < risk).astype(int))


def setup_of(frame, **keys):
    keys = {"train__keep": "earliest", "train__epochs": 12, **keys}
    return make_setup(resolve(jaxdgp.get_config("custom", table_keys(frame, **keys))))


@pytest.mark.parametrize(
    ("scores", "step"),
    [
        ([[0.6], [0.86], [0.89], [0.9], [0.8]], 2),
        ([[0.6], [0.7], [0.8], [0.9]], 3),
        ([[0.9, 0.5], [0.9, 0.74], [0.9, 0.75]], 1),
        ([[0.9, 0.5], [0.8, 0.7], [0.5, 0.8]], 1),
    ],
)
def test_the_first_within_two_points_of_the_best_worked_by_hand(scores, step):
    rivals = {}
    for at, each in enumerate(scores):
        rivals = earliest.admit(rivals, at, {"scores": np.array([each, [0.02] * len(each)])})
    assert next(iter(rivals)) == str(step)


def test_its_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    logits = np.stack([np.zeros(200), (labels + rng.normal(size=200)).round()], 1)
    chances = special.expit(logits[:, 1])
    wanted = 1 - brier_score_loss(labels, chances), roc_auc_score(labels, chances)
    np.testing.assert_allclose(earliest.scores_and_errors(logits, labels)[0, 1:], wanted)


def test_the_kept_model_is_that_of_a_run_which_stops_there_and_resuming_keeps_it():
    setup, snapshots = setup_of(sites(900), checkpoint__every_steps=30), []
    saver = InMemory(RunState(setup))
    saver.save = lambda: snapshots.append(saver.run.snapshot())
    train_together([saver], make_layout(setup, 1), "test")
    kept = saver.run.kept
    assert 1 < kept["epoch"] < 10
    (short,) = fit(setup_of(sites(900), train__keep="last", train__epochs=kept["epoch"]))
    resumed = InMemory(RunState(setup, snapshots[-2]))
    train_together([resumed], make_layout(setup, 1), "test")
    for other in (short, resumed.run):
        assert other.kept == kept
        np.testing.assert_array_equal(other.kept_seen, saver.run.kept_seen)
        jax.tree.map(np.testing.assert_array_equal, other.kept_variables, saver.run.kept_variables)


@pytest.mark.parametrize("kind", ["rare", "perfect"])
def test_flat_accuracy_does_not_keep_a_barely_trained_model(kind):
    frame = rare_outcome()
    if kind == "perfect":
        frame = sites(3000).assign(dose=lambda each: each["dose"] + 30 * each["label"])
    (run,) = fit(setup_of(frame, train__validate_every=3))
    accuracies = np.array([each["accuracy/val"] for each in run.history])
    flat_from = run.history[np.argmax(accuracies >= accuracies.max() - 0.01)]["step"]
    assert run.kept["step"] > flat_from
    logits = predict(run.setup, run.kept_variables, run.setup.rows)
    chances, labels = special.softmax(logits, 1)[:, 1], run.setup.sources.labels
    if kind == "rare":
        assert roc_auc_score(labels, chances) > 0.7
    else:
        assert np.abs(chances - labels).mean() < 0.1


@pytest.mark.parametrize("keep", ["best", "earliest"])
def test_a_rare_outcome_gets_the_threshold_that_is_best_on_validation_rows(capsys, keep):
    frame = rare_outcome()
    keys = table_keys(frame, train__keep=keep, train__epochs=6)
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert main(["train", "--config=custom", *flags, "--workdir=run"]) == 0
    printed = dict(line.split() for line in capsys.readouterr().out.splitlines() if "  " in line)
    stored, model = np.load("run/predictions.npz"), jaxdgp.load_model("run")
    called = (model.predict(frame).classes == "1")[stored["id"] - 1]
    target, labels = stored["domain"] == "c", stored["labels"]
    sensitivity = recall_score(labels[target], called[target])
    assert float(printed["sensitivity/ood"]) == pytest.approx(sensitivity, abs=1e-3)
    assert sensitivity > 0.4
    rows = ~target & (stored["split"] == "val")
    false, true, _ = roc_curve(labels[rows], np.diff(stored["logits"][rows])[:, 0])
    gain = called[rows & (labels == 1)].mean() - called[rows & (labels == 0)].mean()
    assert gain == pytest.approx((true - false).max(), abs=0.03)
    if keep == "best":
        history = pd.read_json("run/metrics.jsonl", lines=True)
        assert history["auc/val"].max() == pytest.approx(np.trapezoid(true, false))


@pytest.mark.parametrize("method", ["dp_lda", "logistic"])
def test_without_rows_that_it_may_use_the_threshold_is_the_outcomes_frequency(method):
    frame = rare_outcome()
    model = jaxdgp.Classifier(method).fit(frame[["dose", "weight"]], frame["label"])
    assert model.metrics_["decision/threshold"] == pytest.approx(frame["label"].mean(), abs=0.015)
    assert model.metrics_["decision/threshold"] != frame["label"].mean()


def test_a_threshold_is_refused_where_it_means_nothing():
    with pytest.raises(jaxdgp.InputError, match="between 0 and 1"):
        setup_of(sites(), train__threshold=30)
    with pytest.raises(jaxdgp.InputError, match="for two classes"):
        setup_of(sites().assign(label=np.arange(300) // 100), train__threshold=0.3)
