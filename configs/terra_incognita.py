"""Terra Incognita under DomainBed's protocol, on a pretrained ResNet-50. It wants an accelerator.

You supply the images; see docs/datasets.md.

jaxdgp train --config=terra_incognita:coral --config.data.targets=location_38 \
    --workdir=runs/terra_incognita_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    overrides = {"name": "terra_incognita", "data.name": "terra_incognita"}
    config = jaxdgp.get_config(f"pacs:{method}", overrides)
    if method == "miro":
        config.method.penalty_weight = 0.1
    return config
