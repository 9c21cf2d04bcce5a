"""Initial weights, drawn by NumPy from a JAX key.

`jax.random` would compile a program for each shape: seconds for a LeNet, on a CPU.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import struct
from flax.core import meta
from jax import Array
from jax.typing import ArrayLike

Shape = tuple[int, ...]
# Gives a NumPy array for a concrete key, and a JAX array under a transformation.
Initialiser = Callable[[Array, Shape], Any]
Draw = Callable[[np.random.Generator, Shape], np.ndarray]
_AS_RECIPES = contextvars.ContextVar("as_recipes", default=False)


class Recipe(meta.Partitioned):
    """A parameter that says how it is drawn. Flax hands a layer the plain ``value``."""

    seed: Any = None
    draw: Draw = struct.field(pytree_node=False, default=None)


@contextlib.contextmanager
def as_recipes() -> Iterator[None]:
    """Within it, random parameters are `Recipe`s, so that one trace serves any number of seeds."""
    token = _AS_RECIPES.set(True)
    try:
        yield
    finally:
        _AS_RECIPES.reset(token)


def filled(shape: Shape | int, value: float) -> Any:
    return np.full(shape, value, np.float32)


def constant(value: float) -> Initialiser:
    return lambda key, shape: filled(shape, value)


def uniform(bound: float) -> Initialiser:
    return _on_host(lambda rng, shape: bound * (2 * rng.random(shape, np.float32) - 1))


def normal(deviation: float) -> Initialiser:
    return _on_host(lambda rng, shape: deviation * rng.standard_normal(shape, np.float32))


def _on_host(draw: Draw) -> Initialiser:
    def initialise(key: Array, shape: Shape) -> Any:
        def seeded(seed: ArrayLike) -> np.ndarray:
            return draw(np.random.default_rng(np.asarray(seed)), shape)

        seed = jax.random.key_data(key)
        if _AS_RECIPES.get():
            return Recipe(jax.numpy.zeros(shape), (None,) * len(shape), seed=seed, draw=draw)
        if not isinstance(seed, jax.core.Tracer):
            return seeded(seed)
        result = jax.ShapeDtypeStruct(shape, np.float32)
        return jax.pure_callback(seeded, result, seed, vmap_method="sequential")

    return initialise
