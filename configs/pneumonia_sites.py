"""A stand-in for chest_xray that needs no registration: PneumoniaMNIST on LeNet.

jaxdgp train --config=pneumonia_sites:hybrid --workdir=runs/pneumonia_one
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("pneumonia_sites", "lenet", method)
    config.train.epochs = 40
    config.attacks.size = 1000
    # The paper's X-ray weights. Source validation cannot choose them: the cue alone aces it.
    weights = {"random_match": 10.0, "irm": 10.0, "matchdg": 50.0, "hybrid": 1.0}
    if method in weights:
        config.method.penalty_weight = weights[method]
    if method == "matchdg":
        # The paper's X-ray rate. At the default, a weight of 50 can drive the loss to NaN.
        config.optim.learning_rate = 0.001
    if method == "hybrid":
        config.method.augment_weight = 50.0
    if method in ("matchdg", "hybrid"):
        config.method.match_epochs = 20
    if method == "fishr":
        config.method.penalty_weight = 10.0  # The default is for Adam, and too large for SGD.
    return config
