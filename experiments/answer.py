"""Does better generalisation go with less leakage? A fleet, with snapshots, for each method.

It takes `rotated_mnist_lenet`, `rotated_fashion_lenet`, `colored_rotated_mnist_lenet`,
`pacs_frozen` or `diabetes` after a colon. `answer:NAME,search` is the search that comes first.

jaxdgp study --config=answer:diabetes,search --workdir=runs/diabetes_search
jaxdgp study --config=answer:diabetes --config.tuned_by=runs/diabetes_search \
    --workdir=runs/diabetes_fleets
"""

from ml_collections import ConfigDict

from jaxdgp import InputError
from jaxdgp.extend import study_config

_PAPER = ("erm", "random_match", "irm", "csd", "matchdg")
_OTHERS = ("group_dro", "vrex", "coral", "mmd", "dann", "mixup", "sd", "fishr", "eqrm", "dp_sgd")
_LINEAR = ("logistic", "lda", "dp_lda")
# The paper uses Hybrid only where there are no perfect matches, and it needs images.
_METHODS = {
    "rotated_mnist_lenet": (*_PAPER, "perfect_match", *_OTHERS),
    "rotated_fashion_lenet": (*_PAPER, "perfect_match"),
    "colored_rotated_mnist_lenet": (*_PAPER, "perfect_match"),
    "pacs_frozen": (*_PAPER, *_OTHERS, *_LINEAR),
    "diabetes": (*_PAPER, *_OTHERS, *_LINEAR, "majority", "forest", "boosting"),
}
# Accuracy on a single one of PACS's targets varies most from model to model.
_FLEETS = {"pacs_frozen": 48}
# Just under 1% of the smallest pool.
_CANARIES = {"pacs_frozen": 50, "diabetes": 250}
# The weights' attack is slow on wide features, so there it meets only these.
_HANDED_OVER = {"pacs_frozen": ("erm", "sd", "dp_sgd", *_LINEAR)}
# The options that say how far a method departs from ERM.
_STRENGTHS = ("penalty_weight", "step_size", "alpha")
# What a search would otherwise draw too.
_OPTIMISER = ("optim.learning_rate", "optim.weight_decay")
_KEPT = ("penalty_start_step", "decay", "quantile", "rate_factor")
# A choice among trials would spend privacy that their epsilon does not count.
_PRIVATE = ("dp_sgd", "dp_lda")


def get_config(argument: str = "rotated_mnist_lenet") -> ConfigDict:
    base = argument.removesuffix(",search")
    if base not in _METHODS:
        raise InputError(f"answer takes one of {', '.join(_METHODS)}, not '{base}'.")
    config = study_config(base, _METHODS[base])
    config.leave_one_out = base == "pacs_frozen"
    config.run.data.canaries = _CANARIES.get(base, 0)
    if base in _CANARIES:
        config.run.attacks.steps = 0  # The paper's learnt attacker serves only its own claims.
    if argument != base:
        return _as_search(config)
    config.fleet, config.snapshots = _FLEETS.get(base, 16), 6
    for method in _HANDED_OVER.get(base, config.methods):
        config.per_method[method].attacks = {"weights": True}
    return config


def _as_search(config: ConfigDict) -> ConfigDict:
    """Three trials each, of which the first is the default.

    A network also tries a tenth and ten times its strength or, if it has none, a third and three
    times its learning rate. A plain baseline draws two trials from its own ranges.
    """
    config.methods = tuple(method for method in config.methods if method not in _PRIVATE)
    config.name, config.seeds = f"{config.name}_search", (0,)
    config.run.attacks.steps = config.run.attacks.reference_models = 0
    config.search.trials = 3
    space = []
    for method in config.methods:
        options = config.per_method[method].method
        varied = {f"method.{key}": "0.1,10" for key in _STRENGTHS if key in options}
        kept = [*_OPTIMISER, *(f"method.{key}" for key in _KEPT if options.get(key) is not None)]
        times = dict.fromkeys(kept, "1") | (varied or {"optim.learning_rate": "0.333,3"})
        space += [f"per_method.{method}.{key}=times,{each}" for key, each in times.items()]
    # As defaults, these also suit a command that names fewer methods.
    config.search.default_space = tuple(space)
    return config
