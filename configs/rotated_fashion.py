"""Rotated Fashion-MNIST as the paper has it: ResNet-18 at 224 px. It wants an accelerator.

jaxdgp train --config=rotated_fashion:irm --workdir=runs/fashion_one
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("rotated_fashion", "resnet18", method)
    config.data.image_size = 224
    config.data.target_objects = "same"
    config.data.augment_sources = True
    config.attacks.size = 10_000
    if method == "irm":
        config.method.penalty_weight = 0.05
        config.method.penalty_start_epoch = 0
    if method == "fishr":
        config.method.penalty_weight = 10.0  # The default is for Adam, and too large for SGD.
    return config
