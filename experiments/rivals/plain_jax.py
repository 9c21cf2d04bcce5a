"""A fleet of MLPs as one would train it in JAX alone, with one jitted function a model.

``python plain_jax.py JOB.npz I N`` trains every N-th model on core I, and writes their logits
beside the job as ``I.npy``. `whole_jobs.write_plain_job` says what the job holds.
"""

import functools
import itertools
import sys
from pathlib import Path
from typing import Any

from jaxdgp import cores

if __name__ == "__main__":
    cores.take_one(int(sys.argv[2]))

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Layers = list[tuple[Array, Array]]


def forward(layers: Layers, x: Array) -> Array:
    for kernel, bias in layers[:-1]:
        x = jax.nn.relu(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def loss(layers: Layers, x: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(forward(layers, x)), labels[:, None], 1).mean()


@functools.partial(jax.jit, static_argnames="optim")
def train(
    layers: Layers, batches: Array, x: Array, labels: Array, val: Array, optim: tuple[float, ...]
) -> Array:
    """Every row's logits at the best epoch. ``batches`` is ``[epochs, steps, rows]`` of indices."""
    rate, momentum, decay = optim

    def step(state: Any, rows: Array) -> Any:
        layers, speed = state
        grads = jax.grad(loss)(layers, x[rows], labels[rows])
        grads = jax.tree.map(lambda g, w: g + decay * w, grads, layers)
        speed = jax.tree.map(lambda g, s: g + momentum * s, grads, speed)
        layers = jax.tree.map(lambda w, g, s: w - rate * (g + momentum * s), layers, grads, speed)
        return (layers, speed), None

    def epoch(carry: Any, steps: Array) -> Any:
        state, best = carry
        state, _ = jax.lax.scan(step, state, steps)
        right = jnp.sum(forward(state[0], x[val]).argmax(1) == labels[val])
        best = jax.tree.map(functools.partial(jnp.where, right >= best[1]), (state[0], right), best)
        return (state, best), None

    start = (layers, jax.tree.map(jnp.zeros_like, layers)), (layers, 0)
    (_, (best, _)), _ = jax.lax.scan(epoch, start, batches)
    return forward(best, x)


def main(path: Path, share: int, shares: int) -> None:
    job, rng = dict(np.load(path)), np.random.default_rng(share)
    data = jax.device_put([job["inputs"], job["labels"], job["val"]])
    epochs, steps, rows = job["batches"]

    def uniform(inputs: int, *shape: int) -> np.ndarray:
        return rng.uniform(-(inputs**-0.5), inputs**-0.5, shape).astype(np.float32)

    logits = []
    for half in job["halves"][share::shares]:
        layers = [(uniform(a, a, b), uniform(a, b)) for a, b in itertools.pairwise(job["widths"])]
        own = np.flatnonzero(half).astype(np.int32)
        batches = np.stack([np.resize(rng.permutation(own), (steps, rows)) for _ in range(epochs)])
        logits.append(train(layers, batches, *data, optim=tuple(job["optim"].tolist())))
    np.save(path.with_name(f"{share}.npy"), np.stack(logits))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
