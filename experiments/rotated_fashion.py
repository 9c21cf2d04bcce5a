"""The paper's Rotated Fashion-MNIST study: ResNet-18 at 224 px. It wants an accelerator.

jaxdgp study --config=rotated_fashion --workdir=runs/fashion
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    methods = ("erm", "random_match", "irm", "csd", "matchdg", "perfect_match")
    return study_config("rotated_fashion", methods)
