"""The paper's three hospitals, on a pretrained DenseNet-121. It wants an accelerator.

You supply the X-rays; see docs/datasets.md.

jaxdgp train --config=chest_xray:hybrid --config.data.path=/data/xrays --workdir=runs/xray_one
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("chest_xray", "densenet121", method)
    config.model.pretrained = "timm/densenet121.tv_in1k"
    config.optim.learning_rate = 0.001
    config.train.epochs = 40
    config.attacks.size = 1000
    weights = {"random_match": 10.0, "irm": 10.0, "matchdg": 50.0, "hybrid": 1.0}
    if method in weights:
        config.method.penalty_weight = weights[method]
    if method == "hybrid":
        config.method.augment_weight = 50.0
        # Under that weight, the paper's SGD blows up within twenty steps, in PyTorch too.
        config.optim.name, config.optim.learning_rate = "adam", 1e-4
    if method == "fishr":
        config.method.penalty_weight = 10.0  # The default is for Adam, and too large for SGD.
    return config
