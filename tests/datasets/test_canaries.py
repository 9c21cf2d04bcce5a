import dataclasses

import numpy as np
import pytest

from jaxdgp.data.canaries import plant_canaries
from jaxdgp.data.load import describe, load_dataset
from jaxdgp.errors import InputError
from jaxdgp.evaluation.references import reference_members
from jaxdgp.types import CANARY
from tests.support import tiny_config


@pytest.fixture(scope="module")
def plain():
    return load_dataset(tiny_config(data__per_domain=200).data)


def is_canary(dataset):
    return np.isin(dataset.splits, CANARY)


def test_a_canary_is_an_object_with_one_wrong_label_and_one_coin(plain):
    data = load_dataset(tiny_config(data__per_domain=200, data__canaries=100).data)
    chosen = is_canary(data)
    kinds = set(zip(*(c[chosen] for c in (data.objects, data.labels, data.splits)), strict=True))
    assert len(kinds) == len(set(data.objects[chosen])) == 100
    np.testing.assert_array_equal(np.isin(data.objects, data.objects[chosen]), chosen)
    np.testing.assert_array_equal(data.labels != plain.labels, chosen)
    np.testing.assert_array_equal(data.splits[~chosen], plain.splits[~chosen])
    assert set(plain.splits[chosen]) == {"train", "test"}
    trained = data.training_rows()
    assert set(data.splits[trained]) == {"train", "canary_train"}
    assert set(data.domains[trained]) == set(data.sources)
    assert "500 rows of canaries" in describe(data)
    assert "At 25.0% they are label noise" in data.notes[-1]


def test_a_copied_canary_is_a_record_of_its_own_and_leaves_its_original(plain):
    keys = {"data__per_domain": 200, "data__canaries": 20, "data__canary_copies": True}
    data, count = load_dataset(tiny_config(**keys).data), len(plain.labels)
    np.testing.assert_array_equal(np.flatnonzero(is_canary(data)), count + np.arange(60))
    for column in ("inputs", "labels", "splits", "objects"):
        np.testing.assert_array_equal(getattr(data, column)[:count], getattr(plain, column))
    originals = {
        image.tobytes(): label for image, label in zip(plain.inputs, plain.labels, strict=True)
    }
    for image, label in zip(data.inputs[count:], data.labels[count:], strict=True):
        assert originals[image.tobytes()] != label
    assert len(set(data.objects[count:]) - set(plain.objects)) == 20
    assert len(set(data.ids)) == count + 60
    first, second = reference_members(data, 2, 0)[:, count:]
    assert (first != second).all()


def test_coins_are_tossed_and_owe_nothing_to_the_split(plain):
    heads, stayed = [], []
    for seed in range(60):
        data = plant_canaries(plain, 100, seed)
        rows = is_canary(data) & (data.domains == "15")
        heads.append(np.sum(data.splits[rows] == "canary_train"))
        stayed += list((data.splits[rows] == "canary_train") == (plain.splits[rows] == "train"))
    # Dealt in turn, or by class, the number of heads would hardly vary.
    assert (np.mean(heads), np.std(heads)) == pytest.approx((50, 5), abs=1.5)
    assert np.mean(stayed) == pytest.approx(0.5, abs=0.02)


def test_more_canaries_keep_the_earlier_ones(plain):
    few, more = (plant_canaries(plain, count, 3) for count in (4, 40))
    for column in ("labels", "splits"):
        np.testing.assert_array_equal(*(getattr(d, column)[is_canary(few)] for d in (few, more)))
    assert "noise" not in few.notes[-1]


def test_references_toss_their_own_coins_and_a_complement_flips_them(plain):
    data = plant_canaries(plain, 200, 0)
    member, in_sources = reference_members(data, 6, 0), np.isin(data.domains, data.sources)
    assert not member[:, ~in_sources].any()
    rows = np.flatnonzero(is_canary(data) & in_sources)
    coins = member[:, rows[np.argsort(data.objects[rows])]].reshape(6, 200, 3)
    assert (coins == coins[..., :1]).all()
    assert (coins[::2] != coins[1::2]).all()
    tosses = np.vstack([member[::2, rows], data.splits[rows] == "canary_train"])
    assert np.abs(np.corrcoef(tosses) - np.eye(4)).max() < 0.25


def test_a_patient_is_a_canary_whole_unless_validation_or_another_patient_shares_in_it(plain):
    groups = plain.objects // 3
    shared = plain.objects[plain.splits == "train"][0]
    groups[np.flatnonzero(plain.objects == shared)[0]] = -1
    barred = np.isin(groups, [*groups[plain.splits == "val"], -1, shared // 3])
    given = dataclasses.replace(plain, groups=groups)
    data = plant_canaries(given, len(set(groups[~barred])) - 1, 0)
    chosen = is_canary(data)
    assert not (chosen & barred).any()
    assert len(set(zip(groups[chosen], data.splits[chosen], strict=True))) == len(
        set(groups[chosen])
    )
    np.testing.assert_array_equal(data.labels != plain.labels, np.isin(groups, groups[chosen]))


@pytest.mark.parametrize(
    ("count", "message"),
    [(-1, "at least 0"), (400, "have 400 objects"), (399, "no other rows left")],
)
def test_a_count_that_the_data_cannot_give_is_refused(plain, count, message):
    with pytest.raises(InputError, match=message):
        plant_canaries(plain, count, 0)
