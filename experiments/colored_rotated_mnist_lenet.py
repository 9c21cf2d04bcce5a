"""The paper's coloured Rotated MNIST study (Table 5), on LeNet for a laptop.

jaxdgp study --config=colored_rotated_mnist_lenet --workdir=runs/colored_lenet
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    methods = ("erm", "random_match", "irm", "csd", "matchdg", "perfect_match")
    return study_config("colored_rotated_mnist_lenet", methods)
