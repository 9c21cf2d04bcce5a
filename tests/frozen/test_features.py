import dataclasses
import json
import shutil
import threading

import jax
import numpy as np
import pytest

from jaxdgp.config.defaults import section_defaults
from jaxdgp.data.transforms.images import prepare
from jaxdgp.errors import InputError, RunFailed
from jaxdgp.models.frozen import features
from jaxdgp.models.frozen.extractor import Extractor, View, get_extractor
from jaxdgp.models.frozen.features import features_of
from jaxdgp.models.nn.classifier import build_model, init_variables
from jaxdgp.storage import files
from jaxdgp.types import Dataset, ImageFormat
from tests.models.checkpoints import write_dinov2
from tests.support import finish, start_python

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 14, 14, 3), np.uint8)


def dataset_of(images, **fields):
    count = len(images)
    return Dataset(
        inputs=images,
        labels=np.arange(count) % 2,
        domains=np.full(count, "a"),
        splits=np.full(count, "train"),
        ids=np.arange(count),
        class_names=("no", "yes"),
        sources=("a",),
        targets=(),
        **{"image": ImageFormat(mean=(0.5,), std=(0.3,)), **fields},
    )


SPEC = dataset_of(IMAGES).spec


def section(checkpoint, **keys):
    config = section_defaults("model", "vit")
    config.update({"pretrained": checkpoint, "freeze": "backbone", **keys})
    return config


class Counting(Extractor):
    """Takes 8 images to a piece, and counts them. ``before`` runs ahead of each piece."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.batch, self.computed, self.before = 2 * jax.local_device_count(), 0, lambda: None

    def __call__(self, images, *rest):
        self.before()
        self.computed += len(images)
        return super().__call__(images, *rest)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_dinov2(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="module")
def loaded(checkpoint):
    return Counting(section(checkpoint), SPEC)


@pytest.fixture(scope="module")
def expected(checkpoint):
    """From the whole model, in one batch."""
    model = build_model(section(checkpoint), SPEC)
    variables = init_variables(model, section(checkpoint), SPEC, 1)
    apply = jax.jit(lambda x: model.apply(variables, prepare(x, SPEC.image), False).features)
    return np.asarray(apply(IMAGES))


@pytest.fixture
def extractor(loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "cache_folder", lambda: tmp_path / "jaxdgp")
    monkeypatch.setattr(features, "_PIECE_IMAGES", 8)
    monkeypatch.setattr(features, "_SECONDS_BETWEEN_LOOKS", 0.01)
    loaded.computed, loaded.before = 0, lambda: None
    return loaded


def assert_same(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_image_is_computed_once_whatever_its_row_or_dataset(extractor, expected):
    assert np.ptp(expected, axis=0).min() > 1e-3
    rows = np.array([7, 3, 3, 30, 12])
    assert_same(features_of(dataset_of(IMAGES), extractor, rows), expected[rows])
    assert extractor.computed == 4
    order = np.random.default_rng(0).permutation(80) % 40
    assert_same(features_of(dataset_of(IMAGES[order]), extractor), expected[order])
    assert_same(features_of(dataset_of(IMAGES[:9]), extractor), expected[:9])
    assert extractor.computed == 40
    assert features_of(dataset_of(IMAGES), extractor, rows[:0]).shape == (0, 8)
    changed = IMAGES.copy()
    changed[5, -1, -1, -1] ^= 1
    features_of(dataset_of(changed), extractor)
    assert extractor.computed == 41


@pytest.mark.parametrize("count", [0, 1, 17, 40])
@pytest.mark.parametrize("threads", [1, 3])
def test_features_do_not_depend_on_how_images_are_dealt_to_calls(
    extractor, expected, monkeypatch, threads, count
):
    monkeypatch.setenv("PJRT_NPROC", str(threads))
    assert_same(extractor(IMAGES[:count]), expected[:count])


def test_inputs_with_a_digest_are_read_only_once(extractor, expected, monkeypatch):
    features_of(dataset_of(IMAGES, inputs_digest="one"), extractor)
    backwards = dataset_of(IMAGES[::-1], inputs_digest="another")
    assert_same(features_of(backwards, extractor), expected[::-1])
    monkeypatch.delattr(Dataset, "take")
    assert_same(features_of(dataset_of(IMAGES, inputs_digest="one"), extractor), expected)


def test_a_stopped_pass_goes_on(extractor, expected):
    def stop():
        if extractor.computed == 16:
            raise KeyboardInterrupt

    extractor.before = stop
    with pytest.raises(KeyboardInterrupt):
        features_of(dataset_of(IMAGES), extractor)
    extractor.before = lambda: None
    assert_same(features_of(dataset_of(IMAGES), extractor), expected)
    assert extractor.computed == 40


def test_damage_is_computed_again_and_nothing_else(extractor, expected, tmp_path, caplog):
    features_of(dataset_of(IMAGES), extractor)
    cut, empty, flipped, *_ = sorted(tmp_path.rglob("*.npz"))
    cut.write_bytes(cut.read_bytes()[:300])
    empty.write_bytes(b"")
    data = bytearray(flipped.read_bytes())
    data[data.index(b"features.npy") + 200] ^= 1
    flipped.write_bytes(data)
    for _ in range(2):
        assert_same(features_of(dataset_of(IMAGES), extractor), expected)
        assert extractor.computed == 40 + 24
        assert caplog.text.count("computed again") == 3


def test_two_callers_share_the_work(extractor, expected, tmp_path):
    found, theirs = [], threading.Event()
    other = threading.Thread(
        target=lambda: found.append(features_of(dataset_of(IMAGES), extractor))
    )

    def hold_the_first_piece():
        if threading.current_thread() is not other:
            other.start()
            assert theirs.wait(60)
        elif extractor.computed == 24:
            theirs.set()

    extractor.before = hold_the_first_piece
    assert_same(features_of(dataset_of(IMAGES), extractor), expected)
    other.join()
    assert_same(found[0], expected)
    assert extractor.computed == 40
    assert not list(tmp_path.rglob("*.lock"))


def test_a_view_follows_the_image_and_its_number(extractor, expected):
    def noisy(key, image):
        return image + jax.random.normal(key, image.shape)

    first, second = (
        features_of(dataset_of(IMAGES), extractor, view=View("noise", n, noisy)) for n in (0, 1)
    )
    assert_same(extractor(IMAGES[:4:-1], View("noise", 1, noisy)), second[:4:-1])
    for other in (second, expected):
        assert np.abs(first - other).max(1).min() > 1e-3
    mirror = View("mirror", 0, lambda key, image: image[:, ::-1])
    mirrored = features_of(dataset_of(IMAGES[:, :, ::-1]), extractor, view=mirror)
    assert_same(mirrored, expected)
    assert_same(features_of(dataset_of(IMAGES), extractor), expected)


def test_the_digest_is_of_all_that_features_depend_on(checkpoint, loaded, tmp_path):
    def digest(config, **image):
        spec = dataclasses.replace(SPEC, image=dataclasses.replace(SPEC.image, **image))
        return get_extractor(config, spec).digest

    copy = shutil.copytree(checkpoint, tmp_path / "copy")
    assert digest(section(str(copy), neck=(4,))) == loaded.digest
    assert get_extractor(section(str(copy)), SPEC) is get_extractor(section(str(copy)), SPEC)
    found = {loaded.digest, digest(section(checkpoint), size=21)}
    found.add(digest(section(write_dinov2(copy, seed=1))))
    found.add(digest(section(write_dinov2(copy, num_attention_heads=4))))
    write_dinov2(copy)
    (copy / "preprocessor_config.json").write_text(json.dumps({"image_mean": 0, "image_std": 1}))
    assert len(found | {digest(section(str(copy)))}) == 5


def test_refusals(extractor, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"hold vit at random weights.*model.pretrained"):
        get_extractor(section(None), SPEC)
    with pytest.raises(RunFailed, match="gives NaN or infinity for '"):
        features_of(dataset_of(IMAGES), extractor, view=View("nan", 0, lambda _, x: x * np.nan))
    assert not list(tmp_path.rglob("*.npz"))
    (tmp_path / "file").touch()
    monkeypatch.setattr(files, "cache_folder", lambda: tmp_path / "file")
    extractor.computed = 0
    with pytest.raises(InputError, match=r"Cannot keep features in.*XDG_CACHE_HOME"):
        features_of(dataset_of(IMAGES), extractor)
    assert extractor.computed == 0


KILLED = """
import os, pathlib, signal, sys
from tests.frozen.test_features import *
files.cache_folder, features._PIECE_IMAGES = lambda: pathlib.Path(sys.argv[2]), 8
extractor = Counting(section(sys.argv[1]), SPEC)
extractor.before = lambda: extractor.computed == 16 and os.kill(os.getpid(), signal.SIGKILL)
features_of(dataset_of(IMAGES), extractor)
"""


@pytest.mark.slow
def test_a_killed_process_of_two_devices_leaves_its_work(extractor, expected, checkpoint, tmp_path):
    finish(start_python("-c", KILLED, checkpoint, tmp_path / "jaxdgp", devices=2), status=-9)
    assert list(tmp_path.rglob("*.lock"))
    assert_same(features_of(dataset_of(IMAGES), extractor), expected)
    assert extractor.computed == 24


def test_full_precision_gets_a_program_of_its_own(tmp_path):
    extractor, traced = Extractor(section(write_dinov2(tmp_path)), SPEC), []
    view = View("spy", 0, lambda _, x: traced.append(jax.config.jax_default_matmul_precision) or x)
    for precision in (None, "highest", None):
        with jax.default_matmul_precision(precision):
            extractor(IMAGES[:2], view)
    assert traced == [None, "highest"]
