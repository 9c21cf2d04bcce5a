"""Eight random trials each of ERM, IRM, CORAL and Perfect-Match, all attacked, for the front.

`search:digits` runs it on another run config.

jaxdgp study --config=search --workdir=runs/search_lenet
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config(base: str = "rotated_mnist_lenet") -> ConfigDict:
    config = study_config(base, ("erm", "irm", "coral", "perfect_match"))
    config.name = f"{config.name}_search"
    config.search.trials = 8
    config.search.attack_all = True
    return config
