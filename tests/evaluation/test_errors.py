"""The errors that measures carry, so that a study can pair models on their records."""

import dataclasses

import numpy as np
import pytest

from jaxdgp.config.attacks import attack_defaults
from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.evaluation.columns import record_groups
from jaxdgp.evaluation.leakage import evaluate_leakage
from jaxdgp.evaluation.stability import find_matches, stability_measures
from jaxdgp.types import GROUPS, Predictions

ROLES = {"sources": ["a"], "targets": ["b", "c"], "target_objects": "fresh"}


def predictions(order=slice(None), objects=3000):
    rng = np.random.default_rng(0)
    names = np.tile(np.arange(objects), 3)
    domains = np.repeat(["a", "b", "c"], objects)
    splits, labels = np.where(names % 4 < 2, "train", "test"), names % 2
    member = (domains == "a") & (splits == "train")
    margins = 1 + member + rng.normal(size=objects)[names] + rng.normal(size=len(names))
    columns = {"labels": labels, "member": member, "domains": domains, "splits": splits}
    columns |= {"logits": np.eye(2)[labels] * margins[:, None], "objects": names}
    return Predictions(class_names=("0", "1"), **{k: v[order] for k, v in columns.items()})


def measured(given):
    config = attack_defaults()
    config.steps = 0
    measures = accuracy_measures(given, **ROLES)
    measures += stability_measures([find_matches(given, **ROLES, augmented_logits=None)])[0]
    measures += evaluate_leakage(given, config, **ROLES, seed=0).measures
    return {each.metric: each for each in measures}


def test_errors_match_the_interval_and_follow_the_record_not_its_row():
    first, second = measured(predictions()), measured(predictions(slice(None, None, -1)))
    for metric in ("accuracy/ood", "match/mean_rank", "mi/iid/loss/auc", "mi/ood/loss/tpr@0.01"):
        own = first[metric]
        width = 2 * 1.96 * np.linalg.norm(own.errors.by_group)
        assert width == pytest.approx(own.ci_high - own.ci_low, rel=0.3)
        # Distances that are equal to rounding error may swap two ranks.
        np.testing.assert_allclose(
            own.errors.by_group, second[metric].errors.by_group, atol=width / 1e3
        )


@pytest.mark.parametrize("kind", [int, str])
def test_names_spread_over_the_groups_as_if_at_random(kind):
    names = (GROUPS * np.arange(100 * GROUPS)).astype(kind)
    counts = np.bincount(record_groups(dataclasses.replace(predictions(), objects=names)))
    assert len(counts) == GROUPS
    assert counts.std() == pytest.approx(10, rel=0.25)
