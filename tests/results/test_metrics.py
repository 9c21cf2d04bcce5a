import pickle

import pytest

from jaxdgp.results.metrics import Metric, attributes_in, targets_in

PARTS = ("split_name", "domain", "contrast", "attack", "attribute", "statistic")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("accuracy/ood", {"split_name": "ood"}),
        ("auc/ood/a/b:c", {"split_name": "ood", "domain": "a/b:c"}),
        ("mi/iid/mine/tpr@0.01", {"contrast": "iid", "attack": "mine", "statistic": "tpr@0.01"}),
        ("ai/kg/m2/accuracy", {"attribute": "kg/m2", "statistic": "accuracy"}),
        ("calibration/ece/ood/a", {"split_name": "ood", "domain": "a"}),
        ("sensitivity/holdout", {"split_name": "holdout"}),
        ("sensitivity/parameters", {"statistic": "parameters"}),
        ("match/mean_rank", {"statistic": "mean_rank"}),
    ],
)
def test_a_name_is_taken_apart(name, parts):
    metric = pickle.loads(pickle.dumps(Metric(name)))
    assert {part: value for part in PARTS if (value := getattr(metric, part))} == parts
    assert {name: 1}[metric] == 1


def test_a_rate_has_the_flag_of_its_own_slice():
    metric = Metric("mi/iid/loss/tpr@0.001", "class=1")
    assert (metric.rate, metric.flag) == (0.001, "mi/iid/loss/flagged@0.001:class=1")
    assert Metric("accuracy/ood/tpr@home").flag is None


def test_slices_and_other_families_add_no_target_or_attribute():
    names = (
        "accuracy/ood/x",
        "auc/ood/y",
        "accuracy/holdout/z",
        "ai/sex/accuracy",
        "ai/sex/chance",
    )
    metrics = [Metric(name, part) for name in names for part in ("", "unbalanced")]
    assert (list(targets_in(metrics)), attributes_in(metrics)) == (["x"], ["sex"])
