"""The paper's chest X-ray study, with Hybrid in place of Perfect-Match. It wants an accelerator.

jaxdgp study --config=chest_xray --config.run.data.path=/data/xrays --workdir=runs/xray
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    return study_config("chest_xray", ("erm", "random_match", "irm", "csd", "matchdg", "hybrid"))
