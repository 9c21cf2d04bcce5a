"""The paper's Rotated MNIST study, and Hybrid: ResNet-18 at 224 px. It wants an accelerator.

jaxdgp study --config=rotated_mnist --workdir=runs/rotated_mnist
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    return study_config("rotated_mnist")
