"""The smallest model that reads a checkpoint and shows two stages, for MIRO."""

import flax.linen as nn
from ml_collections import ConfigDict


class Staged(nn.Module):
    @staticmethod
    def checkpoint_name(name):
        return name

    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(3, use_bias=False, name="rows")(x[..., 0])
        x = nn.BatchNorm(not train, use_bias=False, use_scale=False, name="norm")(x)
        self.sow("intermediates", "stages", x)
        x = nn.tanh(nn.Dense(5, use_bias=False, name="whole")(x.reshape(len(x), -1)))
        self.sow("intermediates", "stages", x)
        return x


def default_config():
    return ConfigDict()


def build(config, spec):
    return Staged()
