import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.types import Predictions


def test_the_mean_and_the_worst_target_are_both_shown():
    sizes, right = [1000, 2000, 10], [717, 1458, 1]
    correct = np.concatenate([np.arange(n) < k for n, k in zip(sizes, right, strict=True)])
    p = Predictions(
        logits=np.eye(2)[correct.astype(int)],
        labels=np.ones(len(correct), int),
        member=np.zeros(len(correct), bool),
        class_names=("no", "yes"),
        domains=np.repeat(["x", "y", "z"], sizes),
        splits=np.full(len(correct), "test"),
    )
    measures = accuracy_measures(p, sources=(), targets=("x", "y", "z"), target_objects="all")
    found = {each.metric: each.value for each in measures}
    assert round(100 * found["accuracy/ood"], 1) == 51.5
    assert found["accuracy/ood_worst"] == found["accuracy/ood/z"] == 0.1
    assert "auc/ood" not in found


@pytest.mark.parametrize(
    ("target_objects", "counted"),
    [("same", ["train"]), ("fresh", ["test"]), ("all", ["train", "test"])],
)
def test_every_split_agrees_with_scikit_learn(grid, target_objects, counted):
    p = grid(leak=1, shift=1)
    source = p.domains != "c"
    splits = np.where(~source & (p.splits == "val"), "permuted", p.splits)
    p = Predictions(**vars(p) | {"splits": splits})
    measures = accuracy_measures(
        p, sources=("a", "b"), targets=("c",), target_objects=target_objects
    )
    found = {each.metric: each.value for each in measures}
    chosen = {
        "train": source & (splits == "train"),
        "val": source & (splits == "val"),
        "holdout": source & (splits == "test"),
        "holdout/b": (p.domains == "b") & (splits == "test"),
        "ood": ~source & np.isin(splits, counted),
        "ood_permuted": splits == "permuted",
    }
    for name, rows in chosen.items():
        labels, probs = p.labels[rows], special.softmax(p.logits[rows].astype(float), axis=1)
        expected = {
            "accuracy": metrics.accuracy_score(labels, probs.argmax(1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, probs.argmax(1)),
            "auc": metrics.roc_auc_score(labels, probs, multi_class="ovr"),
        }
        assert {kind: found[f"{kind}/{name}"] for kind in expected} == pytest.approx(expected)
    assert all(
        each.ci_low < each.value < each.ci_high for each in measures if "/ece/" not in each.metric
    )


def test_sensitivity_specificity_and_calibration_worked_by_hand():
    risk = np.array([0.95, 0.95, 0.75, 0.25, 0.25, 0.65, 0.35])
    p = Predictions(
        logits=np.log(np.stack([1 - risk, risk], 1)),
        labels=np.array([1, 1, 0, 0, 1, 0, 0]),
        member=np.zeros(7, bool),
        class_names=("no", "yes"),
        domains=np.array([*"xxxxxyy"]),
        splits=np.full(7, "test"),
    )
    measures = accuracy_measures(p, sources=(), targets=("x", "y"), target_objects="all")
    found = {each.metric: each.value for each in measures}
    x, y = (2 * 0.05 + 3 * (0.75 - 1 / 3)) / 5, 0.65 - 0.5
    expected = {
        "sensitivity/ood/x": 2 / 3,
        "sensitivity/ood": 2 / 3,
        "specificity/ood/y": 0.5,
        "calibration/ece/ood/x": x,
        "calibration/ece/ood": (x + y) / 2,
        "calibration/ece/ood_worst": x,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert "sensitivity/ood/y" not in found
