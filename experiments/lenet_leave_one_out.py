"""The LeNet table of the MatchDG paper: each angle from 0 to 75 left out in turn.

Mahajan, Tople and Sharma, Domain Generalization using Causal Matching, 2021. Its means over the
angles are 94.1 (ERM), 97.1 (Random-Match), 97.4 (MatchDG) and 97.8 (Perfect-Match).

jaxdgp study --config=lenet_leave_one_out --workdir=runs/leave_one_out
"""

from ml_collections import ConfigDict

from jaxdgp.extend import study_config


def get_config() -> ConfigDict:
    matching = ("random_match", "matchdg", "perfect_match")
    config = study_config("rotated_mnist_lenet", ("erm", *matching))
    config.name = config.run.name = "lenet_leave_one_out"
    config.leave_one_out = True
    config.run.data.targets = ("0",)
    config.run.data.per_domain = 1000
    config.run.train.epochs = 100
    config.run.optim.schedule = "halve"
    config.run.optim.period_epochs = 25
    for method in matching:
        config.per_method[method].method.penalty_weight = 1.0
    config.per_method.random_match.method.matches = "redrawn"
    config.per_method.matchdg.method.match_batch_size = 512
    return config
