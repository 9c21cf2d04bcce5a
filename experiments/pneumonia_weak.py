"""The stand-in for the chest X-ray study, with a cue that leaves the methods something to learn.

jaxdgp study --config=pneumonia_weak --workdir=runs/pneumonia_weak
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    methods = ("erm", "random_match", "irm", "csd", "matchdg", "hybrid")
    config = study_config("pneumonia_weak", methods)
    config.seeds = tuple(range(10))  # Few images lack the cue, so seeds differ widely.
    return config
