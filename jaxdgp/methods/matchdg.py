"""MatchDG: learns matches by contrast, then trains a new model that pulls them together.

Mahajan, Tople and Sharma, Domain Generalization using Causal Matching, 2021.
"""

import numpy as np
from jax import Array
from ml_collections import ConfigDict

from jaxdgp.errors import require_positive
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.losses.matches import contrastive_loss, match_penalty
from jaxdgp.methods.phases.fixed_matches import MATCH_DEFAULTS, MATCH_SPACE, check_match_options
from jaxdgp.methods.phases.pairing import (
    independent_rows,
    matched_rows,
    nearest_table,
    random_table,
)
from jaxdgp.methods.phases.phase import Batch, Draw, Loss, Pairing, Phase, Plan, Step
from jaxdgp.methods.phases.shared import SearchSpace
from jaxdgp.models.nn.classifier import Outputs
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    first_phase = {"match_epochs": 50, "match_batch_size": 64, "rematch_every": 5}
    return ConfigDict({**MATCH_DEFAULTS, **first_phase, "temperature": 0.05})


def search_space() -> SearchSpace:
    return MATCH_SPACE


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    check_match_options(config, spec)
    for key in ("match_epochs", "match_batch_size", "rematch_every", "temperature"):
        require_positive(f"method.{key}", config[key])

    def contrast(step: Step, batch: Batch) -> Array:
        features, temperature = step.forward(batch.inputs).features, step.numbers["temperature"]
        return contrastive_loss(features, batch.labels, batch.mask, temperature=temperature)

    def rematch(pairing: Pairing) -> np.ndarray | None:
        if pairing.epoch == 0:
            return random_table(pairing.sources, pairing.rng)
        if pairing.epoch % config.rematch_every:
            return None
        return nearest_table(pairing.sources, pairing.features())

    def classify(step: Step, batch: Batch) -> Loss:
        return matched_loss(step, batch, step.forward(batch.inputs), config.layer)

    def learnt_matches(pairing: Pairing) -> np.ndarray | None:
        return None if pairing.epoch else nearest_table(pairing.sources, pairing.features())

    def matched_and_plain(draw: Draw) -> Plan:
        return np.concatenate([matched_rows(draw), independent_rows(draw)], 2)

    return (
        Phase(
            name="match",
            loss=contrast,
            numbers={"temperature": config.temperature},
            refresh=rematch,
            sampler=matched_rows,
            epochs=config.match_epochs,
            batch_size=config.match_batch_size,
            # A table's rows have no augmentations to rank.
            select="last" if spec.image is None else "match/top10",
        ),
        Phase(
            loss=classify,
            numbers={"penalty_weight": config.penalty_weight},
            refresh=learnt_matches,
            sampler=matched_and_plain,
        ),
    )


def matched_loss(step: Step, batch: Batch, outputs: Outputs, layer: str) -> Loss:
    """The second phase's loss. Half of the slots are matched; the rest show every example."""
    domains = len(batch.domains) // 2
    matched, plain = (
        cross_entropy(outputs.logits[:, half], batch.labels[:, half], batch.mask[:, half])
        for half in (slice(domains), slice(domains, None))
    )
    risk = matched + plain
    penalty = match_penalty(getattr(outputs, layer)[:, :domains], batch.mask[:, :domains])
    value = risk + step.numbers["penalty_weight"] * step.progress * penalty
    return Loss(value, metrics={"cross_entropy": risk, "penalty": penalty})
