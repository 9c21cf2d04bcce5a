"""Your own images or table, on a small model. See docs/own-data.md.

jaxdgp train --config=custom --config.data.path=sites.csv --config.data.label=outcome \
    --config.data.domain=hospital --config.data.targets=Leeds --workdir=runs/mine_one
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("custom", "auto", method)
    # Adam asks less tuning than the paper's SGD of data that nobody has seen yet.
    config.optim.name = "adam"
    config.optim.learning_rate = 0.001
    # Sites differ in size, and a row that is repeated to even them out is memorised.
    config.train.sampling = "proportional"
    config.train.rare_below = 0.2
    if method in ("matchdg", "hybrid"):
        config.method.match_epochs = 20
    return config
