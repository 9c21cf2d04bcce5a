import numpy as np
import pydicom
import pytest
from PIL import Image

from jaxdgp.data.images import pixels
from jaxdgp.data.images.faults import Unreadable
from tests.datasets.support import write_dicom

GREY = (np.add.outer(np.arange(24) * 6, np.arange(40) * 3)).clip(0, 255).astype(np.uint8)
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], -1)


def read(path):
    return np.asarray(pixels.decode(path)).astype(int)


def palette(path):
    image = Image.fromarray(255 - GREY)
    image.putpalette([255 - index for index in range(256) for _ in "rgb"])
    image.save(path, "PNG")


def on_its_side(path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown a quarter turn clockwise.
    Image.fromarray(np.rot90(GREY)).save(path, kind, exif=exif, quality=100)


SAVERS = {
    **{
        mode: lambda p, m=mode: Image.fromarray(GREY).convert(m).save(p, "PNG")
        for mode in ("L", "LA", "RGB", "RGBA")
    },
    **{
        f"jpeg {mode}": lambda p, m=mode: (
            Image.fromarray(GREY).convert(m).save(p, "JPEG", quality=100)
        )
        for mode in ("L", "RGB")
    },
    "bmp": lambda p: Image.fromarray(GREY).save(p, "BMP"),
    "palette": palette,
    "16-bit png": lambda p: Image.fromarray(GREY.astype(np.uint16) * 257).save(p, "PNG"),
    "16-bit tiff": lambda p: Image.fromarray(GREY.astype(np.uint16) * 257).save(p, "TIFF"),
    "exif jpeg": lambda p: on_its_side(p, "JPEG"),
    "exif png": lambda p: on_its_side(p, "PNG"),
    "dicom": lambda p: write_dicom(p, GREY),
    "12-bit dicom": lambda p: write_dicom(p, np.rint(GREY / 255 * 4095).astype(np.uint16), 12),
    "signed dicom": lambda p: write_dicom(
        p, np.rint(GREY / 255 * 4095 - 2048).astype(np.int16), 12
    ),
    "inverted dicom": lambda p: write_dicom(
        p, 1023 - np.rint(GREY / 255 * 1023).astype(np.uint16), 10, "MONOCHROME1"
    ),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_one_picture_in_any_format_gives_one_tensor(tmp_path, kind):
    SAVERS[kind](tmp_path / "picture")
    assert np.abs(read(tmp_path / "picture") - GREY).max() <= ("jpeg" in kind)


def test_colour_is_kept(tmp_path):
    Image.fromarray(COLOUR).convert("RGBA").save(tmp_path / "a.png")
    assert (read(tmp_path / "a.png") == COLOUR).all()
    assert (read(write_dicom(tmp_path / "a.dcm", COLOUR, 8, "RGB")) == COLOUR).all()


def test_what_is_transparent_becomes_white():
    assert read(np.array([[[0, 0, 0, 255], [9, 70, 3, 0]]], np.uint8)).tolist() == [[0, 255]]


def test_the_real_monochrome1_file_is_the_negative(data_dir):
    samples = data_dir / "chest_xray" / "samples"
    normal = read(samples / "rsna.dcm")
    assert (normal == pydicom.dcmread(samples / "rsna.dcm").pixel_array).all()
    assert (read(samples / "rsna_monochrome1.dcm") == 255 - normal).all()


def test_unreadable_pictures_say_why(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:60])
    for name in ("text.jpg", "text.dcm"):
        (tmp_path / name).write_text("hello")
    Image.new("1", (8001, 8000)).save(tmp_path / "huge.png")
    write_dicom(tmp_path / "film.dcm", np.stack([GREY, GREY]))
    causes = {
        "cut.png": "truncated",
        "text.jpg": "not a PNG",
        "text.dcm": "not a DICOM",
        "gone.png": "no such file",
        "huge.png": "8001 x 8000 it is past the limit of 64,000,000 pixels",
        "film.dcm": "2 frames",
    }
    for name, cause in causes.items():
        with pytest.raises(Unreadable, match=cause):
            read(tmp_path / name)
