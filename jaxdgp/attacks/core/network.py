"""The learnt attacker: a small MLP on a model's probability vector."""

import functools
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxdgp.attacks.core.arrays import Array, namespace
from jaxdgp.models.nn.ops import stored

# A kernel ``[outputs, inputs]`` and a bias ``[outputs]`` for each layer.
Layers = tuple[tuple[Array, Array], ...]

_IMPOSSIBLE = -1e9
# With only four units in a layer, all of them could otherwise start dead.
_INITIAL_BIAS = 0.1
_FEW_TERMS = 16


def fit_classifier(
    key: jax.Array,
    inputs: Array,
    labels: Array,
    mask: Array | None = None,
    *,
    classes: int = 2,
    hidden: Sequence[int] = (8, 4),
    steps: int = 5000,
    batch_size: int = 64,
    learning_rate: float | jax.Array = 1e-3,
) -> Layers:
    """Trains a ReLU network with Adam on cross-entropy, in one compiled loop.

    The rows are shuffled once and then read in a cycle. ``vmap`` trains many attackers at once:
    pad their rows to one length with ``mask``, and give the largest number of classes. A class
    above an attacker's largest label takes no part, so neither padding changes what it learns.

    Args:
      key: draws the first weights and the order of the rows.
      inputs: ``[n, features]``, usually probabilities.
      labels: ``[n]`` integers below ``classes``: membership, or an attribute's values.
      mask: ``[n]``, false for padding.

    Returns:
      The layers, for `classifier_logits`.
    """
    inputs, labels = jnp.asarray(inputs, jnp.float32), jnp.asarray(labels, jnp.int32)
    rows, features = inputs.shape
    mask = jnp.ones(rows, bool) if mask is None else jnp.asarray(mask, bool)
    widths = (features, *hidden, classes)
    # One flat draw serves all, since each costs compile time. Under JAX's default generator a
    # longer draw extends a shorter one, so padding leaves the order and the weights as they were.
    scales = _initial_scales(widths)
    noise = jax.random.uniform(key, (2 * max(rows, len(scales)),)).reshape(-1, 2)
    count = jnp.maximum(mask.sum(), 1)
    order = jnp.argsort(jnp.where(mask, noise[:rows, 0], 2))
    order = order[jnp.arange(rows + batch_size) % count]
    table = jnp.concatenate([inputs, labels[:, None].astype(jnp.float32)], axis=1)[order]
    unused = jnp.where(jnp.arange(classes) > jnp.max(labels * mask), _IMPOSSIBLE, 0.0)
    optimizer = optax.adam(learning_rate)

    def step(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, moments, start = state
        batch = stored(jax.lax.dynamic_slice_in_dim(table, start, batch_size).T)
        gradient = _gradient(_layers(weights, widths), batch[:-1], batch[-1], unused)
        updates, moments = optimizer.update(gradient, moments)
        return weights + updates, moments, (start + batch_size) % count

    weights = (2 * noise[: len(scales), 1] - 1) * scales + _INITIAL_BIAS * (scales == 0)
    state = (weights, optimizer.init(weights), jnp.zeros_like(count))
    *body, (kernel, bias) = _layers(jax.lax.fori_loop(0, steps, step, state)[0], widths)
    return (*body, (kernel, bias + unused))


def classifier_logits(layers: Layers, inputs: Array) -> Array:
    """The attacker's logits ``[n, classes]`` for ``inputs`` ``[n, features]``."""
    xp = namespace(inputs, *jax.tree.leaves(layers))
    for kernel, bias in layers[:-1]:
        inputs = xp.maximum(inputs @ kernel.T + bias, 0)
    kernel, bias = layers[-1]
    return inputs @ kernel.T + bias


def _initial_scales(widths: Sequence[int]) -> np.ndarray:
    """He's uniform bound for each kernel entry, and 0 for each bias, in the order of `_layers`."""
    units = [
        np.tile([*[math.sqrt(6 / fan_in)] * fan_in, 0], fan_out)
        for fan_in, fan_out in itertools.pairwise(widths)
    ]
    return np.concatenate(units).astype(np.float32)


def _layers(weights: Array, widths: Sequence[int]) -> Layers:
    """Views of one flat vector, so that Adam updates one array and not many tiny ones."""
    layers, start = [], 0
    for fan_in, fan_out in itertools.pairwise(widths):
        stop = start + fan_out * (fan_in + 1)
        block = weights[start:stop].reshape(fan_out, fan_in + 1)
        layers.append((block[:, :-1], block[:, -1]))
        start = stop
    return tuple(layers)


def _gradient(layers: Layers, inputs: Array, labels: Array, unused: Array) -> Array:
    """The gradient of mean cross-entropy on ``inputs`` ``[features, batch]``, as a flat vector.

    It is written out so that its parts can be stored. That makes it twice as fast on a CPU.
    """
    seen = [inputs]
    for kernel, bias in layers[:-1]:
        seen.append(stored(jnp.maximum(_product(kernel, seen[-1]) + bias[:, None], 0)))
    kernel, bias = layers[-1]
    logits = stored(_product(kernel, seen[-1]) + (bias + unused)[:, None])
    odds = stored(jnp.exp(logits - stored(functools.reduce(jnp.maximum, logits))))
    chosen = jnp.maximum(1 - jnp.abs(jnp.arange(len(bias))[:, None] - labels), 0)
    slope, blocks = stored(odds * stored(1 / functools.reduce(jnp.add, odds)) - chosen), []
    for kernel, _ in layers[::-1]:
        x = seen.pop()
        blocks.append(jnp.column_stack([jnp.einsum("ob,ib->oi", slope, x), slope.sum(1)]).ravel())
        slope = jnp.sign(x) * _product(kernel.T, slope)
    return jnp.concatenate(blocks[::-1]) / len(labels)


def _product(kernel: Array, x: Array) -> Array:
    """``kernel @ x``. A library takes longer to start on so few terms than they take to add."""
    if len(x) > _FEW_TERMS:
        return kernel @ x
    return sum(kernel[:, at, None] * row for at, row in enumerate(x))
