"""The whole study on your own images or table. With no target, each domain is left out in turn.

jaxdgp study --config=custom --config.run.data.path=sites.csv --config.run.data.label=outcome \
    --config.run.data.domain=hospital --workdir=runs/mine
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    return study_config("custom")
