"""Colored MNIST as the IRM paper has it: full-batch Adam on an MLP, keeping the last step.

`colored_mnist:grayscale` is the oracle: ERM on the same digits without their colour. Its settings
and IRM's are the authors', who tuned both on the test environment.

jaxdgp train --config=colored_mnist:irm --workdir=runs/colored_mnist_irm
"""

from ml_collections import ConfigDict

from jaxdgp.extend import run_config


def get_config(method: str = "erm") -> ConfigDict:
    config = run_config("colored_mnist", "mlp", "erm" if method == "grayscale" else method)
    # A batch is a whole domain, so an epoch is one step.
    config.train.batch_size = config.data.per_domain
    config.train.epochs = 501
    config.train.keep = "last"
    config.model.hidden = (256, 256)
    config.optim.name = "adam"
    config.optim.learning_rate = 0.001
    # An L2 term of 0.001 times the sum of squares has twice that as its slope.
    config.optim.weight_decay = 2 * 0.001
    config.attacks.hidden = (5, 5)
    if method == "irm":
        config.model.hidden = (390, 390)
        config.optim.learning_rate = 4.8985e-4
        config.optim.weight_decay = 0.0
        config.method.l2_weight = 1.10795e-3
        config.method.early_penalty_weight = 1.0
        config.method.penalty_start_epoch = 190
        config.method.penalty_weight = 91257.19
    if method == "grayscale":
        config.data.grayscale = True
        config.model.hidden = (83, 83)
        config.train.epochs = 101
        config.optim.learning_rate = 2.81715e-3
        config.optim.weight_decay = 2 * 8.6029e-4
    return config
