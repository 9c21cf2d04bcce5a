import numpy as np
import pytest

from jaxdgp.data.splits import link, split_rows


def test_link_follows_chains():
    patients, objects = np.array(list("ppqrrs")), np.array([1, 2, 2, 3, 4, 5])
    assert link(6, [patients, None, objects]).tolist() == [0, 0, 0, 1, 1, 2]
    assert link(3, [None]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_splits_are_stratified_by_domain_and_class(seed):
    rng = np.random.default_rng(seed)
    domains, labels = (
        rng.choice(list("abc"), 900, p=[0.7, 0.2, 0.1]),
        rng.choice(3, 900, p=[0.6, 0.3, 0.1]),
    )
    splits = split_rows(domains, labels, np.arange(900), seed, 0.1, 0.3)
    for domain in "abc":
        for label in range(3):
            cell = splits[(domains == domain) & (labels == label)]
            for split, share in (("train", 0.6), ("val", 0.1), ("test", 0.3)):
                assert abs(np.count_nonzero(cell == split) - share * len(cell)) <= 2


@pytest.mark.parametrize("seed", range(10))
def test_a_patient_stays_on_one_side(seed):
    rng = np.random.default_rng(seed)
    patients, domains, labels = (
        rng.integers(0, 300, 900),
        rng.choice(list("ab"), 900),
        rng.choice(2, 900),
    )
    splits = split_rows(domains, labels, link(900, [patients]), seed, 0.2, 0.2)
    assert all(len(set(splits[patients == patient])) == 1 for patient in set(patients))
    assert np.mean(splits == "train") == pytest.approx(0.6, abs=0.02)


def test_a_domains_split_depends_on_the_seed_and_not_on_other_domains():
    domains, labels = np.repeat(["a", "b"], 50), np.arange(100) % 2
    both = split_rows(domains, labels, np.arange(100), 0, 0.2, 0.2)[50:]
    alone = [split_rows(domains[50:], labels[50:], np.arange(50), s, 0.2, 0.2) for s in (0, 1)]
    assert (both == alone[0]).all()
    assert (both != alone[1]).any()


@pytest.mark.parametrize(
    ("count", "expected"),
    [(1, "train"), (2, "train val"), (3, "test train val"), (4, "test train train val")],
)
def test_tiny_domains_fill_the_splits_in_order_of_need(count, expected):
    splits = split_rows(np.full(count, "a"), np.arange(count) % 2, np.arange(count), 0, 0.2, 0.2)
    assert sorted(splits) == expected.split()


def test_a_class_of_one_row_is_trained_on():
    labels = np.array([0] * 40 + [1])
    for seed in range(10):
        assert split_rows(np.full(41, "a"), labels, np.arange(41), seed, 0.2, 0.2)[-1] == "train"
