"""The paper's seven methods and three seeds on rotated digits, with no download.

jaxdgp study --config=digits --workdir=runs/demo
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    return study_config("digits")
