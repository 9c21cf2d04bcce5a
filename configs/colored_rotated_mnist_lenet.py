"""Coloured Rotated MNIST with the paper's protocol, on LeNet at 32 px for a laptop.

jaxdgp train --config=colored_rotated_mnist_lenet:perfect_match --workdir=runs/colored_lenet_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    return jaxdgp.get_config(
        f"colored_rotated_mnist:{method}",
        {"name": "colored_rotated_mnist_lenet", "model.name": "lenet", "data.image_size": 32},
    )
