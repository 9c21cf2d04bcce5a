"""A stand-in for chest_xray: PneumoniaMNIST's real X-rays, dealt into three simulated sites.

Kermany et al., Identifying Medical Diagnoses and Treatable Diseases by Image-Based Deep Learning,
2018; Yang et al., MedMNIST v2, 2023.
"""

import hashlib
import zipfile
import zlib
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.downloads import fetch
from jaxdgp.data.images.xray_protocol import balanced, hospital_config, hospital_dataset
from jaxdgp.data.roles import choose_roles
from jaxdgp.errors import InputError
from jaxdgp.seeding import generator
from jaxdgp.types import Dataset

URL = "https://zenodo.org/records/10519652/files/pneumoniamnist.npz?download=1"
MD5 = "28209eda62fecd6e6a2d98b1501bb15f"
_SITES = ("site_a", "site_b", "site_c")
_NOTE = (
    "This is a stand-in for the paper's chest X-ray study: one hospital's real X-rays "
    "(PneumoniaMNIST), dealt at random into three simulated sites. The file does not say which "
    "images share a patient, so the split is by image."
)


def default_config() -> ConfigDict:
    return hospital_config(target=_SITES[-1], image_size=32)


def domain_names(config: ConfigDict) -> tuple[str, ...]:
    return _SITES


def load(config: ConfigDict) -> Dataset:
    sources, _ = choose_roles(config, _SITES)
    images, labels = _read(fetch("pneumonia_mnist/pneumoniamnist.npz", [URL], _is_published))
    # Copies go, or a non-member might be a member. Sorting by pixels also makes the result the
    # same for copies of the file whose rows are in another order.
    whole = images.reshape(len(images), -1).view(f"V{images[0].size}").ravel()
    distinct = np.unique(whole, return_index=True)[1]
    rng = generator(config.seed, "sites")
    kept = balanced(labels[distinct], rng)
    rows, sites = distinct[kept], np.empty(len(kept), int)
    for label in (0, 1):
        own = rng.permutation(np.flatnonzero(labels[rows] == label))
        sites[own] = np.arange(len(own)) % len(_SITES)
    return hospital_dataset(
        config,
        sources,
        images[rows],
        labels[rows],
        np.array(_SITES)[sites],
        ids=kept,
        groups=None,
        notes=[_NOTE],
        title="Pneumonia sites (a stand-in)",
        public=True,
    )


def _is_published(path: Path) -> bool:
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == MD5


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A copy that the user supplies need not be the published file, if its arrays are sound."""
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            parts = [
                (archive[f"{s}_images"], archive[f"{s}_labels"].ravel())
                for s in ("train", "val", "test")
            ]
        images, labels = map(np.concatenate, zip(*parts, strict=True))
        if images.dtype != np.uint8 or images.ndim != 3 or images.shape[1] != images.shape[2]:
            raise ValueError(
                f"its images are {images.dtype} {list(images.shape)}, not square uint8"
            )
        if any(len(each) != len(classes) for each, classes in parts) or set(labels.tolist()) != {
            0,
            1,
        }:
            raise ValueError("it lacks a label of 0 or 1 for each image")
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is damaged: {error}. Delete it to have it downloaded again, or replace it "
            f"with {URL}"
        ) from error
    return np.ascontiguousarray(images[..., None]), labels
