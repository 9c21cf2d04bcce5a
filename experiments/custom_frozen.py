"""Your own photographs, on frozen features. With no target, each domain is left out in turn.

jaxdgp study --config=custom_frozen --config.run.data.path=photos --workdir=runs/photos
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    config = study_config(
        "custom_frozen", ("erm", "coral", "mixup", "sd", "random_match", "logistic")
    )
    # Those that need two sources are left out where there is one.
    config.default_methods = config.methods
    return config
