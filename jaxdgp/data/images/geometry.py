"""Rotates, crops and shifts stacks of stored images, ``uint8`` ``[n, height, width, channels]``."""

import itertools

import numpy as np
import scipy.sparse
from PIL import Image

from jaxdgp.data.transforms.crops import crop_sides

_PIXELS_AT_ONCE = 1 << 18


def rotate(images: np.ndarray, degrees: float) -> np.ndarray:
    """Turns images anticlockwise about their centre, bilinearly, filling corners with black."""
    count, height, width, channels = images.shape
    matrix = _rotation_matrix(height, width, degrees)
    turned = np.empty(images.shape, np.uint8)
    # Blocks that fit the processor's cache are several times faster than one product.
    step = max(1, _PIXELS_AT_ONCE // (height * width * channels))
    for start in range(0, count, step):
        pixels = np.moveaxis(images[start : start + step], 0, -1).astype(np.float32, order="C")
        result = matrix @ pixels.reshape(height * width, -1)
        result += 0.5
        turned[start : start + step] = np.moveaxis(result.reshape(pixels.shape), -1, 0)
    return turned


def _rotation_matrix(height: int, width: int, degrees: float) -> scipy.sparse.csr_array:
    """``[pixels, pixels]``: the weights of the four old pixels around each new one."""
    y, x = np.indices((height, width)).reshape(2, -1) - np.array([[height - 1], [width - 1]]) / 2
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    y, x = cos * y + sin * x + (height - 1) / 2, cos * x - sin * y + (width - 1) / 2
    parts = []
    for down, across in itertools.product((0, 1), repeat=2):
        row, column = np.floor(y).astype(int) + down, np.floor(x).astype(int) + across
        weight = (1 - np.abs(y - row)) * (1 - np.abs(x - column))
        new = np.flatnonzero((row >= 0) & (row < height) & (column >= 0) & (column < width))
        parts.append((weight[new], new, (row * width + column)[new]))
    weights, new, old = map(np.concatenate, zip(*parts, strict=True))
    return scipy.sparse.csr_array((weights.astype(np.float32), (new, old)), (len(y), len(y)))


def crop_and_mirror(images: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Enlarges a crop of each grey image, and mirrors half, by ``[5, n]`` uniform draws.

    It is done on the host so that a dataset has the same pixels on every kind of device.
    """
    area, aspect, top, left, mirror = draws
    size = images.shape[2], images.shape[1]
    sides = np.minimum(1, crop_sides(area, aspect)[::-1])
    corners = np.array([left, top]) * (1 - sides)
    boxes = np.minimum(1, np.concatenate([corners, corners + sides])).T * (size * 2)
    cropped = np.empty_like(images)
    for index, box in enumerate(boxes.tolist()):
        image = Image.fromarray(images[index, ..., 0])
        cropped[index, ..., 0] = image.resize(size, Image.Resampling.BILINEAR, tuple(box))
    return np.where(mirror[:, None, None, None] < 0.5, cropped[:, :, ::-1], cropped)


def shift_down(images: np.ndarray, pixels: int) -> np.ndarray:
    """Moves images down, filling the top with black."""
    shifted = np.zeros_like(images)
    shifted[:, pixels:] = images[:, : images.shape[1] - pixels]
    return shifted
