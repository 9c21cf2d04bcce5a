import jax
import numpy as np
import pytest
import scipy.ndimage
from PIL import Image

from jaxdgp.data.images.geometry import crop_and_mirror, rotate
from jaxdgp.data.load import describe, domain_names
from jaxdgp.data.readers.idx import read_training_set
from jaxdgp.data.transforms.images import augment
from jaxdgp.errors import InputError
from tests.datasets.support import load, section


@pytest.mark.parametrize("angle", [0, 15, 45, 90, 200.5, -30])
@pytest.mark.parametrize("shape", [(28, 28, 1), (9, 14, 3)])
def test_rotation_is_scipys(angle, shape):
    images = np.random.default_rng(0).integers(0, 256, (5, *shape), np.uint8)
    expected = scipy.ndimage.rotate(
        images.astype(float), angle, (1, 2), reshape=False, order=1, mode="grid-constant"
    )
    assert np.abs(rotate(images, angle) - expected).max() <= 0.501


def test_rotation_turns_the_way_pillow_does():
    image = np.pad(np.random.default_rng(0).integers(0, 256, (12, 12), np.uint8), 8)
    expected = np.asarray(Image.fromarray(image).rotate(30, Image.Resampling.BILINEAR), int)
    assert np.abs(rotate(image[None, ..., None], 30)[0, ..., 0] - expected).max() <= 1


@pytest.mark.parametrize("shape", [(28, 28, 1), (9, 14, 1)])
def test_the_hosts_crop_is_the_devices(shape):
    images, key = (
        np.random.default_rng(0).integers(0, 256, (50, *shape), np.uint8),
        jax.random.key(0),
    )
    cropped = crop_and_mirror(images, np.asarray(jax.random.uniform(key, (5, 50)), float))
    # Pillow rounds after each axis.
    assert np.abs(cropped - augment(key, images.astype(np.float32), flip=True)).max() <= 1.01


def by_object(dataset, domain):
    rows = np.flatnonzero((dataset.domains == domain) & (dataset.splits != "permuted"))
    return rows[np.argsort(dataset.objects[rows])]


def test_digits_show_every_object_in_every_domain():
    dataset = load("digits")
    upright, turned = by_object(dataset, "0"), by_object(dataset, "90")
    assert dataset.inputs.shape == (7 * 1650, 16, 16, 1)
    assert [len(dataset.rows("15", s)) for s in ("train", "val", "test")] == [750, 150, 750]
    assert len(set(dataset.objects[upright])) == 1650
    assert (np.rot90(dataset.inputs[upright], axes=(1, 2)) == dataset.inputs[turned]).all()
    assert (dataset.splits[upright] == dataset.splits[by_object(dataset, "45")]).all()
    assert dataset.spec.has_objects
    assert describe(dataset).splitlines()[2].split()[:5] == ["15", "source", "750", "150", "750"]


def test_rows_in_the_same_place_are_not_the_same_object():
    dataset = load("digits")
    first, second = (dataset.objects[dataset.rows(name, "train")] for name in ("15", "30"))
    assert np.count_nonzero(first == second) <= 6  # One is expected by chance.


def test_sources_depend_on_the_seed_and_not_on_the_targets():
    one, other = load("digits", per_domain=50), load("digits", per_domain=50, targets=("7.5",))
    for column in ("inputs", "labels", "splits", "ids"):
        assert (getattr(one, column)[:550] == getattr(other, column)[:550]).all()
    assert set(load("digits", per_domain=50, seed=1).objects) != set(one.objects)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"targets": ("left",)}, "Unknown domain 'left'.*angle"),
        ({"targets": ("inf",)}, "Unknown domain 'inf'"),
        ({"targets": ("15",)}, "target '15' is also a source"),
        ({"targets": ("375.0",)}, "'15' and '375.0' are one angle"),
        ({"sources": ("15", "15")}, "twice"),
        ({"targets": ()}, "data.targets is empty"),
        ({"per_domain": 818}, "from 10 to 817, not 818"),
        ({"per_domain": 0}, "data.per_domain"),
        ({"target_objects": "frsh"}, "Did you mean 'fresh'"),
        ({"image_size": 0}, "data.image_size"),
    ],
)
def test_bad_keys_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        load("digits", **keys)


def test_the_most_objects_allowed_fill_every_split():
    assert len(load("digits", per_domain=817, sources=("15",)).rows("15", "test")) == 817


def test_domain_names():
    assert domain_names(section("digits", sources=("5", "10"), targets=("0",))) == ("5", "10", "0")


@pytest.mark.parametrize(
    ("name", "folder", "first_labels"),
    [
        ("rotated_mnist", "mnist", [5, 0, 4, 1, 9]),
        ("rotated_fashion", "fashion_mnist", [9, 0, 0, 3, 0]),
    ],
)
def test_the_real_files(data_dir, name, folder, first_labels):
    images, labels = read_training_set(folder)
    assert labels[:5].tolist() == first_labels
    dataset = load(name, per_domain=100)
    rows = by_object(dataset, "0")
    assert (dataset.inputs[rows] == images[dataset.objects[rows]]).all()
    assert (dataset.labels == labels[dataset.objects]).all()


def test_augmented_sources_change_in_every_split_and_targets_in_none(data_dir):
    plain, augmented = (
        load("rotated_fashion", per_domain=100, augment_sources=flag) for flag in (False, True)
    )
    changed = (plain.inputs != augmented.inputs).any((1, 2, 3))
    assert (changed == np.isin(plain.domains, plain.sources)).all()
    assert (plain.ids == augmented.ids).all()
    fewer = load("rotated_fashion", per_domain=100, augment_sources=True, sources=("30",))
    assert (fewer.inputs[fewer.domains == "30"] == augmented.inputs[plain.domains == "30"]).all()


def test_colours(data_dir):
    dataset, grey = (
        load("colored_rotated_mnist", per_domain=500),
        load("rotated_mnist", per_domain=500),
    )
    coloured, permuted = dataset.attributes["color"] == 1, dataset.splits == "permuted"
    assert coloured.mean() == pytest.approx(0.7, abs=0.02)
    agree = coloured[by_object(dataset, "15")] == coloured[by_object(dataset, "30")]
    assert agree.mean() == pytest.approx(0.7**2 + 0.3**2, abs=0.05)
    white = np.flatnonzero(~coloured & ~permuted)
    assert (dataset.inputs[white] == grey.inputs[white]).all()

    def colour(label, rows):
        return dataset.inputs[coloured & rows & (dataset.labels == label)].max((0, 1, 2)).tolist()

    red, blue, cyan = [255, 0, 0], [0, 0, 255], [0, 255, 255]
    assert [colour(label, ~permuted) for label in (0, 1, 9)] == [red, blue, cyan]
    assert [colour(label, permuted) for label in (0, 8, 9)] == [blue, cyan, red]
    assert set(dataset.domains[permuted]) == {"0", "90"}
    assert set(dataset.objects[permuted]) == set(dataset.objects[dataset.rows("0", "test")])
