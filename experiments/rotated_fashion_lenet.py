"""The paper's Rotated Fashion-MNIST study, on LeNet for a laptop.

jaxdgp study --config=rotated_fashion_lenet --workdir=runs/fashion_lenet
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    methods = ("erm", "random_match", "irm", "csd", "matchdg", "perfect_match")
    return study_config("rotated_fashion_lenet", methods)
