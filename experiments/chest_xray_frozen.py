"""The open chest X-rays on frozen features, with a fleet of 16 for each method, for a laptop.

Hybrid is left out: it augments images, and so would run the backbone at every step.

jaxdgp study --config=chest_xray_frozen --workdir=runs/xray_frozen
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config

_PAPER = ("erm", "random_match", "irm", "csd", "matchdg")
_OTHERS = ("group_dro", "vrex", "coral", "mmd", "dann", "mixup", "sd", "fishr", "eqrm", "dp_sgd")
_LINEAR = ("logistic", "lda", "dp_lda")


def get_config() -> ConfigDict:
    config = study_config("chest_xray_frozen", (*_PAPER, *_OTHERS, *_LINEAR))
    config.fleet, config.snapshots = 16, 4
    return config
