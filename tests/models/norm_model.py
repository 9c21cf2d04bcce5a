"""The built-in models' batch norm, alone."""

import flax.linen as nn
from ml_collections import ConfigDict

from jaxdgp.models.nn.layers import Norm


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return Norm("batch")(x, train).reshape(len(x), -1)


def default_config():
    return ConfigDict()


def build(config, spec):
    return Normed()
