"""Fashion-MNIST, with each angle of rotation as a domain.

Xiao, Rasul and Vollgraf, Fashion-MNIST, 2017.
"""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.images.geometry import crop_and_mirror
from jaxdgp.data.images.rotations import check_rotations, rotated_dataset, rotation_config
from jaxdgp.data.readers.idx import read_training_set
from jaxdgp.seeding import generator
from jaxdgp.types import Dataset

_CLASSES = "T-shirt,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
_AUGMENTED = (
    "Each image of the sources was cropped and, half of the time, mirrored, once. A mirrored image "
    "leans the other way, so the sources also show the negatives of their angles."
)


def default_config() -> ConfigDict:
    config = rotation_config(per_domain=10_000)
    config.augment_sources = False
    return config


def load(config: ConfigDict) -> Dataset:
    angles = check_rotations(config)
    images, labels = read_training_set("fashion_mnist")
    classes = tuple(_CLASSES.split(","))
    dataset = rotated_dataset(
        config, images, labels, classes, flip=True, title="Rotated Fashion-MNIST"
    )
    if not config.augment_sources:
        return dataset
    for name in dataset.sources:
        # Every split, or the iid contrast would tell members by their crop.
        rows = np.flatnonzero(dataset.domains == name)
        draws = generator(config.seed, f"crop {angles[name]}").random((5, len(rows)))
        dataset.inputs[rows] = crop_and_mirror(dataset.inputs[rows], draws)
    return dataclasses.replace(dataset, notes=(_AUGMENTED,))
