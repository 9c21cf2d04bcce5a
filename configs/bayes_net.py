"""One Bayesian network of the causal paper, with the methods `causal` and `associational`.

Any method but `causal` trains the paper's MLP on all other nodes.

jaxdgp train --config=bayes_net:causal --config.data.network=alarm --workdir=runs/alarm
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "causal") -> ConfigDict:
    config = run_config("bayes_net", "count_table" if method == "causal" else "mlp", method)
    if method != "causal":
        config.model.hidden = (128, 512, 128)
    if method in ("dp_sgd", "dp_lda"):
        config.method.unit = "row"  # Rows are drawn independently, and many coincide.
    config.train.steps = 600
    config.train.batch_size = 256
    # Stopping early would hide the memorisation that the paper is about.
    config.train.keep = "last"
    config.optim.name = "adam"
    config.optim.learning_rate = 0.001
    config.optim.weight_decay = 0.0
    config.attacks.hidden = (5, 5)
    return config
