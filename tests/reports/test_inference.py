import numpy as np
import pytest
from scipy import stats

from jaxdgp.reports import inference
from jaxdgp.reports.estimate import Estimate


def by_seed(values):
    return {seed: Estimate(float(value)) for seed, value in enumerate(values)}


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_paired_difference_agrees_with_scipy(seeds):
    first, second = np.random.default_rng(seeds).normal(size=(2, seeds))
    test, expected = (
        inference.paired(by_seed(first), by_seed(second)),
        stats.ttest_rel(first, second),
    )
    assert test.p == pytest.approx(expected.pvalue)
    assert test.estimate[1:] == pytest.approx(tuple(expected.confidence_interval()))


def test_only_shared_seeds_are_paired():
    first = {0: Estimate(9.0), 1: Estimate(2.0), 2: Estimate(4.0)}
    assert inference.paired(first, {2: Estimate(1.0), 1: Estimate(1.0)}).estimate.value == 2
    assert inference.paired(first, {7: Estimate(1.0)}) is None


def test_one_seed_separates_no_methods_however_tight_its_intervals():
    assert inference.paired({0: Estimate(0.9, 0.89, 0.91)}, {0: Estimate(0.5, 0.49, 0.51)}).p == 1


def test_equal_differences_count_only_as_equal_signs():
    assert inference.t_test([0.1] * 3).p == stats.binomtest(3, 3).pvalue
    assert inference.t_test([0.0] * 30).p == 1


def test_one_model_can_be_shown_above_chance():
    assert inference.excess({0: Estimate(0.52, 0.5, 0.54)}, 0.5).p == pytest.approx(0.05, abs=1e-5)
    assert inference.excess({0: Estimate(0.56, 0.54, 0.58)}, 0.5).positive
    assert not inference.excess(
        {0: Estimate(0.56, 0.54, 0.58)}, {0: Estimate(0.5, 0.4, 0.6)}
    ).positive
    assert not inference.excess({0: Estimate(0.9)}, 0.5).positive


def test_holm_by_hand():
    tests = {k: inference.Test(Estimate(1.0), p) for k, p in enumerate([0.04, 0.01, 0.03, 0.6])}
    adjusted = inference.holm({**tests, "absent": None})
    assert [test.p for test in adjusted.values()] == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("spreads", [(1, 1), (1, 1, 1, 1, 1, 1, 1), (10, 10, 1, 1, 0.1)])
def test_equal_methods_rarely_have_a_winner(spreads):
    draws = np.random.default_rng(0).normal(size=(1500, len(spreads), 3))
    winners = 0
    for results in draws * np.array(spreads)[:, None]:
        values = {method: by_seed(row) for method, row in enumerate(results)}
        winners += not inference.not_beaten(int(results.mean(1).argmax()), values, 1)
    # 5%, plus three standard errors of this simulation.
    assert winners / len(draws) < 0.067


def test_rank_correlation_agrees_with_scipy_under_ties():
    for x, y in np.random.default_rng(0).integers(0, 5, size=(20, 2, 9)).tolist():
        assert inference.rank_correlation(x, y) == pytest.approx(stats.spearmanr(x, y).statistic)
    assert inference.rank_correlation([1, 1, 1], [1, 2, 3]) is None
