"""Ablation: five, three and two source angles for the same targets.

`fewer_sources:rotated_fashion` runs it on another rotated set.

jaxdgp study --config=fewer_sources --workdir=runs/fewer_sources
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config(base: str = "rotated_mnist_lenet") -> ConfigDict:
    config = study_config(base, ("erm", "random_match", "irm", "csd", "matchdg", "perfect_match"))
    config.name = f"{config.name}_fewer_sources"
    config.sweep = ("data.sources=(15,30,45,60,75),(30,45,60),(30,45)",)
    return config
