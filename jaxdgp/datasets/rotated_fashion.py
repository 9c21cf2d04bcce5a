"""Fashion-MNIST, with each angle of rotation as a domain.

Xiao, Rasul and Vollgraf, Fashion-MNIST, 2017.
"""

from ml_collections import ConfigDict

from jaxdgp.datasets.idx import read_training_set
from jaxdgp.datasets.rotations import check_rotations, rotated_dataset, rotation_config
from jaxdgp.types import Dataset

_CLASSES = "T-shirt,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


def default_config() -> ConfigDict:
    return rotation_config(per_domain=10_000)


def load(config: ConfigDict) -> Dataset:
    check_rotations(config)
    images, labels = read_training_set("fashion_mnist")
    classes = tuple(_CLASSES.split(","))
    return rotated_dataset(
        config, images, labels, classes, flip=True, title="Rotated Fashion-MNIST"
    )
