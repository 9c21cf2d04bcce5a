"""The whole study on your own images or table. With no target, each domain is left out in turn.

jaxdgp study --config=custom --config.run.data.path=sites.csv --config.run.data.label=outcome \
    --config.run.data.domain=hospital --workdir=runs/mine
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    config = study_config("custom")
    # On a table these often beat every network. On raw images they are left out.
    config.methods = config.default_methods = (*config.methods, "logistic", "forest", "boosting")
    return config
