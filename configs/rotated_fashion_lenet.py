"""Rotated Fashion-MNIST with the paper's protocol, on LeNet at 32 px for a laptop.

jaxdgp train --config=rotated_fashion_lenet:perfect_match --workdir=runs/fashion_lenet_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    return jaxdgp.get_config(
        f"rotated_fashion:{method}",
        {"name": "rotated_fashion_lenet", "model.name": "lenet", "data.image_size": 32},
    )
