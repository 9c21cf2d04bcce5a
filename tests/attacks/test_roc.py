import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from jaxdgp.attacks import roc_curve

ROWS = st.lists(
    st.tuples(
        st.integers(-3, 3).map(float) | st.floats(-1e6, 1e6, allow_subnormal=False),
        st.booleans(),
        st.floats(0.1, 5),
    ),
    min_size=2,
    max_size=60,
).filter(lambda rows: len({member for _, member, _ in rows}) == 2)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(ROWS, st.booleans(), st.sampled_from([0.001, 0.1, 0.25, 0.5]))
def test_curve_and_auc_equal_scikit_learns_with_ties(rows, weighted, rate):
    scores, member, weights = map(np.array, zip(*rows, strict=True))
    weights = weights if weighted else None
    roc = roc_curve(scores, member, weights)
    fpr, tpr, cuts = metrics.roc_curve(
        member, scores, sample_weight=weights, drop_intermediate=False
    )
    distinct = np.r_[True, roc.thresholds[1:] != roc.thresholds[:-1]]
    np.testing.assert_allclose(np.array(roc)[:, distinct], [fpr, tpr, cuts], atol=1e-12)
    assert roc.auc() == pytest.approx(metrics.roc_auc_score(member, scores, sample_weight=weights))
    assert roc.at(rate).tpr == pytest.approx(tpr[fpr <= rate + 1e-12].max())
    assert roc.advantage() == pytest.approx((tpr - fpr).max())


def test_known_answer():
    roc = roc_curve([0.9, 0.8, 0.4, 0.7, 0.3, 0.2], [1, 1, 1, 0, 0, 0])
    assert roc.auc() == pytest.approx(8 / 9)
    assert roc.advantage() == pytest.approx(2 / 3)


def test_equal_scores_tell_nothing():
    roc = roc_curve(np.ones(10), np.arange(10) < 4)
    assert (roc.auc(), roc.advantage()) == (0.5, 0)
    assert [roc.at(rate).tpr for rate in (0.001, 0.5, 0.99, 1)] == [0, 0, 0, 1]


def test_jit_and_vmap_with_padding():
    rng = np.random.default_rng(0)
    scores, member = rng.integers(9, size=(3, 40)).astype(float), rng.random((3, 40)) < 0.5
    mask = np.broadcast_to(np.arange(40) < 30, (3, 40))

    def statistics(*arrays):
        roc = roc_curve(*arrays)
        return roc.auc(), roc.at(0.25).tpr

    expected = [statistics(s[:30], m[:30]) for s, m in zip(scores, member, strict=True)]
    found = jax.jit(jax.vmap(statistics))(scores, member, mask)
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-5)
