"""Any picture, from a file, bytes or an array, to 8-bit grey or RGB."""

import contextlib
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from jaxdgp.errors import InputError, import_extra
from jaxdgp.types import ImageFormat

MOST_PIXELS = 64_000_000
DICOM_SUFFIXES = (".dcm", ".dicom")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", *DICOM_SUFFIXES)
# Pillow knows many more formats, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")

# A file, its content, an open image, or `uint8` `[height, width]` or `[height, width, channels]`.
Picture = Path | bytes | Image.Image | np.ndarray


class Unreadable(Exception):
    """One picture cannot be used. The message says why."""


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM. Scanners often give it no suffix, or a number."""
    with open(path, "rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_image(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    with contextlib.suppress(OSError):
        return path.name != "DICOMDIR" and path.is_file() and is_dicom(path)
    return False


def decode(picture: Picture) -> Image.Image:
    """The picture, upright, in mode ``L`` if it has no colour and else in ``RGB``."""
    try:
        if isinstance(picture, Image.Image):
            return _flatten(ImageOps.exif_transpose(picture))
        if isinstance(picture, np.ndarray):
            _check_size(*picture.shape[1::-1])
            return _flatten(
                Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
            )
        if isinstance(picture, Path) and (
            picture.suffix.lower() in DICOM_SUFFIXES or is_dicom(picture)
        ):
            return _flatten(Image.fromarray(_read_dicom(picture)))
        source = io.BytesIO(picture) if isinstance(picture, bytes) else picture
        with Image.open(source, formats=_FORMATS) as image:
            _check_size(*image.size)
            if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
                raise Unreadable("it has several pages; save each as an image")
            return _flatten(ImageOps.exif_transpose(image))
    except (InputError, Unreadable):
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(f"it is past the limit of {MOST_PIXELS:,} pixels; shrink it") from error
    except FileNotFoundError as error:
        raise Unreadable(f"there is no such file as {picture!s}") from error
    except UnidentifiedImageError as error:
        raise Unreadable("it is not a PNG, JPEG, BMP, TIFF, WebP or DICOM image") from error
    # The decoders raise errors of many kinds for a damaged file.
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise Unreadable(" ".join(cause.split())[:200]) from error


def fit(image: Image.Image, height: int, width: int, channels: int) -> np.ndarray:
    """A decoded picture stretched to ``[height, width, channels]``, with 1 or 3 channels."""
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image.convert("L" if channels == 1 else "RGB")).reshape(height, width, -1)


def to_bytes(values: np.ndarray, white: float) -> np.ndarray:
    """Brightness from 0 to ``white``, as ``uint8``."""
    if values.dtype == np.uint8 and white == 255:
        return values
    return np.rint(np.clip(values * np.float32(255 / white), 0, 255)).astype(np.uint8)


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise Unreadable(
            f"at {width} x {height} it is past the limit of {MOST_PIXELS:,} pixels; shrink it"
        )


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise Unreadable("its pixels are floats of unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit values at 255.
        return Image.fromarray(to_bytes(np.asarray(image), 65535))
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    if image.mode in ("1", "L"):
        return image.convert("L")
    image = image.convert("RGB")
    red, green, blue = image.split()
    return red if red.tobytes() == green.tobytes() == blue.tobytes() else image


def _read_dicom(path: Path) -> np.ndarray:
    pydicom = import_extra("pydicom", "dicom", f"Reading {path.name}")
    try:
        record = pydicom.dcmread(path)
    except pydicom.errors.InvalidDicomError as error:
        raise Unreadable("it is not a DICOM file") from error
    if "PixelData" not in record:
        raise Unreadable("it is a DICOM file without an image")
    if int(record.get("NumberOfFrames") or 1) > 1:
        raise Unreadable(f"it has {record.NumberOfFrames} frames; save each as an image")
    _check_size(record.Columns, record.Rows)
    values, bits = record.pixel_array, record.BitsStored
    if record.PhotometricInterpretation == "PALETTE COLOR":
        values = pydicom.pixels.apply_color_lut(values, record)
        bits = record.RedPaletteColorLookupTableDescriptor[2]
    elif record.PixelRepresentation:
        values = values + np.float32(2 ** (bits - 1))
    values = to_bytes(values, 2**bits - 1)
    return 255 - values if record.PhotometricInterpretation == "MONOCHROME1" else values


def imagenet_format(images: np.ndarray, size: int, flip: bool) -> ImageFormat:
    """ImageNet's normalisation: pretrained weights expect it, and it is fitted on no row."""
    if images.shape[-1] == 1:
        return ImageFormat(size=size, mean=(0.449,), std=(0.226,), flip=flip)
    return ImageFormat(size=size, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), flip=flip)
