import numpy as np
import pytest
from scipy import stats

from jaxdgp.attacks.core.bounds import epsilon_from_errors
from jaxdgp.types import Predictions


def epsilon(attack, margins, member, views=1):
    rows = np.repeat(np.arange(len(member)), views)
    p = Predictions(
        logits=np.stack([margins, 0 * margins], axis=1)[rows],
        labels=np.zeros(len(rows), int),
        member=member[rows],
        class_names=("x", "y"),
        domains=np.full(len(rows), "a"),
        objects=rows,
    )
    return attack(p).measures[-1].value


@pytest.mark.parametrize("views", [1, 3])
def test_known_answer_counts_one_row_an_object_of_the_scoring_half(attack, views):
    member = np.arange(4000) < 2000
    margins = 5.0 * member + np.random.default_rng(0).random(4000)
    assert epsilon(attack, margins, member, views) == pytest.approx(5.600588, abs=1e-6)


def test_errors_and_delta_lower_the_bound():
    fpr, fnr = (stats.binomtest(k, 1000).proportion_ci().high for k in (10, 400))
    assert epsilon_from_errors(10, 400, 1000, 0.1) == pytest.approx(np.log((0.9 - fnr) / fpr))
    assert epsilon_from_errors(0, 1000, 1000) == epsilon_from_errors(500, 500, 1000) == 0


def test_randomised_response_is_bounded_closely_from_below(attack):
    member, bounds = np.arange(4000) < 2000, []
    for seed in range(40):
        truthful = np.random.default_rng(seed).random(4000) < np.e / (1 + np.e)
        bounds.append(epsilon(attack, 1.0 * (member == truthful), member))
    assert np.mean(np.array(bounds) > 1) <= 0.05
    assert np.mean(bounds) > 0.8
