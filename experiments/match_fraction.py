"""Ablation: Perfect-Match with 0 to 100% of its matches perfect, and the rest random.

`match_fraction:rotated_mnist` runs it on another run config.

jaxdgp study --config=match_fraction --workdir=runs/match_fraction
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config(base: str = "rotated_mnist_lenet") -> ConfigDict:
    config = study_config(base, ("erm", "perfect_match"))
    config.name = f"{config.name}_match_fraction"
    config.sweep = ("method.perfect_fraction=0,0.25,0.5,0.75,1",)
    return config
