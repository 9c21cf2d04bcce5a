"""TableShift's readmission task: an MLP under three methods, beside plain baselines.

jaxdgp study --config=diabetes --workdir=runs/diabetes
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    return study_config("diabetes", ("erm", "irm", "group_dro", "majority", "logistic", "boosting"))
