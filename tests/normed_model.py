"""The smallest model with batch norm, as a user would write one."""

import flax.linen as nn
from ml_collections import ConfigDict


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(12, use_bias=False)(x.reshape(len(x), -1))
        return nn.tanh(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))


def default_config():
    return ConfigDict()


def build(config, spec):
    return Normed()
