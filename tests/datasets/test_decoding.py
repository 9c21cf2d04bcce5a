import concurrent.futures
import os
import types

import numpy as np
import pytest
from PIL import Image

from jaxdgp.data.images import decoding, pixels, spool
from jaxdgp.data.images.geometry import rotate
from jaxdgp.data.readers.collection import picture_files
from jaxdgp.errors import InputError
from jaxdgp.storage.files import cache_folder
from tests.datasets.support import examples, write_tree


@pytest.fixture
def pictures(tmp_path):
    names = write_tree(tmp_path, *examples(each=20))
    return picture_files(tmp_path, names, [tmp_path / name for name in names])


def test_decodes_once_into_a_private_memory_map(pictures, monkeypatch):
    first = decoding.decode_cached(pictures, 64)
    assert isinstance(first.images, np.memmap)
    assert (first.images[..., 0] == examples(each=20)[0][first.order]).all()
    assert cache_folder().stat().st_mode & 0o077 == 0
    monkeypatch.delattr(pixels, "read")
    assert (decoding.decode_cached(pictures, 64).images == first.images).all()


def test_a_changed_file_is_noticed_even_with_its_old_size_and_date(tmp_path):
    file = tmp_path / "a.bmp"
    pictures = picture_files(tmp_path, ["a"], [file])
    for shade in (10, 200):
        Image.new("L", (4, 4), shade).save(file)
        os.utime(file, (0, 0))
        assert (decoding.decode_cached(pictures, 64).images == shade).all()
    assert len(list(cache_folder().rglob("*.npy"))) == 2  # The stale version has gone.


def test_a_damaged_cache_is_made_again(pictures):
    images = decoding.decode_cached(pictures, 64).images
    expected, file = np.array(images), images.filename
    del images
    os.truncate(file, 500)
    assert (decoding.decode_cached(pictures, 64).images == expected).all()


def test_mixed_sizes_and_colours_share_one_shape(pictures):
    large = np.random.default_rng(0).integers(0, 256, (50, 90, 3), np.uint8)
    Image.fromarray(large).save(pictures.files[0])
    images, order, *_ = decoding.decode_cached(pictures, 32)
    assert images.shape == (120, 32, 32, 3)
    for row, mode in ((0, "RGB"), (1, "L")):
        with Image.open(pictures.files[row]) as image:
            assert image.mode == mode
            expected = image.resize((32, 32), Image.Resampling.BILINEAR).convert("RGB")
        assert (images[order == row] == np.asarray(expected)).all()


def test_all_unreadable_images_are_listed_and_nothing_is_cached(pictures):
    for row in (3, 70, 119):
        pictures.files[row].write_bytes(b"")
    with pytest.raises(InputError, match="3 of the 120 images") as error:
        decoding.decode_cached(pictures, 64)
    assert all(pictures.names[row] in str(error.value) for row in (3, 70, 119))
    assert not [path for path in cache_folder().rglob("[!.]*") if path.is_file()]


def test_a_cache_that_cannot_be_written_says_how_to_move_it(pictures):
    (cache_folder() / "decoded").write_text("a file in the way")
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        decoding.decode_cached(pictures, 64)


def test_large_derived_images_stay_on_the_disk(pictures, monkeypatch):
    images = decoding.decode_cached(pictures, 64).images
    assert decoding.derive(images, np.arange(120)) is images
    monkeypatch.setattr(decoding, "_BYTES_IN_MEMORY", 0)
    for angles in ([90, 0, 180], [0, 90, 90]):
        derived = decoding.derive(images, np.array([5, 5, 2]), rotate, np.array(angles))
        assert isinstance(derived, np.memmap)
        for result, row, angle in zip(derived, (5, 5, 2), angles, strict=True):
            assert (result == np.rot90(images[row], angle // 90)).all()


@pytest.mark.parametrize("decode", [decoding.decode_cached, decoding.decode_readable])
def test_stopped_decoding_goes_on_where_it_stopped(decode, pictures, monkeypatch):
    monkeypatch.setattr(spool, "_PICTURES_BETWEEN_SAVES", 25)
    real, asked = pixels.read, []

    def stop(picture, *more):
        if picture == pictures.files[80]:
            raise KeyboardInterrupt
        return real(picture, *more)

    monkeypatch.setattr(pixels, "read", stop)
    with pytest.raises(KeyboardInterrupt):
        decode(pictures, 16)
    (log,) = cache_folder().rglob("*.log")
    log.write_bytes(log.read_bytes()[:-1])  # The third save was cut short.
    monkeypatch.setattr(pixels, "read", lambda *given: asked.append(given[0]) or real(*given))
    result = decode(pictures, 16)
    images, order, *_ = result if decode is decoding.decode_cached else result[0]
    assert set(asked) == set(pictures.files[50:])
    assert (images[..., 0] == examples(each=20)[0][order]).all()


def test_workers_that_start_together_decode_once(pictures, monkeypatch):
    real, asked = pixels.read, []
    monkeypatch.setattr(pixels, "read", lambda *given: asked.append(given[0]) or real(*given))
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: decoding.decode_readable(pictures, 16)[0], range(3)))
    assert len(asked) == 120
    assert all((each.images[..., 0] == examples(each=20)[0]).all() for each in results)


def test_a_disk_that_is_too_small_is_refused_before_decoding(pictures, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: types.SimpleNamespace(free=10**9))
    monkeypatch.delattr(pixels, "read")
    with pytest.raises(InputError, match=r"need 6.0 GB, and 1.0 GB are free.*XDG_CACHE_HOME"):
        decoding.decode_readable(pictures, 4096)
