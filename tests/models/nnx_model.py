"""An NNX model with every kind of state, in a list and under one of NNX's own transforms."""

import math

import jax
from flax import nnx
from ml_collections import ConfigDict


class Mixed(nnx.Module):
    small = True

    def __init__(self, inputs, stubborn, rngs):
        self.mixing = jax.random.normal(rngs(), (inputs, 6)) / inputs**0.5
        self.layers = nnx.List([nnx.Linear(6, 6, use_bias=False, rngs=rngs)])
        self.norm = nnx.BatchNorm(6, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.stubborn = stubborn

    def __call__(self, x, train):
        x = nnx.remat(lambda layer, x: layer(x))(
            self.layers[0], x.reshape(len(x), -1) @ self.mixing
        )
        x = self.norm(x, use_running_average=not train if self.stubborn else None)
        return self.dropout(x)

    def checkpoint_name(self, name):
        return name.replace("dense", "layers.0")


def default_config():
    return ConfigDict({"stubborn": False})


def build(config, spec, rngs):
    return Mixed(math.prod(spec.input_shape), config.stubborn, rngs)
