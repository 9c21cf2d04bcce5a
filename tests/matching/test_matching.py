import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from jaxdgp import matching
from jaxdgp.methods.matching import by_class
from tests.support import plain_ranks


@pytest.mark.parametrize("seed", range(3))
def test_ranks_agree_with_scipy_ties_included(seed):
    rng = np.random.default_rng(seed)
    # Small whole numbers tie often, and exactly. There are more rows than one block holds.
    queries, matches = rng.integers(4, size=(2, 1700, 3)).astype(np.float32)
    labels = rng.integers(3, size=1700)
    expected = plain_ranks(queries, matches, labels)
    np.testing.assert_array_equal(matching.match_ranks(queries, matches, labels), expected)


def test_nearest_matches_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    queries, candidates = rng.normal(size=(50, 5)) + 100, rng.normal(size=(70, 5)) + 100
    ours, theirs = rng.integers(3, size=50), rng.integers(2, size=70)
    found = np.asarray(matching.nearest_matches(queries, candidates, ours, theirs))
    for label in (0, 1):
        pool = np.flatnonzero(theirs == label)
        search = NearestNeighbors(n_neighbors=1).fit(candidates[pool])
        nearest = search.kneighbors(queries[ours == label], return_distance=False)[:, 0]
        np.testing.assert_array_equal(found[ours == label], pool[nearest])
    assert (found[ours == 2] == -1).all()


@pytest.mark.parametrize("costly", [0, 2**28], ids=["hardly padded", "padded"])
@pytest.mark.parametrize("offset", [0, 1000])
def test_ranks_are_those_of_float64_however_far_from_the_origin(offset, costly, monkeypatch):
    monkeypatch.setattr(by_class, "_COSTLY_PRODUCT", costly)
    rng = np.random.default_rng(0)
    queries, matches = (rng.normal(size=(2, 205, 16)) + offset).astype(np.float32)
    labels = rng.integers(3, size=205)
    ranks, chance = by_class.ranks_by_class(queries, matches, labels)
    errors = np.abs(ranks - plain_ranks(queries, matches, labels))
    # Far out, float32 may swap two rivals that are all but tied.
    assert errors.max() <= bool(offset)
    assert errors.mean() < 0.03
    np.testing.assert_array_equal(chance, (np.bincount(labels)[labels] + 1) / 2)


def test_equal_outputs_tie_exactly():
    rng = np.random.default_rng(0)
    few = rng.normal(5, 1, (4, 33)).astype(np.float32)
    queries, matches = few[rng.integers(4, size=(2, 300))]
    labels = rng.integers(2, size=300)
    ranks, _ = by_class.ranks_by_class(queries, matches, labels)
    np.testing.assert_array_equal(ranks, plain_ranks(queries, matches, labels))
