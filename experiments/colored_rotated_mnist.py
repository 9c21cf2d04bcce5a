"""The paper's coloured Rotated MNIST study (Table 5): ResNet-18 at 224 px. It wants an accelerator.

jaxdgp study --config=colored_rotated_mnist --workdir=runs/colored
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    methods = ("erm", "random_match", "irm", "csd", "matchdg", "perfect_match")
    return study_config("colored_rotated_mnist", methods)
