"""DP-SGD: differentially private SGD, clipped gradients and Gaussian noise with a proven epsilon.

Abadi et al., Deep Learning with Differential Privacy, 2016. The same epsilon pays for a table's
encoding before training, and for a calibration after it.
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
from jaxdgp.methods.dp import private_run
from jaxdgp.methods.dp.accounting import ACCOUNTANTS, accountant_library
from jaxdgp.methods.dp.budget import Budget, plan_budget
from jaxdgp.methods.dp.calibration import calibrate
from jaxdgp.methods.dp.clipping import clipped_sum
from jaxdgp.methods.dp.guarantee import guarantee
from jaxdgp.methods.dp.noise import KEY_WORDS, add_noise, key_for_units
from jaxdgp.methods.dp.poisson import Units, poisson_plan
from jaxdgp.methods.dp.settings import batch_and_steps, learning_rate
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.matches import match_penalty
from jaxdgp.methods.phases.phase import (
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
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace
from jaxdgp.models.nn.classifier import build_model
from jaxdgp.types import Dataset, DataSpec

ENCODES = True
PICKS = ("train.batch_size", "optim.name", "optim.learning_rate")
_MATCH_WEIGHT = 0.1
_LOSSES = ("erm", "perfect_match")
# Of a large batch, so many rows a domain have their gradients in memory at once.
_CHUNK_ROWS = 32
# A convolution sees a patch, whatever the size of the image.
_INPUTS_OF_AN_IMAGE_LAYER = 512


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            **private_run.options(),
            "clip_norm": 1.0,
            # The noise in clip norms. By default, the least that `epsilon` allows.
            "noise_multiplier": placeholder(float),
            # Or "perfect_match", whose penalty stays within an object.
            "loss": "erm",
            "match_weight": _MATCH_WEIGHT,
            # Or "rdp", which needs more noise to prove the same epsilon.
            "accountant": "pld",
            # Picks the batch size and the optimiser from the data's size and epsilon. Or "given".
            "settings": "auto",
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
    private_run.check_window(config.method, dataset)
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
    if not _picks_settings(method):
        return {}
    units = _units(method, sources, spec)
    passes = train.epochs or train.steps * units.rate(train.batch_size)
    rows, steps = batch_and_steps(units, passes)
    inputs = spec.input_shape[0] if spec.image is None else _INPUTS_OF_AN_IMAGE_LAYER
    delta = private_run.delta_for(method, units)
    rate = learning_rate(units.count, steps, inputs, method.epsilon, delta)
    return {
        "train.batch_size": rows,
        "train.steps": steps,
        "optim.name": "adam",
        "optim.learning_rate": rate,
    }


def _picks_settings(config: ConfigDict) -> bool:
    """A noise multiplier is chosen for one batch size, so with it the settings stay as given."""
    return config.settings == "auto" and config.noise_multiplier is None


def _units(config: ConfigDict, sources: Sources, spec: DataSpec) -> Units:
    return private_run.protected_units(config, sources, _width(config, spec))


def _width(config: ConfigDict, spec: DataSpec) -> int:
    return spec.num_sources if spec.has_objects and config.unit != "row" else 1


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    _check_options(config)
    accountant_library()
    width = _width(config, spec)

    def chunk(rows: int) -> int:
        return min(rows, _CHUNK_ROWS) if _picks_settings(config) else rows

    def init(start: Start) -> Initial:
        units = _units(config, start.sources, spec)
        budget = _budget(config, start, units)
        noise = budget.noise if budget else 0.0
        rng = private_run.noise_generator(config, start, "training")
        state = {
            "key": rng.integers(2**32, size=KEY_WORDS, dtype=np.uint32),
            "noise": np.float32(noise),
            "expected": np.float32(units.rate(start.rows) * units.count),
            # Only its length is used: it tells the compiled step the size of a chunk.
            "chunk": np.zeros(chunk(start.rows), np.float32),
        }
        metrics, notes = {"privacy/noise_multiplier": noise}, _settings(config, start, units, noise)
        if budget is None:
            notes.append("The noise is switched off, so there is no guarantee.")
            encoding = {**start.encoding, "width": spec.stored_shape[0]} if start.columns else None
        else:
            proven, said = guarantee(config, budget, units, start.sources)
            metrics, notes = metrics | proven, notes + said
            encoding = private_run.fit_encoding(start, units, budget, spec, rng)
        return Initial(state=state, metrics=metrics, notes=tuple(notes), encoding=encoding)

    def finish(start: Start, logits: np.ndarray) -> Initial:
        units = _units(config, start.sources, spec)
        if (budget := _budget(config, start, units)) is None:
            return Initial(model_params=start.model_params)
        factor, shifts, share = calibrate(
            logits,
            start.sources.labels,
            units.codes,
            rows_differ=units.name in ("patient", "object"),
            mu=budget.calibration_mu,
            rng=private_run.noise_generator(config, start, "calibration"),
        )
        kernel, bias = (start.model_params["head"][name] for name in ("kernel", "bias"))
        head = {"kernel": factor * kernel, "bias": (factor * bias + shifts).astype(bias.dtype)}
        return Initial(model_params={**start.model_params, "head": head}, share=share)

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
        total, summed_loss = clipped_sum(
            objective,
            params,
            batch,
            key_for_units(state["key"], step.index),
            rows=len(state["chunk"]),
            width=width,
            clip_norm=clip_norm,
        )
        noisy = add_noise(state["key"], step.index, total, state["noise"] * clip_norm)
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
            finish=finish,
        ),
    )


def _check_options(config: ConfigDict) -> None:
    private_run.check_options(config)
    require_positive("method.clip_norm", config.clip_norm)
    require_choice("method.accountant", config.accountant, ACCOUNTANTS)
    require_choice("method.settings", config.settings, ("given", "auto"))
    if config.noise_multiplier is not None:
        require_range("method.noise_multiplier", config.noise_multiplier, 0)
        if config.epsilon != private_run.EPSILON:
            raise InputError("Set method.epsilon or method.noise_multiplier, not both.")
    if config.loss not in _LOSSES:
        raise InputError(
            f"method.loss must be erm or perfect_match, not '{config.loss}'. A loss that couples "
            "examples, as those of irm and random_match do, has no gradient per unit to clip."
        )
    require_range("method.match_weight", config.match_weight, 0)
    if config.loss == "erm" and config.match_weight != _MATCH_WEIGHT:
        raise InputError("method.match_weight has no effect unless method.loss is perfect_match.")


def _budget(config: ConfigDict, start: Start, units: Units) -> Budget | None:
    """None if the noise is switched off."""
    if config.noise_multiplier == 0:
        return None
    return plan_budget(
        epsilon=config.epsilon,
        delta=private_run.delta_for(config, units),
        noise=config.noise_multiplier,
        accountant=config.accountant,
        rate=units.rate(start.rows),
        steps=start.steps,
        units=units.count,
        columns=private_run.column_count(start),
    )


def _settings(config: ConfigDict, start: Start, units: Units, noise: float) -> list[str]:
    notes = [
        f"DP-SGD drew each of {units.count:,} {units.name}s with probability "
        f"{units.rate(start.rows):.3g} at each of {start.steps:,} steps, clipped its gradient to "
        f"{config.clip_norm:g}, and added noise of {noise:.3g} times that."
    ]
    if _picks_settings(config):
        notes.append(
            "It picked its own batch size, optimiser and learning rate, from the data's size."
        )
    return notes
