"""`chest_xray` on images that need no registration. It wants an accelerator.

You supply the X-rays; see docs/xrays.md.

jaxdgp train --config=chest_xray_open:hybrid --workdir=runs/xray_open_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    overrides = {"name": "chest_xray_open", "data.name": "chest_xray_open"}
    return jaxdgp.get_config(f"chest_xray:{method}", overrides)
