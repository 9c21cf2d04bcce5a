"""scikit-learn's handwritten digits, rotated, on an MLP, with no download.

jaxdgp train --config=digits:perfect_match --workdir=runs/digits
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("digits", "mlp", method)
    if method in ("matchdg", "hybrid"):
        config.method.match_epochs = 20
    if method == "fishr":
        config.method.penalty_weight = 10.0  # The default is for Adam, and too large for SGD.
    return config
