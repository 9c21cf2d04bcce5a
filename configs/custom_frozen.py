"""Your own photographs, on the frozen features of DINOv2-small. See docs/own-images.md.

jaxdgp train --config=custom_frozen --config.data.path=photos --config.data.targets=west \
    --workdir=runs/photos_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    config = jaxdgp.get_config(f"custom:{method}", {"name": "custom_frozen"})
    config.model = jaxdgp.get_config(f"pacs_frozen:{method}").model
    config.data.image_size = 224
    return config
