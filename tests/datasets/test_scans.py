import json
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from jaxdgp.data.images import gdcm_worker, pixels
from jaxdgp.data.images.faults import Unreadable
from jaxdgp.data.images.scans import Window, spanning
from jaxdgp.data.new_inputs import read_inputs
from jaxdgp.errors import InputError
from tests.datasets.support import custom, examples, write_dicom

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
GREYS, LABELS, DOMAINS = examples()
# Soft tissue, in Hounsfield units, with a corner of air.
SLICES = GREYS.astype(np.int16) // 2
SLICES[:, :2, :2] = -1000
SOFT_TISSUE = {"WindowCenter": 40, "WindowWidth": 400}


def store_ct(path, values, site, **tags):
    """Each site's scanner stores the same values in its own way."""
    stored, bits, slope, intercept = {
        "a": ((values + 1024).astype(np.uint16), 12, 1, -1024),
        "b": (((values + 8192) * 2).astype(np.uint16), 16, 0.5, -8192),
        "c": (values, 16, 1, 0),
    }[site]
    tags |= {"Modality": "CT", "RescaleSlope": slope, "RescaleIntercept": intercept}
    return write_dicom(path, stored, bits, **tags)


def write_scans(root, store=store_ct, values=SLICES, suffix="dcm"):
    for index, (label, site) in enumerate(zip(LABELS, DOMAINS, strict=True)):
        (root / site / label).mkdir(parents=True, exist_ok=True)
        store(root / site / label / f"{index}.{suffix}", values[index], site)
    return root


def in_order(dataset):
    return dataset.inputs[np.argsort([int(Path(name).stem) for name in dataset.ids]), ..., 0]


def through(values, black, white):
    return np.rint(np.clip((values - black) / (white - black), 0, 1) * 255)


def near(found, expected):
    return np.abs(found - expected).max() <= 1


def predicted(dataset, path):
    # As a run's folder stores it.
    encoding = json.loads(json.dumps(dataset.encoding))
    return np.concatenate(list(read_inputs(path, dataset.spec, encoding)[1]))


def test_equal_hounsfield_values_give_equal_pixels_however_they_are_stored(tmp_path, caplog):
    dataset = custom(write_scans(tmp_path / "ct"))
    assert "Scans are shown from -1024 to 256" in caplog.text
    assert near(in_order(dataset), through(SLICES, -1024, 256))
    for site in "abc":
        store_ct(tmp_path / f"pair/{site}.dcm", SLICES[0], site)
    assert (predicted(dataset, tmp_path / "pair")[..., 0] == in_order(dataset)[0]).all()


def test_the_window_of_the_files_or_of_the_key_is_dicoms(tmp_path):
    root = write_scans(tmp_path, lambda *given: store_ct(*given, **SOFT_TISSUE))
    record = pydicom.dcmread(root / "c/cat/20.dcm")
    lut = pydicom.pixels.apply_windowing(record.pixel_array, record)
    assert near(in_order(custom(root))[20], through(lut, -32768, 32767))
    assert near(in_order(custom(root)), through(SLICES, -160, 239))
    narrow = custom(root, window=("64", "128"))
    assert near(in_order(narrow), through(SLICES, 0, 127))
    assert (predicted(narrow, root / "c/cat/20.dcm")[0, ..., 0] == in_order(narrow)[20]).all()


def test_ct_sites_whose_files_suggest_different_windows_share_one(tmp_path, caplog):
    windows = {"a": (40, 400), "b": (["300", "0"], ["1000", "80"]), "c": (-600, 1500)}

    def store(path, values, site):
        store_ct(path, values, site, **dict(zip(SOFT_TISSUE, windows[site], strict=True)))

    assert near(in_order(custom(write_scans(tmp_path, store))), through(SLICES, -200, 799))
    assert "spans the 2 different windows" in caplog.text


@pytest.mark.parametrize("modality", ["MR", "DX"])
def test_values_without_a_unit_keep_their_own_window_or_their_detectors_range(tmp_path, modality):
    def store(path, values, site):
        bits = {"a": 10, "b": 12, "c": 14}[site]
        stored = np.rint(values / 255 * (2**bits - 1)).astype(np.uint16)
        if modality == "DX":
            return write_dicom(path, 2**bits - 1 - stored, bits, "MONOCHROME1", Modality="DX")
        window = {"WindowCenter": 2 ** (bits - 1), "WindowWidth": 2**bits}
        return write_dicom(path, stored, 16, Modality="MR", **window)

    assert near(in_order(custom(write_scans(tmp_path, store, GREYS))), GREYS)


@pytest.mark.parametrize(
    ("suffix", "kind", "offset", "window"),
    [
        ("png", np.uint16, 0, (0, 511)),
        ("png", np.uint16, 32768, (32768, 33280)),
        ("tif", np.uint16, 0, (0, 511)),
        ("tif", np.int32, -256, (-256, 256)),
        ("tif", np.float32, 0, (0, 511)),
    ],
)
def test_png_tiff_and_arrays_keep_their_depth(tmp_path, suffix, kind, offset, window):
    values = GREYS.astype(int) * 2 + offset

    def store(path, image, _):
        Image.fromarray(image.astype(kind)).save(path)

    dataset = custom(write_scans(tmp_path / "tree", store, values, suffix))
    assert near(in_order(dataset), through(values, *window))
    np.savez(tmp_path / "a.npz", images=values, labels=LABELS, domains=DOMAINS)
    assert custom(tmp_path / "a.npz").fingerprint == dataset.fingerprint


def test_duplicates_are_found_on_the_physical_values(tmp_path):
    values = np.repeat(SLICES[:1], 30, 0)
    values[:, 8, 8] = 1000 + np.arange(30)
    root = write_scans(tmp_path, values=values)
    dataset = custom(root, window=("40", "400"))
    assert len(np.unique(dataset.inputs, axis=0)) == 1
    assert not any("duplicates" in note for note in dataset.notes)
    store_ct(root / "c/cat/copy.dcm", values[0], "c")
    with pytest.raises(InputError, match=r"same image.*\n  a/cat/0.dcm, c/cat/copy.dcm$"):
        custom(root)


def test_the_target_has_no_say_in_the_window_and_a_flattened_one_is_named(tmp_path, caplog):
    values = np.where(DOMAINS[:, None, None] == "c", GREYS.astype(np.int16) + 5000, SLICES)
    dataset = custom(write_scans(tmp_path, values=values))
    assert dataset.encoding["window"]["span"] == (-1024, 256)
    assert "leaves 10 scans with under 8 grey levels, such as c/" in caplog.text


def test_a_round_window_holds_the_range_and_wastes_at_most_three_quarters():
    for least, width in np.random.default_rng(0).normal(size=(300, 2)) ** 3 * 3000:
        black, white = spanning(least, most := least + abs(width))
        assert black <= least <= most <= white
        assert white - black <= 4 * abs(width)


def test_bad_windows_are_named(tmp_path):
    root = write_scans(tmp_path / "a", lambda p, v, _: Image.fromarray(v).save(p), GREYS, "png")
    for window in (("40",), ("40", "0"), ("lung",), ("nan", "1")):
        with pytest.raises(InputError, match="a centre and a width"):
            custom(root, window=window)
    with pytest.raises(InputError, match="no effect, since no image is a scan"):
        custom(root, window=("40", "400"))


def test_an_enhanced_files_rescale_and_a_blank_slope(tmp_path):
    rescale, group = pydicom.Dataset(), pydicom.Dataset()
    rescale.update({"RescaleSlope": 2, "RescaleIntercept": -1000})
    group.PixelValueTransformationSequence = [rescale]
    stored = np.array([[0, 500]], np.uint16)
    write_dicom(tmp_path / "a", stored, 12, SharedFunctionalGroupsSequence=[group])
    write_dicom(tmp_path / "b", stored * 2, 12, RescaleSlope=None, RescaleIntercept=-1000)
    for name in "ab":
        assert pixels.read(tmp_path / name, True).values.tolist() == [[-1000, 0]]


@pytest.mark.parametrize(
    ("plain", "packed"),
    [
        ("MR_small", "MR_small_jpeg_ls_lossless"),
        ("MR_small", "MR_small_jp2klossless"),
        ("MR_small", "MR_small_RLE"),
        ("MR_small", "MR_small_bigendian"),
        ("SC_rgb_rle", "SC_rgb_jpeg_gdcm"),  # JPEG Lossless
    ],
)
def test_compressed_files_give_the_pixels_of_plain_ones(plain, packed):
    first, second = (pixels.decode(SAMPLES / f"{name}.dcm", Window()) for name in (plain, packed))
    assert first.tobytes() == second.tobytes()


def test_a_decoder_that_crashes_costs_one_file_and_not_the_process():
    file = SAMPLES / "SC_rgb_jpeg_gdcm.dcm"
    expected = pixels.decode(file).tobytes()
    gdcm_worker._idle[-1].kill()
    with pytest.raises(Unreadable, match="gdcm: it crashed"):
        pixels.decode(file)
    assert pixels.decode(file).tobytes() == expected


def test_a_missing_decoder_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr(pydicom.pixels.decoders.JPEGLosslessSV1Decoder, "_available", {})
    with pytest.raises(InputError, match=r'JPEG Lossless.*pip install ".\[dicom\]"'):
        pixels.decode(SAMPLES / "SC_rgb_jpeg_gdcm.dcm")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r'pip install ".\[dicom\]"'):
        pixels.decode(SAMPLES / "MR_small.dcm")


@pytest.mark.filterwarnings("ignore")
def test_pydicoms_samples_load_or_say_why_not():
    loaded, reasons = set(), ("frames", "without an image", "decoded", "less than", "not a DICOM")
    for file in SAMPLES.glob("*.dcm"):
        try:
            image = pixels.decode(file, Window())
        except Unreadable as error:
            if not any(reason in str(error) for reason in reasons):
                raise
        else:
            assert len(np.unique(image)) > 1, file.name
            loaded.add(file.stem)
    assert {"CT_small", "693_J2KI", "JPEG2000", "ExplVR_BigEnd", "rtdose_1frame"} <= loaded


def test_no_single_scan_decides_the_window(tmp_path):
    def store(path, values, site):
        own = {"WindowCenter": 1234, "WindowWidth": 4321} if path.stem == "0" else SOFT_TISSUE
        store_ct(path, values, site, **own)

    assert custom(write_scans(tmp_path / "a", store)).encoding["window"]["span"] == (-160, 239)
    metal = SLICES.copy()
    metal[0] += 2900
    assert custom(write_scans(tmp_path / "b", values=metal)).encoding["window"]["span"][1] == 256
