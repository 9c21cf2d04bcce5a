"""A stand-in for the chest X-ray study, on PneumoniaMNIST, for a laptop.

jaxdgp study --config=pneumonia_sites --workdir=runs/pneumonia
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    methods = ("erm", "random_match", "irm", "csd", "matchdg", "hybrid")
    return study_config("pneumonia_sites", methods)
