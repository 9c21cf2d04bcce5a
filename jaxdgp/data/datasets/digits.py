"""scikit-learn's handwritten digits, rotated. Small, and needs no download.

Alpaydin and Kaynak, Optical Recognition of Handwritten Digits, UCI, 1998.
"""

import functools
import importlib.metadata

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from jaxdgp.data.images.pixels import fit
from jaxdgp.data.images.rotations import check_rotations, rotated_dataset, rotation_config
from jaxdgp.types import Dataset


def default_config() -> ConfigDict:
    return rotation_config(per_domain=750)


def load(config: ConfigDict) -> Dataset:
    check_rotations(config)
    return rotated_dataset(config, *_digits(), tuple("0123456789"), title="Rotated digits")


@functools.cache
def _digits() -> tuple[np.ndarray, np.ndarray]:
    """The 8 px digits at 12 px, with a margin of 2 so that no rotation cuts a corner off."""
    # Importing scikit-learn for its file would take a second, in every process.
    inside = importlib.metadata.distribution("scikit-learn").locate_file
    table = np.loadtxt(str(inside("sklearn/datasets/data/digits.csv.gz")), delimiter=",")
    small = np.rint(table[:, :-1] * 255 / 16).astype(np.uint8).reshape(-1, 8)
    # All at once: first the rows of every image, and then the columns.
    wide = fit(Image.fromarray(small), len(small), 12, 1).reshape(-1, 8, 12).swapaxes(0, 1)
    large = fit(Image.fromarray(wide.reshape(8, -1)), 12, wide[0].size, 1)
    large = large.reshape(12, -1, 12, 1).swapaxes(0, 1)
    return np.pad(large, ((0, 0), (2, 2), (2, 2), (0, 0))), table[:, -1].astype(np.int32)
