import dataclasses

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from jaxdgp.attacks import margin, one_run_epsilon
from jaxdgp.evaluation.accuracy import accuracy_measures
from jaxdgp.types import Predictions

BOUND = "privacy/epsilon_one_run"


def values(leakage):
    return {each.metric: each.value for each in leakage.measures}


def with_canaries(predictions, count=100, gain=0.0):
    """The first objects become canaries, and those that were trained on gain in their label."""
    chosen, heads = predictions.objects < count, predictions.objects % 2 == 0
    splits = np.where(chosen, np.where(heads, "canary_train", "canary_test"), predictions.splits)
    member = np.where(chosen, heads & (predictions.domains != "c"), predictions.member)
    logits = predictions.logits + gain * np.eye(3)[predictions.labels] * (chosen & member)[:, None]
    return dataclasses.replace(predictions, splits=splits, member=member, logits=logits)


def test_a_canary_has_one_score_and_counts_nowhere_else(grid, attack):
    plain, leaky = (with_canaries(grid(), gain=gain) for gain in (0.0, 2.0))
    found = values(attack(leaky))
    means = margin(leaky.logits, leaky.labels).reshape(3, -1)[:2, :100].mean(0)
    assert found["mi/canary/loss/auc"] == pytest.approx(roc_auc_score(~np.arange(100) % 2, means))
    moved = {name for name, value in values(attack(plain)).items() if value != found[name]}
    assert BOUND in moved
    assert all(name.startswith("mi/canary/") for name in moved - {BOUND, f"{BOUND}_gaussian"})
    roles = {"sources": ("a", "b"), "targets": ("c",), "target_objects": "all"}
    assert accuracy_measures(plain, **roles) == accuracy_measures(leaky, **roles)
    assert BOUND not in values(attack(grid()))


def test_a_perfect_attack_pays_for_the_four_numbers_of_guesses(grid, attack):
    found = values(attack(with_canaries(grid(), gain=50.0)))
    assert found[BOUND] == pytest.approx(one_run_epsilon(100, 100, 100, confidence=1 - 0.05 / 4))


def answering(heads, said):
    """Canaries, the members first, on which a model is sure or unsure."""
    order = np.argsort(~heads)
    return Predictions(
        logits=np.stack([np.zeros(len(heads)), said[order]], 1),
        labels=np.ones(len(heads), int),
        member=heads[order],
        class_names=("x", "y"),
        domains=np.full(len(heads), "a"),
        splits=np.where(heads[order], "canary_train", "canary_test"),
    )


def test_randomised_response_is_bounded_closely_and_seldom_passed(attack):
    bounds = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        heads = rng.random(500) < 0.5
        said = heads ^ (rng.random(500) < 1 / (1 + np.e))
        bounds.append(values(attack(answering(heads, said), seed=seed))[BOUND])
    assert np.sum(np.array(bounds) > 1) <= stats.binom.ppf(0.99, 60, 0.05)
    assert np.median(bounds) > 0.7


def test_coins_that_all_fell_alike_are_said_to_have(attack):
    leakage = attack(answering(np.ones(3, bool), np.ones(3)))
    assert BOUND not in values(leakage)
    assert any("fell alike" in note for note in leakage.notes)
