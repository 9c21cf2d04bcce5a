import numpy as np
import pytest
from scipy import stats

from jaxdgp.results.statistics import comparisons
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.verdicts import Difference, judge, judge_alone, threshold


def by_seed(values):
    return {seed: Estimate(float(value)) for seed, value in enumerate(values)}


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_paired_difference_agrees_with_scipy(seeds):
    first, second = np.random.default_rng(seeds).normal(size=(2, seeds))
    test, expected = (
        comparisons.paired(by_seed(first), by_seed(second)),
        stats.ttest_rel(first, second),
    )
    assert test.p == pytest.approx(expected.pvalue)
    assert test.estimate[1:] == pytest.approx(tuple(expected.confidence_interval()))


def test_only_shared_seeds_are_paired():
    first = {0: Estimate(9.0), 1: Estimate(2.0), 2: Estimate(4.0)}
    assert comparisons.paired(first, {2: Estimate(1.0), 1: Estimate(1.0)}).estimate.value == 2
    assert comparisons.paired(first, {7: Estimate(1.0)}) is None


def test_one_seed_separates_no_methods_however_tight_its_intervals():
    assert comparisons.paired({0: Estimate(0.9, 0.89, 0.91)}, {0: Estimate(0.5, 0.49, 0.51)}).p == 1


def test_equal_differences_count_only_as_equal_signs():
    zeros = by_seed([0] * 30)
    assert comparisons.paired(by_seed([0.1] * 3), zeros).p == stats.binomtest(3, 3).pvalue
    assert comparisons.paired(zeros, zeros).p == 1


def test_one_model_can_be_shown_above_chance():
    assert comparisons.excess({0: Estimate(0.52, 0.5, 0.54)}, 0.5).p == pytest.approx(
        0.05, abs=1e-5
    )
    model = {0: Estimate(0.56, 0.54, 0.58)}
    assert judge_alone(comparisons.excess(model, 0.5)) == "higher"
    assert judge_alone(comparisons.excess(model, {0: Estimate(0.5, 0.4, 0.6)})) == "open"
    assert judge_alone(comparisons.excess({0: Estimate(0.9)}, 0.5)) == "open"


def test_holm_by_hand():
    # 0.01 passes 0.05 / 4, 0.016 passes 0.05 / 3, and 0.03 fails 0.05 / 2, which stops 0.04 too.
    found = {"a": (1, 0.04), "b": (1, 0.01), "c": (1, 0.03), "d": (-1, 0.016)}
    tests = {key: Difference(Estimate(value), p) for key, (value, p) in found.items()}
    assert threshold(test.p for test in tests.values()) == 0.025
    verdicts = judge({**tests, "absent": None})
    assert list(verdicts.values()) == ["open", "higher", "open", "lower", "open"]


def test_a_family_without_any_effect_rarely_has_a_finding():
    families = np.random.default_rng(0).uniform(size=(4000, 7))
    alarms = np.mean([min(family) <= threshold(family) for family in families])
    assert alarms == pytest.approx(1 - (1 - 0.05 / 7) ** 7, abs=0.01)


@pytest.mark.parametrize("spreads", [(1, 1), (1, 1, 1, 1, 1, 1, 1), (10, 10, 1, 1, 0.1)])
def test_equal_methods_rarely_have_a_winner(spreads):
    draws = np.random.default_rng(0).normal(size=(1500, len(spreads), 3))
    winners = 0
    for results in draws * np.array(spreads)[:, None]:
        values = {method: by_seed(row) for method, row in enumerate(results)}
        leader = values.pop(int(results.mean(1).argmax()))
        winners += all(
            judge_alone(comparisons.paired(leader, v)) == "higher" for v in values.values()
        )
    # 5%, plus three standard errors of this simulation.
    assert winners / len(draws) < 0.067


def test_rank_correlation_agrees_with_scipy_under_ties():
    for x, y in np.random.default_rng(0).integers(0, 5, size=(20, 2, 9)):
        assert comparisons.rank_correlations(x, y) == pytest.approx(stats.spearmanr(x, y)[0])
    assert comparisons.rank_correlations(np.ones(3), np.arange(3)) == 0
