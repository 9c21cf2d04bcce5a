"""VLCS under DomainBed's protocol, on a pretrained ResNet-50. It wants an accelerator.

You supply the images; see docs/datasets.md.

jaxdgp train --config=vlcs:coral --config.data.targets=SUN09 \
    --workdir=runs/vlcs_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    overrides = {"name": "vlcs", "data.name": "vlcs"}
    return jaxdgp.get_config(f"pacs:{method}", overrides)
