"""DP-LDA: `lda` with a proven epsilon, by Gaussian noise on its three sums, once.

Related: Mehta et al., Differentially Private Image Classification from Features, 2022. The same
epsilon pays for a table's encoding before, and for a calibration after.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.data.tabular.features import encode
from jaxdgp.methods.baselines import discriminant
from jaxdgp.methods.baselines.discriminant import Sums
from jaxdgp.methods.dp import private_run
from jaxdgp.methods.dp.budget import Budget, release_budget
from jaxdgp.methods.dp.calibration import calibrate
from jaxdgp.methods.dp.guarantee import guarantee
from jaxdgp.methods.dp.noise import KEY_WORDS, add_noise
from jaxdgp.methods.dp.poisson import Units
from jaxdgp.methods.phases.phase import Initial, Phase, Sources, Start
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.types import Dataset, DataSpec

ENCODES = True
# Of the model's part of the budget, for the counts, the totals and the products.
_SHARES = (0.025, 0.625, 0.35)
# The length of the noise on the mean of a class in a domain, whose own is up to 1.
_MOST_BLUR = 0.25


def default_config() -> ConfigDict:
    return ConfigDict({**private_run.options(), "shrinkage": 1.0, "domain_weight": 3.0})


def search_space() -> SearchSpace:
    return {"method.shrinkage": ("log_uniform", 0.03, 10.0)}


def model(config: ConfigDict) -> dict[str, Any]:
    return discriminant.MODEL


def check(config: ConfigDict, dataset: Dataset) -> None:
    private_run.check_window(config.method, dataset)


def adjust(config: ConfigDict, sources: Sources, spec: DataSpec) -> dict[str, Any]:
    """Changes nothing, but refuses rows whose units are unclear before any work."""
    private_run.protected_units(config.method, sources)
    return {}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    private_run.check_options(config)
    discriminant.check_options(config, spec)

    def planned(start: Start) -> tuple[Units, Budget]:
        units = private_run.protected_units(config, start.sources)
        delta, columns = private_run.delta_for(config, units), private_run.column_count(start)
        return units, release_budget(config.epsilon, delta, units.count, columns)

    def init(start: Start) -> Initial:
        units, budget = planned(start)
        metrics, notes = guarantee(config, budget, units, start.sources)
        rng = private_run.noise_generator(config, start, "encoding")
        encoding = private_run.fit_encoding(start, units, budget, spec, rng)
        return Initial(metrics=metrics, notes=tuple(notes), encoding=encoding)

    def fit(start: Start) -> Initial:
        units, budget = planned(start)
        sources, inputs, (width,) = start.sources, start.inputs(), spec.stored_shape
        rng = private_run.noise_generator(config, start, "sums")
        if start.columns:  # The zeros that pad an encoding to its public width need no noise.
            bare = encode(start.columns.take(np.arange(1)), {**start.encoding, "width": 0})
            width = max(bare.shape[1], 1)
        weights = 1 / np.bincount(units.codes)[units.codes]
        key = rng.integers(2**32, size=KEY_WORDS, dtype=np.uint32)
        deviations = tuple(budget.noise / share**0.5 for share in _SHARES)
        # Each domain's totals get noise of their own, so domains stay apart only if it is slight.
        cells = spec.num_sources * spec.num_classes
        blur = deviations[1] * width**0.5 * cells / units.count
        apart = config.domain_weight > 0 and blur < _MOST_BLUR
        shape = spec.num_sources if apart else 1, spec.num_classes
        domains = sources.domains if apart else np.zeros_like(sources.domains)
        sums = discriminant.add_up(inputs, sources.labels, domains, weights, shape)
        found = discriminant.solve(config, release(sums, key, deviations), width, deviations)
        factor, shifts, share = calibrate(
            found.scores(inputs) + found.prior,
            sources.labels,
            units.codes,
            rows_differ=units.name in ("patient", "object"),
            mu=budget.calibration_mu,
            rng=rng,
        )
        return Initial(model_params=found.head(factor, factor * found.prior + shifts), share=share)

    return (Phase(init=init, fit=fit),)


@jax.jit
def release(sums: Sums, key: Array, deviations: tuple[float, ...]) -> Sums:
    """Each sum with Gaussian noise of its deviation."""
    noise = add_noise(key, jnp.uint32(0), jax.tree.map(jnp.zeros_like, sums), jnp.float32(1))
    parts = zip(sums, noise, deviations, strict=True)
    return Sums(*(each + size * own for each, own, size in parts))
