"""Office-Home under DomainBed's protocol, on a pretrained ResNet-50. It wants an accelerator.

You supply the images; see docs/datasets.md.

jaxdgp train --config=office_home:coral --config.data.targets=Clipart \
    --workdir=runs/office_home_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    overrides = {"name": "office_home", "data.name": "office_home"}
    config = jaxdgp.get_config(f"pacs:{method}", overrides)
    if method == "miro":
        config.method.penalty_weight = 0.1
    return config
