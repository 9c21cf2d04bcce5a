import math

import numpy as np
import pytest
from scipy import stats

from jaxdgp.results.statistics.comparisons import against_zero, mean_of, paired
from jaxdgp.results.statistics.draws import draws_of
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.noise import Mean, plausible_means, weighted_sum
from jaxdgp.results.statistics.verdicts import Difference, judge, judge_alone
from jaxdgp.types import GROUPS, Errors


def scored(table, **options):
    """A model a row, and a record a column."""
    values = {seed: Estimate(row.mean()) for seed, row in enumerate(table)}
    errors = {seed: Errors((row - row.mean()) / GROUPS, GROUPS) for seed, row in enumerate(table)}
    return draws_of(values, errors, **options)


def test_the_parts_are_those_of_a_two_way_analysis_of_variance():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(5, 1)) + rng.normal(size=GROUPS) + rng.normal(size=(5, GROUPS))
    rows, columns = table.mean(1, keepdims=True), table.mean(0)
    residual = np.square(table - rows - columns + table.mean()).sum() / (4 * GROUPS)
    mean = weighted_sum([(1, scored(table))])
    assert mean.between == pytest.approx(stats.sem(rows[:, 0]))
    assert mean.own**2 == pytest.approx(residual / table.size)
    records = (columns.var() - residual / 5) / GROUPS
    assert mean.shared**2 == pytest.approx(records + (1.5 / GROUPS) ** 2)


def test_seeds_that_agree_do_not_hide_the_records():
    first, second = np.ones((2, 3, GROUPS))
    first[:, :10], second[:, 10:21] = 0, 0
    test = paired(scored(first), scored(second), 0.01)
    low, high = stats.ttest_rel(first[0], second[0]).confidence_interval()
    assert test.estimate.low < low < high < test.estimate.high < 1.2 * high
    assert judge_alone(test) == "open"


def test_a_perfect_score_proves_no_more_than_the_rule_of_three():
    perfect = scored(np.ones((4, GROUPS)))
    assert mean_of(perfect).low == pytest.approx(1 - 3 / GROUPS, abs=1e-3)
    assert judge_alone(paired(perfect, perfect, 0.01)) == "open"


def test_without_errors_the_runs_own_intervals_bound_the_records():
    first, second = ({s: Estimate(x, x - 0.03, x + 0.03) for s in range(3)} for x in (0.806, 0.8))
    assert mean_of(second) == pytest.approx((0.8, 0.77, 0.83))
    assert paired(first, second).estimate.high == pytest.approx(0.006 + 0.03 * math.sqrt(2))


def test_a_fleet_counts_pairs_and_takes_the_jackknifes_spread():
    table = np.random.default_rng(0).normal(size=(8, GROUPS))
    plain = weighted_sum([(1, scored(table, paired=True))])
    pairs = table.reshape(4, -1).mean(1)
    assert (plain.draws, plain.between) == (4, pytest.approx(stats.sem(pairs)))
    left_out = np.array([0.1, 0.4, 0.2, 0.9])
    leaning = weighted_sum([(1, scored(table, paired=True, left_out=left_out))])
    assert leaning.value == pytest.approx(table.mean())
    assert leaning.between == pytest.approx(math.sqrt(3 * left_out.var()))


def test_p_values_and_intervals_give_one_verdict():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(300):
        mean = Mean(rng.normal(), int(rng.integers(1, 9)), *rng.exponential(0.15, 3), 99, False)
        low, high = mean.estimate.span()
        verdict = "higher" if low > 0 else "lower" if high < 0 else "open"
        verdict = "open" if low == high else "same" if low > -1 and high < 1 else verdict
        seen.add(verdict)
        assert judge_alone(against_zero(mean, 1.0)) == verdict
    assert seen == {"higher", "lower", "same", "open"}


def test_the_correction_only_opens_verdicts():
    small = Difference(Estimate(0.004), p=1e-9, p_same=0.04)
    assert judge_alone(small) == "same"
    assert judge({"a": small, "b": Difference(Estimate(0.0), 1.0)})["a"] == "open"


@pytest.mark.parametrize(
    ("value", "shared", "bounded", "size"),
    [
        (1, 0, False, 16),
        (1, 0.45, False, 64),
        (1, 0.6, False, math.inf),
        (1, 0.6, True, 16),
        (0, 0, False, 64),
    ],
)
def test_the_fleet_that_would_settle_a_difference(value, shared, bounded, size):
    # A deviation of 1 between pairs: 8 of them reach 0.84, 16 reach 0.53, and 32 reach 0.36.
    assert Mean(value, 4, 0.5, 0, shared, 1e9, bounded).fleet_to_settle(0.5) == size


def test_plausible_means_spread_as_students_interval_does():
    first, second = np.random.default_rng(0).normal(size=(2, 6))
    columns = [dict(enumerate(map(Estimate, each))) for each in (first, first + second)]
    gaps = np.diff(plausible_means(columns))
    expected = stats.ttest_1samp(second, 0).confidence_interval()
    assert np.quantile(gaps, [0.025, 0.975]) == pytest.approx(expected, abs=0.1)
