"""Accuracy against leakage: DP-SGD at three epsilons, beside the stable-feature methods.

`dp_tradeoff:rotated_mnist_lenet` runs it on another run config.

jaxdgp study --config=dp_tradeoff --workdir=runs/dp_tradeoff
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config(base: str = "digits") -> ConfigDict:
    config = study_config(base, ("erm", "random_match", "matchdg", "perfect_match", "dp_sgd"))
    config.name = f"{config.name}_dp_tradeoff"
    config.sweep = ("method.epsilon=1,3,8",)
    if "norm" in config.run.model:
        config.per_method.dp_sgd.model.norm = "group"
    return config
