"""PACS on the frozen features of DINOv2-small, for a laptop.

You supply the images; see docs/datasets.md.

jaxdgp train --config=pacs_frozen:sd --config.data.targets=cartoon --workdir=runs/pacs_frozen_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    config = jaxdgp.get_config(f"pacs:{method}", {"name": "pacs_frozen", "model.name": "vit"})
    config.model.pretrained = "facebook/dinov2-small"
    config.model.freeze = "backbone"
    config.model.neck = (256,)
    config.optim.learning_rate = 0.001
    # This and the C below are the best on source validation; see experiments/results/README.md.
    config.optim.weight_decay = 1e-4
    config.train.steps = 1000
    config.train.validate_every = 100
    config.train.augment = "none"
    if method in ("matchdg", "hybrid"):
        config.method.match_epochs = 20
    if method == "logistic":
        config.method.C = 0.01
    return config
