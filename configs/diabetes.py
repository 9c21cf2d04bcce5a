"""TableShift's readmission task at 130 US hospitals, split by patient, on an MLP.

jaxdgp train --config=diabetes:erm --workdir=runs/diabetes_one
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("diabetes", "mlp", method)
    # Equal rows from each source would repeat the smallest 300 times an epoch.
    config.train.sampling = "proportional"
    config.train.batch_size = 32
    config.train.epochs = None
    config.train.steps = 1000
    config.train.validate_every = 50
    config.optim.name = "adam"
    config.optim.learning_rate = 0.001
    if method in ("irm", "vrex"):
        # Five epochs, their default, would be half of the run.
        config.method.penalty_start_step = 0.1
    if method == "matchdg":
        # An epoch of matches is as long as the largest source, of nine.
        config.method.match_epochs, config.method.rematch_every = 2, 1
    return config
