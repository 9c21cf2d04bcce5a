"""The paper's Rotated MNIST study, and Hybrid, on LeNet for a laptop.

jaxdgp study --config=rotated_mnist_lenet --workdir=runs/mnist
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    return study_config("rotated_mnist_lenet")
