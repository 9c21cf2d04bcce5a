"""The paper's chest X-ray study on images that need no registration. It wants an accelerator.

jaxdgp study --config=chest_xray_open --workdir=runs/xray_open
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    methods = ("erm", "random_match", "irm", "csd", "matchdg", "hybrid")
    return study_config("chest_xray_open", methods)
