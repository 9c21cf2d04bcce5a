"""Gives a checkpoint the colours that it was trained on, however the dataset is normalised."""

import flax.linen as nn
import numpy as np
from jax import Array

from jaxdgp.models.nn.pretrained import Normalisation
from jaxdgp.types import ImageFormat


class Renormalise(nn.Module):
    """From images normalised as ``given`` to RGB ones normalised as ``wanted``.

    ``wanted`` is stored with the weights, so a trained model does not need its checkpoint.
    """

    given: ImageFormat
    wanted: Normalisation

    @nn.compact
    def __call__(self, x: Array) -> Array:
        mean, std = (
            self.variable("constants", name, np.array, values, np.float32).value
            for name, values in zip(("mean", "std"), self.wanted, strict=True)
        )
        old_mean, old_std = (np.array(v, np.float32) for v in (self.given.mean, self.given.std))
        return x * (old_std / std) + (old_mean - mean) / std
