"""PACS on frozen features, each domain left out in turn, for a laptop.

jaxdgp study --config=pacs_frozen --workdir=runs/pacs_frozen
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    config = study_config(
        "pacs_frozen", ("erm", "coral", "mixup", "sd", "random_match", "logistic")
    )
    config.leave_one_out = True
    return config
