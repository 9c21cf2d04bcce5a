"""DP-SGD: differentially private SGD, clipped gradients and Gaussian noise with a proven epsilon.

Abadi et al., Deep Learning with Differential Privacy, 2016.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp import registry
from jaxdgp.errors import InputError, require_choice, require_positive, require_range
from jaxdgp.losses import cross_entropy, match_penalty
from jaxdgp.nn.classifier import build_model
from jaxdgp.phases.phase import (
    Batch,
    Draw,
    Initial,
    Objective,
    Phase,
    Plan,
    PyTree,
    Sources,
    Start,
    Step,
)
from jaxdgp.phases.shared import OPTIMISER_SPACE, SearchSpace
from jaxdgp.privacy.accounting import (
    ACCOUNTANTS,
    accountant_library,
    calibrated_noise,
    spent_epsilon,
)
from jaxdgp.privacy.clipping import clipped_sum
from jaxdgp.privacy.noise import add_noise
from jaxdgp.privacy.poisson import Units, find_units, poisson_plan
from jaxdgp.privacy.settings import batch_and_steps, learning_rate
from jaxdgp.types import Dataset, DataSpec

_EPSILON, _MATCH_WEIGHT = 8.0, 0.1
_LOSSES = ("erm", "perfect_match")
# Of a large batch, so many rows a domain have their gradients in memory at once.
_CHUNK_ROWS = 32
# A convolution sees a patch, whatever the size of the image.
_INPUTS_OF_AN_IMAGE_LAYER = 512


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "epsilon": _EPSILON,
            "delta": 1e-5,
            "clip_norm": 1.0,
            # The noise in clip norms. By default, the least that `epsilon` allows.
            "noise_multiplier": placeholder(float),
            # "largest" is the patient, else the object, else the row. Or "row".
            "unit": "largest",
            # Or "perfect_match", whose penalty stays within an object.
            "loss": "erm",
            "match_weight": _MATCH_WEIGHT,
            # False draws noise and batches from `seed`: repeatable, and with no guarantee.
            "secret_noise": True,
            # Or "pld", which proves the same epsilon with less noise.
            "accountant": "rdp",
            # "auto" picks the batch size and the optimiser from the data's size and epsilon.
            "settings": "given",
        }
    )


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.clip_norm": ("log_uniform", 0.1, 10.0)}


def check(config: ConfigDict, dataset: Dataset) -> None:
    """Refuses the settings, outside the method's own section, that would void the guarantee."""
    if config.train.domains_per_step is not None:
        raise InputError(
            "dp_sgd draws from all domains at every step, as its accountant assumes. "
            "Unset train.domains_per_step."
        )
    by_object = config.method.unit != "row" and dataset.groups is None
    if config.method.loss == "perfect_match" and not (by_object and dataset.spec.has_objects):
        raise InputError(
            "The loss of perfect_match couples the views of an object, so dp_sgd takes it only "
            "where the sources share objects and the object is the unit. Use method.loss=erm."
        )
    if config.model.freeze != "none":  # Its statistics are then constants.
        return
    example = jax.ShapeDtypeStruct((1, *dataset.spec.input_shape), jnp.float32)
    model = build_model(ConfigDict({**config.model, "pretrained": None}), dataset.spec)
    variables = jax.eval_shape(lambda x: model.init(jax.random.key(0), x, False), example)
    if "batch_stats" in variables:
        fix = "Set model.norm=group" if "norm" in config.model else "Use group norm in its place"
        raise InputError(
            f"dp_sgd cannot train {registry.short_name(config.model.name)} with batch norm, which "
            f"mixes examples and keeps statistics of them that get no noise. {fix}."
        )


def adjust(config: ConfigDict, sources: Sources, spec: DataSpec) -> dict[str, Any]:
    """The keys that ``method.settings=auto`` replaces. The passes over the data stay as asked."""
    method, train = config.method, config.train
    if method.settings == "given":
        return {}
    units = _units(method, sources, spec)
    passes = train.epochs or train.steps * units.rate(train.batch_size)
    rows, steps = batch_and_steps(units, passes)
    inputs = spec.input_shape[0] if spec.image is None else _INPUTS_OF_AN_IMAGE_LAYER
    rate = learning_rate(units.count, steps, inputs, method.epsilon, method.delta)
    return {
        "train.batch_size": rows,
        "train.steps": steps,
        "optim.name": "adam",
        "optim.learning_rate": rate,
    }


def _units(config: ConfigDict, sources: Sources, spec: DataSpec) -> Units:
    return find_units(sources, _width(config, spec), by_row=config.unit == "row")


def _width(config: ConfigDict, spec: DataSpec) -> int:
    return spec.num_sources if spec.has_objects and config.unit != "row" else 1


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    _check_options(config)
    accountant_library()
    width = _width(config, spec)

    def chunk(rows: int) -> int:
        return rows if config.settings == "given" else min(rows, _CHUNK_ROWS)

    def init(start: Start) -> Initial:
        units = _units(config, start.sources, spec)
        rate, noise = units.rate(start.rows), config.noise_multiplier
        if noise is None:
            noise = calibrated_noise(
                rate, config.epsilon, start.steps, config.delta, config.accountant
            )
        entropy = start.secret if config.secret_noise else jax.random.key_data(start.key).tolist()
        state = {
            "key": np.random.SeedSequence(entropy).generate_state(2),
            "noise": np.float32(noise),
            "expected": np.float32(rate * units.count),
            # Only its length is used: it tells the compiled step the size of a chunk.
            "chunk": np.zeros(chunk(start.rows), np.float32),
        }
        metrics, notes = _guarantee(config, start, units, noise)
        return Initial(state=state, metrics=metrics, notes=notes)

    def sampler(draw: Draw) -> Plan:
        rng = draw.secret_rng if config.secret_noise else draw.rng
        units = _units(config, draw.sources, spec)
        return poisson_plan(units, draw.steps, draw.rows, rng, chunk(draw.rows))

    def loss(step: Step, batch: Batch) -> Array:
        logits = step.forward(batch.inputs).logits
        value = cross_entropy(logits, batch.labels, batch.mask)
        if config.loss == "perfect_match":
            weight = step.numbers["match_weight"] * step.progress
            value += weight * match_penalty(logits, batch.mask)
        return value * jnp.sum(batch.mask)

    def gradient(objective: Objective, params: PyTree, batch: Batch, step: Step) -> PyTree:
        state, clip_norm = step.state, step.numbers["clip_norm"]
        key = jax.random.wrap_key_data(state["key"], impl="threefry2x32")
        # No step has this index. A unit's draws must be as secret as the noise.
        unit_key = jax.random.fold_in(jax.random.fold_in(key, 2**31 - 1), step.index)
        total, summed_loss = clipped_sum(
            objective,
            params,
            batch,
            unit_key,
            rows=len(state["chunk"]),
            width=width,
            clip_norm=clip_norm,
        )
        noisy = add_noise(jax.random.fold_in(key, step.index), total, state["noise"] * clip_norm)
        # The batch's real size depends on who is in the data, so it may not be the divisor.
        gradients = jax.tree.map(lambda leaf: leaf / state["expected"], noisy)
        value = summed_loss / jnp.maximum(jnp.sum(batch.mask), 1)
        return (value, ({}, {}, state)), gradients

    # The step reads only the first two. The others are listed so that a sweep compiles once.
    keys = ("clip_norm", "match_weight", "epsilon", "delta", "noise_multiplier", "secret_noise")
    numbers = {key: float(config[key] or 0) for key in keys}
    return (
        Phase(
            loss=loss,
            numbers=numbers,
            init=init,
            sampler=sampler,
            pooled=True,
            secret_batches=True,
            gradient=gradient,
            select="last",
        ),
    )


def _check_options(config: ConfigDict) -> None:
    require_positive("method.epsilon", config.epsilon)
    require_positive("method.clip_norm", config.clip_norm)
    if not 0 < config.delta < 1:
        raise InputError(f"method.delta must lie between 0 and 1, not {config.delta}.")
    require_choice("method.unit", config.unit, ("largest", "row"))
    require_choice("method.accountant", config.accountant, ACCOUNTANTS)
    require_choice("method.settings", config.settings, ("given", "auto"))
    if config.noise_multiplier is not None:
        if config.settings == "auto":
            raise InputError(
                "method.settings=auto works from method.epsilon. Unset method.noise_multiplier."
            )
        require_range("method.noise_multiplier", config.noise_multiplier, 0)
        if config.epsilon != _EPSILON:
            raise InputError("Set method.epsilon or method.noise_multiplier, not both.")
    if config.loss not in _LOSSES:
        raise InputError(
            f"method.loss must be erm or perfect_match, not '{config.loss}'. A loss that couples "
            "examples, as those of irm and random_match do, has no gradient per unit to clip."
        )
    require_range("method.match_weight", config.match_weight, 0)
    if config.loss == "erm" and config.match_weight != _MATCH_WEIGHT:
        raise InputError("method.match_weight has no effect unless method.loss is perfect_match.")


def _guarantee(
    config: ConfigDict, start: Start, units: Units, noise: float
) -> tuple[dict[str, float], tuple[str, ...]]:
    """The metrics and the sentences that say what is proven, and for whom."""
    rate = units.rate(start.rows)
    metrics = {"privacy/noise_multiplier": noise}
    notes = [
        f"DP-SGD drew each of {units.count:,} {units.name}s with probability {rate:.3g} at each of "
        f"{start.steps:,} steps, clipped its gradient to {config.clip_norm:g}, and added noise of "
        f"{noise:.3g} times that."
    ]
    if not noise:
        return metrics, (*notes, "The noise is switched off, so there is no guarantee.")
    epsilon = spent_epsilon(rate, noise, start.steps, config.delta, config.accountant)
    spent = f"epsilon {epsilon:.3g} at delta {config.delta:g}"
    if not config.secret_noise:
        notes.append(
            "The noise comes from `seed`, so anyone can take it off again: there is no guarantee. "
            f"Secret noise would give {spent}."
        )
        return metrics, tuple(notes)
    notes.append(
        f"Guarantee: {spent}, for adding or removing one {units.name}. It covers the weights, not "
        "the stored predictions, metrics or fitted encodings, and takes the size of the data as "
        "public."
    )
    largest = find_units(start.sources, 1, by_row=False)
    if largest.count < units.count:
        notes.append(
            f"The {largest.name} is not the unit of privacy: one has up to "
            f"{np.bincount(largest.codes).max()} training rows, and the guarantee is for one row."
        )
    if config.delta * units.count >= 1:
        notes.append(
            f"A delta of {config.delta:g} is not below one in {units.count:,}, so it would allow "
            f"a {units.name} to be published whole. Lower `method.delta`."
        )
    return metrics | {"privacy/epsilon": epsilon, "privacy/delta": config.delta}, tuple(notes)
