"""MNIST, with each angle of rotation as a domain.

LeCun, Cortes and Burges, The MNIST Database of Handwritten Digits.
"""

from ml_collections import ConfigDict

from jaxdgp.data.images.rotations import check_rotations, rotated_dataset, rotation_config
from jaxdgp.data.readers.idx import read_training_set
from jaxdgp.types import Dataset


def default_config() -> ConfigDict:
    return rotation_config(per_domain=2000)


def load(config: ConfigDict) -> Dataset:
    check_rotations(config)
    images, labels = read_training_set("mnist")
    return rotated_dataset(config, images, labels, tuple("0123456789"), title="Rotated MNIST")
