"""The offline demo: a fleet of 16 for each of four methods on rotated digits.

jaxdgp study --config=demo --workdir=runs/demo_fleet
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    config = study_config("digits", ("erm", "random_match", "irm", "perfect_match"))
    config.name, config.fleet = "demo", 16
    return config
