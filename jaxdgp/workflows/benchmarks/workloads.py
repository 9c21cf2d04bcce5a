"""The work around the step: the whole loop, the attackers, mean rank and rematching."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from jaxdgp.attacks import classifier_logits, fit_classifier
from jaxdgp.attacks.core.panel import Panel
from jaxdgp.attacks.rmia import Fit
from jaxdgp.config.attacks import attack_defaults
from jaxdgp.evaluation.attackers import load_attacks
from jaxdgp.evaluation.blocks import RowBlocks
from jaxdgp.evaluation.fleets.scores import WithReferences, sets_of
from jaxdgp.evaluation.panels import compiled
from jaxdgp.methods.matching.by_class import ranks_by_class
from jaxdgp.methods.phases.pairing import nearest_table
from jaxdgp.methods.phases.phase import Sources
from jaxdgp.training.fit import train_in_memory
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.workflows.benchmarks.synthetic import CLASSES, DOMAINS


def train_loop(setup: RunSetup) -> int:
    """Trains a new model, validating after each epoch. Returns the number of steps."""
    train_in_memory([setup], "Training")
    return sum(length.steps for length in setup.lengths)


class AttackSets(NamedTuple):
    """``[attacks, rows, classes]`` probabilities, and ``[attacks, rows]`` membership."""

    probabilities: np.ndarray
    member: np.ndarray


def attack_sets(attacks: int, rows: int = 4000) -> AttackSets:
    """Balanced sets whose members are the more confident."""
    rng = np.random.default_rng(0)
    member = np.tile(np.arange(rows, dtype=np.int32) % 2, (attacks, 1))
    logits = rng.normal(size=(attacks, rows, CLASSES))
    logits[..., 0] += 2 + 2 * member
    odds = np.exp(logits)
    return AttackSets((odds / odds.sum(-1, keepdims=True)).astype(np.float32), member)


def classifier_attacks(sets: AttackSets, steps: int) -> np.ndarray:
    """Each attacker's accuracy on its set. Every call compiles anew, so that its time counts."""

    def attack(seed: jax.Array, inputs: jax.Array, member: jax.Array) -> jax.Array:
        layers = fit_classifier(jax.random.key(seed), inputs, member, steps=steps)
        return (classifier_logits(layers, inputs).argmax(1) == member).mean()

    return np.asarray(jax.jit(jax.vmap(attack))(np.arange(len(sets.member)), *sets))


class Views(NamedTuple):
    """``[domains, objects, width]`` outputs for the same objects, and ``[objects]`` labels."""

    outputs: np.ndarray
    labels: np.ndarray


@functools.lru_cache(maxsize=1)
def noisy_views(objects: int, width: int) -> Views:
    rng = np.random.default_rng(0)
    outputs = rng.standard_normal((DOMAINS, objects, width), np.float32)
    outputs += rng.standard_normal((objects, width), np.float32) / width**0.25
    return Views(outputs, rng.permutation(objects) % CLASSES)


def mean_rank(views: Views) -> float:
    """The first domain's objects, ranked in each of the others."""
    first, *others = views.outputs
    return float(np.mean([ranks_by_class(first, other, views.labels)[0] for other in others]))


def rematch(views: Views) -> np.ndarray:
    """MatchDG's table of nearest neighbours."""
    domains, objects, width = views.outputs.shape
    sources = Sources(
        labels=np.tile(views.labels, domains),
        domains=np.repeat(np.arange(domains), objects),
        objects=None,
        num_domains=domains,
    )
    return nearest_table(sources, views.outputs.reshape(-1, width))


def fleet_margins(models: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """``[models, rows]`` margins that are higher for members, and membership by pairs."""
    rng = np.random.default_rng(0)
    first = rng.random((models // 2, 1, rows)) < 0.5
    member = np.concatenate([first, ~first], 1).reshape(models, rows)
    noise = rng.standard_normal(member.shape, np.float32)
    return noise + member + 2 * rng.standard_normal(rows, np.float32), member


def reference_attacks(margins: np.ndarray, member: np.ndarray, a: float) -> list[np.ndarray | None]:
    """LiRA and RMIA, online and offline, as a fleet computes them once the temperature is 1."""
    config = attack_defaults()
    config.rmia_a = a
    labels = np.zeros(margins.shape[1], np.int32)
    attacks = {each.name: each for each in load_attacks(config, audit=False)}
    sets = sets_of(len(margins) // 2)
    lira = WithReferences([*attacks.values()], margins, member, labels).scores(*sets)
    blocks, score = RowBlocks([member, margins[None]]), compiled(attacks["rmia"])
    rmia = [
        blocks.map(lambda m, each, on=on: score(Panel(each, m, *sets), Fit(1.0, 0.0), on))
        for on in (True, False)
    ]
    return [lira[attacks["lira"], True], lira[attacks["lira_offline"], False], *rmia]
