"""Accuracy against leakage as each method's penalty weight moves.

`penalty_tradeoff:digits` runs it on another run config.

jaxdgp study --config=penalty_tradeoff --workdir=runs/penalty_tradeoff
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config(base: str = "rotated_mnist_lenet") -> ConfigDict:
    config = study_config(base, ("erm", "irm", "vrex", "coral", "random_match", "perfect_match"))
    config.name = f"{config.name}_penalty_tradeoff"
    config.sweep = ("method.penalty_weight=0.01,0.1,1,10",)
    return config
