"""Tries a user's attacks before training, so that a mistake in one costs seconds."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import InputError
from jaxdgp.evaluation.attackers import load_attacks
from jaxdgp.evaluation.fleets.fleet import Fleet, FleetModel, Pool
from jaxdgp.evaluation.fleets.scores import FleetScores
from jaxdgp.evaluation.leakage import evaluate_leakage
from jaxdgp.evaluation.references import reference_members
from jaxdgp.types import TRAIN, Dataset, Predictions, References

_MOST_ROWS = 2000


def try_attacks(dataset: Dataset, config: ConfigDict, fleet: bool = False) -> None:
    """Runs them on random outputs for some of the rows. ``config`` is the ``attacks`` section."""
    if not config.extra:
        return
    count = 2 if fleet else config.reference_models
    wanted = {
        "covariates": "which only an audit has. Set AUDITS_ONLY = True in its file",
        "references": "" if count else "so set attacks.reference_models",
        "learner": "" if config.steps else "so set attacks.steps above 0",
    }
    for attack in load_attacks(config, audit=False):
        for need in sorted(attack.needs) if attack.is_users else ():
            if wanted.get(need):
                raise InputError(f"The attack '{attack.name}' needs '{need}', {wanted[need]}.")
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(dataset.labels))[:_MOST_ROWS]
    logits = rng.normal(size=(1 + count, len(rows), len(dataset.class_names))).astype(np.float32)
    domains, splits = dataset.domains[rows], dataset.splits[rows]
    predictions = Predictions(
        logits=logits[0],
        labels=dataset.labels[rows],
        member=np.isin(domains, dataset.sources) & (splits == TRAIN),
        class_names=dataset.class_names,
        domains=domains,
        splits=splits,
        objects=None if dataset.objects is None else dataset.objects[rows],
        groups=None if dataset.groups is None else dataset.groups[rows],
    )
    if fleet:
        pool = dataclasses.replace(Pool.of(dataset, 0), rows=predictions)
        halves = reference_members(dataset, 6, 0)[:, rows]
        models = [FleetModel(logits[0], half, half) for half in halves]
        users = [attack for attack in load_attacks(config, audit=False) if attack.is_users]
        FleetScores(Fleet(pool=pool, models=models), users)
    evaluate_leakage(
        predictions,
        ConfigDict(config.to_dict() | {"steps": 0}),
        sources=dataset.sources,
        targets=dataset.targets,
        target_objects="fresh",
        seed=0,
        references=References(
            logits=logits[1:], member=reference_members(dataset, count, 0)[:, rows]
        ),
    )
