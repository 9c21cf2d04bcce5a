"""Lets one formula serve both NumPy and JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

# A NumPy or a JAX array. What comes out is of the kind that went in.
Array = Any


def namespace(*arrays: Array) -> Any:
    """``jax.numpy`` if any argument is a JAX array or is being traced, else ``numpy``."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def softplus(x: Array) -> Array:
    """``log(1 + exp(x))``, exact in both tails."""
    return namespace(x).logaddexp(x, 0.0)


def sigmoid(x: Array) -> Array:
    return special.expit(x) if namespace(x) is np else jax.nn.sigmoid(x)


def matmul(left: Array, right: Array) -> Array:
    """In full precision, where an accelerator would round."""
    if namespace(left, right) is np:
        return left @ right
    return jnp.matmul(left, right, precision="highest")
