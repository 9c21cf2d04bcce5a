"""PACS under DomainBed's protocol, on a pretrained ResNet-50. It wants an accelerator.

You supply the images; see docs/datasets.md.

jaxdgp train --config=pacs:coral --config.data.targets=cartoon --workdir=runs/pacs_one
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("pacs", "resnet50", method)
    config.model.pretrained = "timm/resnet50.a1_in1k"
    config.model.freeze = "norm"
    config.optim.name = "adam"
    config.optim.learning_rate = 5e-5
    config.optim.weight_decay = 0.0
    config.train.steps = 5000
    config.train.validate_every = 300
    config.train.batch_size = 32
    config.train.augment = "standard"
    if method in ("irm", "vrex"):
        config.method.penalty_weight = 100.0 if method == "irm" else 10.0
        # DomainBed's step 500 of 5,000, as a share, so that it follows a shorter run.
        config.method.penalty_start_step = 0.1
    if method == "irm":
        config.method.early_penalty_weight = 1.0
    if method == "miro":
        # Its authors' choice for PACS and VLCS.
        config.method.penalty_weight = 0.01
    return config
