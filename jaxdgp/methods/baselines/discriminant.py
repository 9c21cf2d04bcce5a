"""Linear discriminant analysis from three sums over the rows, which may have noise on them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import InputError, require_positive, require_range
from jaxdgp.methods.baselines.fitting import require_features
from jaxdgp.models.linear import unit_length
from jaxdgp.types import DataSpec

MODEL = {"name": "linear", "unit_length": True}
# Rows go to the device in blocks of one size, so that any number of them compiles once.
_BLOCK = 1024
_WIDEST = 8192


class Sums(NamedTuple):
    """Over rows of unit length, by domain and class. A row of weight 1 moves each by at most 1.

    Attributes:
      counts: ``[domains, classes]``.
      totals: ``[domains, classes, width]``.
      products: ``[width, width]``, of each row with itself.
    """

    counts: Array
    totals: Array
    products: Array


class Discriminant(NamedTuple):
    """Each class's log-likelihood as a linear function, and its log-frequency."""

    kernel: np.ndarray
    bias: np.ndarray
    prior: np.ndarray

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        rows = map(jax.jit(unit_length), _blocks(inputs))
        scores = np.concatenate([np.asarray(each) @ self.kernel for each in rows])
        return scores[: len(inputs)] + self.bias

    def head(self, factor: float, shifts: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
        """The parameters of a model whose logits are ``factor * scores + shifts``."""
        head = {"kernel": factor * self.kernel, "bias": factor * self.bias + shifts}
        return {"head": {name: each.astype(np.float32) for name, each in head.items()}}


def check_options(config: ConfigDict, spec: DataSpec) -> None:
    require_features(config, spec)
    require_positive("method.shrinkage", config.shrinkage)
    require_range("method.domain_weight", config.domain_weight, 0)
    if (width := spec.stored_shape[0]) > _WIDEST:
        raise InputError(
            f"{config.name} inverts a matrix of all pairs of features, and {width:,} features are "
            f"more than the {_WIDEST:,} that it takes. Use logistic or dp_sgd."
        )


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    *whole, last = np.split(array, range(_BLOCK, len(array), _BLOCK))
    return [*whole, np.pad(last, [(0, _BLOCK - len(last))] + [(0, 0)] * (array.ndim - 1))]


def add_up(
    inputs: np.ndarray,
    labels: np.ndarray,
    domains: np.ndarray,
    weights: np.ndarray,
    shape: tuple[int, int],
) -> Sums:
    """The weighted sums, for so many domains and classes."""
    width = inputs.shape[1]
    shapes = shape, (*shape, width), (width, width)
    sums = jax.device_put(Sums._make(np.zeros(each, np.float32) for each in shapes))
    columns = inputs, labels, domains, weights.astype(np.float32)
    for block in zip(*map(_blocks, columns), strict=True):
        sums = _add(sums, *block)
    return sums


@jax.jit
def _add(sums: Sums, inputs: Array, labels: Array, domains: Array, weights: Array) -> Sums:
    rows = unit_length(inputs)
    weighted = weights[:, None] * rows
    return Sums(
        sums.counts + jnp.zeros_like(sums.counts).at[domains, labels].add(weights),
        sums.totals + jnp.zeros_like(sums.totals).at[domains, labels].add(weighted),
        sums.products + jnp.matmul(weighted.T, rows, precision="highest"),
    )


def solve(
    config: ConfigDict, sums: Sums, width: int, deviations: tuple[float, ...] = (0.0, 0.0, 0.0)
) -> Discriminant:
    """The closed form.

    Args:
      config: the ``method`` section.
      width: how many of the features, from the first, are in use.
      deviations: of the noise on each of the sums.
    """
    with jax.default_matmul_precision("highest"):
        found = _solve(sums, width, deviations, config.shrinkage, config.domain_weight)
    return Discriminant(*map(np.asarray, found))


@jax.jit
def _solve(
    sums: Sums, width: Array, deviations: Array, shrinkage: Array, domain_weight: Array
) -> tuple[Array, ...]:
    used = jnp.arange(len(sums.products)) < width
    totals, products = sums.totals * used, sums.products * used * used[:, None]
    of_count, of_total, of_product = deviations
    counts = sums.counts.sum(0)
    sizes = jnp.maximum(counts, of_count + 1e-6)
    rows = sizes.sum()
    centre = totals.sum((0, 1)) / rows
    means = (totals.sum(0) - counts[:, None] * centre) / sizes[:, None]
    # A class whose mean is mostly noise is left with little more than its frequency.
    noise = len(totals) * (of_total / sizes) ** 2
    trust = 1 / (1 + width * noise)
    within = (products + products.T) / 2 - rows * jnp.outer(centre, centre)
    within -= (trust * sizes * means.T) @ means

    # Directions in which a class's mean moves from domain to domain count for less.
    moved = totals - sums.counts[..., None] * (centre + means)
    cells = jnp.maximum(sums.counts, jnp.maximum(of_total**2 * width, 1))
    within += domain_weight * jnp.einsum("dci,dcj->ij", moved / cells[..., None], moved)

    # Noise alone gives eigenvalues up to `edge`, and inflates the true ones above it by a known
    # amount (Benaych-Georges and Nadakuditi, 2011). One below half of it cannot be seen.
    values, vectors = jnp.linalg.eigh(within / rows)
    edge = of_product * jnp.sqrt(2 * width) / rows
    values = jnp.where(values > edge, (values + jnp.sqrt(jnp.abs(values**2 - edge**2))) / 2, 0)
    precisions = 1 / (values + shrinkage / width + edge / 2)
    inverse = (vectors * precisions) @ vectors.T * used

    kernel = means @ inverse
    # Noise lengthens a mean, which would count against a small class.
    lengths = jnp.maximum(jnp.sum(kernel * means, 1) - noise * jnp.trace(inverse), 0)
    # What was added makes the scores too timid. This undoes that, as far as classes are Gaussian.
    # A variance that the noise hides is taken to be at most a few times the mean one.
    apart = trust * sizes @ (means @ vectors) ** 2 * precisions + 1e-12
    variances = jnp.maximum(values + jnp.minimum(edge / 2, 4 / width), 0.1 * shrinkage / width)
    factor = trust * apart.sum() / (apart @ (precisions * variances))
    return factor * kernel.T, -factor * (lengths / 2 + kernel @ centre), jnp.log(sizes / rows)
