"""Coloured Rotated MNIST (the paper's Table 5): ResNet-18 at 224 px. It wants an accelerator.

jaxdgp train --config=colored_rotated_mnist:perfect_match --workdir=runs/colored_one
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("colored_rotated_mnist", "resnet18", method)
    config.data.image_size = 224
    config.data.target_objects = "same"
    if method in ("random_match", "perfect_match"):
        config.method.penalty_weight = 10.0
    if method == "fishr":
        config.method.penalty_weight = 10.0  # The default is for Adam, and too large for SGD.
    return config
