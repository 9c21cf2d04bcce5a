"""Does better generalisation go with less leakage? A fleet of 16 for each method that suits.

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
_PLAIN = ("majority", "logistic", "forest", "boosting")
# The paper uses Hybrid only where there are no perfect matches, and it needs images.
_METHODS = {
    "rotated_mnist_lenet": (*_PAPER, "perfect_match", *_OTHERS),
    "rotated_fashion_lenet": (*_PAPER, "perfect_match"),
    "colored_rotated_mnist_lenet": (*_PAPER, "perfect_match"),
    "pacs_frozen": (*_PAPER, *_OTHERS, *_PLAIN),
    "diabetes": (*_PAPER, *_OTHERS, *_PLAIN),
}
# Just under 1% of the smallest pool.
_CANARIES = {"pacs_frozen": 50, "diabetes": 250}
# The options that say how far a method departs from ERM.
_STRENGTHS = ("penalty_weight", "step_size", "alpha")
_NOT_SEARCHED: tuple[str, ...] = ("optim.learning_rate", "optim.weight_decay")
_NOT_SEARCHED += ("per_method.fishr.method.penalty_start_step", "per_method.fishr.method.decay")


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
    config.fleet = 16
    return config


def _as_search(config: ConfigDict) -> ConfigDict:
    """Each method that has a strength tries its default, a tenth of that, and ten times that."""
    own = {m: [k for k in _STRENGTHS if k in config.per_method[m].method] for m in config.methods}
    config.methods = tuple(method for method, keys in own.items() if keys)
    config.name, config.seeds = f"{config.name}_search", (0,)
    config.run.attacks.steps = 0
    config.search.trials = 3
    keys = sorted({key for keys in own.values() for key in keys})
    # As defaults, these also suit a command that names fewer methods.
    config.search.default_space = (
        *(f"method.{key}=times,0.1,10" for key in keys),
        *(f"{key}=times,1" for key in _NOT_SEARCHED),
    )
    return config
