import numpy as np
import pytest

from jaxdgp.methods.phases import pairing
from jaxdgp.methods.phases.phase import Draw, Sources


def uneven(seed):
    """Three domains of different sizes that hold different objects; the last lacks class 2."""
    rng = np.random.default_rng(seed)
    held = [rng.permutation(90)[:size] for size in (80, 50, 30)]
    held[2] = held[2][held[2] % 3 != 2]
    objects = np.concatenate(held)
    domains = np.repeat(range(3), [len(each) for each in held])
    return Sources(labels=objects % 3, domains=domains, objects=objects, num_domains=3), rng


def assert_sound(table, sources):
    for row in table:
        assert len(set(sources.labels[row[row >= 0]])) == 1
        assert (sources.domains[row[row >= 0]] == np.flatnonzero(row >= 0)).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_random_table_shows_every_row_about_equally(seed):
    sources, rng = uneven(seed)
    table = pairing.random_table(sources, rng)
    assert_sound(table, sources)
    assert ((table[:, 2] == -1) == (sources.labels[table[:, 0]] == 2)).all()
    counts = np.bincount(table[table >= 0], minlength=len(sources.labels))
    assert counts.min() == 1
    for cell in np.unique(sources.domains * 3 + sources.labels):
        assert np.ptp(counts[sources.domains * 3 + sources.labels == cell]) <= 1


@pytest.mark.parametrize("fraction", [0.0, 0.5, 1.0])
def test_a_perfect_table_holds_every_row_once(fraction):
    sources, rng = uneven(0)
    table = pairing.perfect_table(sources, rng, fraction)
    assert_sound(table, sources)
    assert sorted(table[table >= 0]) == list(range(len(sources.labels)))
    both = table[(table[:, :2] >= 0).all(1)]
    same = np.mean(sources.objects[both[:, 0]] == sources.objects[both[:, 1]])
    assert same == pytest.approx(fraction, abs=0 if fraction == 1 else 0.2)


def test_an_object_seen_twice_in_a_domain_keeps_both_views():
    domains, objects = np.array([0, 0, 1]), np.array(["p", "p", "p"])
    sources = Sources(labels=np.zeros(3, int), domains=domains, objects=objects, num_domains=2)
    assert pairing.perfect_table(sources, np.random.default_rng(0), 1.0).tolist() == [
        [0, 2],
        [1, -1],
    ]


def test_drawing_with_replacement_leaves_out_a_third():
    domains = np.repeat([0, 1], 3000)
    sources = Sources(labels=np.zeros(6000, int), domains=domains, objects=None, num_domains=2)
    table = pairing.random_table(sources, np.random.default_rng(0), replace=True)
    assert len(set(table[:, 1])) / 3000 == pytest.approx(1 - 1 / np.e, abs=0.02)


def test_nearest_matches_find_the_objects_whatever_the_features_length():
    sources, rng = uneven(1)
    features = rng.normal(size=(90, 8))[sources.objects] * rng.uniform(
        1, 9, (len(sources.labels), 1)
    )
    table = pairing.nearest_table(sources, features.astype(np.float32))
    assert_sound(table, sources)
    findable = np.isin(sources.objects[table[:, 0]], sources.objects[sources.domains == 1])
    assert findable.sum() > 30
    assert (sources.objects[table[findable, 0]] == sources.objects[table[findable, 1]]).all()


def test_an_epoch_covers_the_largest_domain_and_repeats_the_others():
    sources, rng = uneven(2)
    draw = Draw(sources=sources, table=None, steps=10, rows=8, rng=rng, secret_rng=rng)
    counts = np.bincount(pairing.independent_rows(draw).ravel())
    assert (counts[sources.domains == 0] == 1).all()
    assert set(counts[sources.domains == 1]) == {1, 2}
