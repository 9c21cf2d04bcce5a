import numpy as np
import pytest
from scipy import stats

from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.ranking import Ranking


def test_independent_rows_give_wilsons_interval():
    found = intervals.mean(np.arange(5000) < 400, np.arange(5000)).measure("")
    expected = stats.binomtest(400, 5000).proportion_ci(method="wilson")
    assert (found.ci_low, found.ci_high) == pytest.approx(tuple(expected), abs=1e-5)


def test_copies_of_an_object_add_no_certainty():
    rng = np.random.default_rng(0)
    columns = rng.integers(20, size=200) * 1.0, rng.choice([-1.0, 1.0], 200), np.arange(200)
    once, often = (Ranking(*(np.repeat(c, n) for c in columns)).auc() for n in (1, 5))
    assert often.measure("")[1:4] == pytest.approx(once.measure("")[1:4])


def test_the_variance_of_the_auc_is_delongs():
    rng = np.random.default_rng(0)
    scores, member = rng.integers(9, size=300) * 1.0, rng.random(300) < 0.4
    wins = (np.sign(scores[member, None] - scores[~member]) + 1) / 2
    expected = wins.mean(1).var() / member.sum() + wins.mean(0).var() / (~member).sum()
    found = Ranking(scores, 2.0 * member - 1, np.arange(300)).auc()
    assert found.errors @ found.errors == pytest.approx(expected)


def test_a_perfect_result_on_few_rows_has_a_wide_interval():
    assert intervals.mean(np.ones(6), np.arange(6)).measure("").ci_low < 0.6


def test_intervals_cover_a_real_leak_of_known_size():
    member, units = np.arange(4000) < 2000, np.arange(4000) // 5
    auc, tpr = stats.norm.cdf(1.5 / 2**0.5), stats.norm.sf(stats.norm.isf(0.01) - 1.5)
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        noise = 0.8**0.5 * rng.normal(size=800)[units] + 0.2**0.5 * rng.normal(size=4000)
        ranking = Ranking(noise + 1.5 * member, 2.0 * member - 1, units)
        area, rate = ranking.auc().measure(""), ranking.tpr(0.01)
        covered.append([area.ci_low <= auc <= area.ci_high, rate.low <= tpr <= rate.high])
    assert (np.abs(np.mean(covered, 0) - 0.945) <= 0.045).all()
