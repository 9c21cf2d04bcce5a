"""`chest_xray_open` on the frozen features of its DenseNet-121, for a laptop.

You supply the X-rays; see docs/xrays.md.

jaxdgp train --config=chest_xray_frozen:random_match --workdir=runs/xray_frozen_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    config = jaxdgp.get_config(f"chest_xray_open:{method}", {"name": "chest_xray_frozen"})
    config.model.freeze = "backbone"
    config.model.neck = (256,)  # Without one, MatchDG would have no features to learn.
    return config
