"""DomainNet under DomainBed's protocol, on a pretrained ResNet-50. It wants an accelerator.

You supply the images; see docs/datasets.md.

jaxdgp train --config=domain_net:coral --config.data.targets=clipart \
    --workdir=runs/domain_net_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    overrides = {"name": "domain_net", "data.name": "domain_net", "train.validate_every": 1000}
    config = jaxdgp.get_config(f"pacs:{method}", overrides)
    if method == "miro":
        config.method.penalty_weight = 0.1
    return config
