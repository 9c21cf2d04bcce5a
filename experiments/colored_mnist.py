"""Colored MNIST, the causal paper's IRM experiment: ERM, IRM and the grayscale oracle.

jaxdgp study --config=colored_mnist --workdir=runs/colored_mnist
"""

from ml_collections import ConfigDict

import jaxdgp
from jaxdgp.config.given import flatten
from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    config = study_config("colored_mnist", ("erm", "irm"))
    erm, oracle = (flatten(jaxdgp.get_config(f"colored_mnist:{m}")) for m in ("erm", "grayscale"))
    changes = {key: value for key, value in oracle.items() if value != erm[key]}
    config.variants = ({"name": ""}, {"name": "grayscale", "methods": ("erm",), **changes})
    return config
