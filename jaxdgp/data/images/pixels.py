"""Any picture, from a file, bytes or an array, to 8-bit grey or RGB."""

import contextlib
import io
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from jaxdgp.data.images.dicom import read_dicom
from jaxdgp.data.images.faults import MOST_PIXELS, Unreadable, check_size
from jaxdgp.data.images.scans import Scan, Window, float_scan
from jaxdgp.errors import InputError
from jaxdgp.types import ImageFormat

DICOM_SUFFIXES = (".dcm", ".dicom")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", *DICOM_SUFFIXES)
# Pillow knows many more formats, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")

# A file, its content, an open image, or an array `[height, width]` or `[height, width, channels]`.
Picture = Path | bytes | Image.Image | np.ndarray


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


def decode(picture: Picture, window: Window | None = None) -> Image.Image:
    """The picture, upright, in mode ``L`` if it has no colour and else in ``RGB``."""
    return show(read(picture, window is not None), window)


def show(found: Image.Image | Scan, window: Window | None) -> Image.Image:
    return Image.fromarray(found.show(window)) if isinstance(found, Scan) else found


def read(picture: Picture, rescale: bool) -> Image.Image | Scan:
    """As `decode`, but a scan keeps its depth. Only with ``rescale`` does a DICOM file give one."""
    try:
        if isinstance(picture, Image.Image):
            return _flatten(ImageOps.exif_transpose(picture))
        if isinstance(picture, np.ndarray):
            check_size(*picture.shape[1::-1])
            return _flatten(
                Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
            )
        if isinstance(picture, Path) and (
            picture.suffix.lower() in DICOM_SUFFIXES or is_dicom(picture)
        ):
            found = read_dicom(picture, rescale)
            return found if isinstance(found, Scan) else _flatten(Image.fromarray(found))
        source = io.BytesIO(picture) if isinstance(picture, bytes) else picture
        with Image.open(source, formats=_FORMATS) as image:
            check_size(*image.size)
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
        raise Unreadable(textwrap.shorten(cause, 300, placeholder=" ...")) from error


def fit(image: Image.Image, height: int, width: int, channels: int) -> np.ndarray:
    """A decoded picture stretched to ``[height, width, channels]``, with 1 or 3 channels."""
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image.convert("L" if channels == 1 else "RGB")).reshape(height, width, -1)


def _flatten(image: Image.Image) -> Image.Image | Scan:
    if image.mode == "F":
        return float_scan(np.asarray(image))
    if image.mode.startswith("I"):
        return Scan(np.asarray(image), (0.0, 65535.0))
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    if image.mode in ("1", "L"):
        return image.convert("L")
    image = image.convert("RGB")
    red, green, blue = image.split()
    return red if red.tobytes() == green.tobytes() == blue.tobytes() else image


def imagenet_format(images: np.ndarray, size: int, flip: bool) -> ImageFormat:
    """ImageNet's normalisation: pretrained weights expect it, and it is fitted on no row."""
    if images.shape[-1] == 1:
        return ImageFormat(size=size, mean=(0.449,), std=(0.226,), flip=flip)
    return ImageFormat(size=size, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), flip=flip)
