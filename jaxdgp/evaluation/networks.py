"""What the causal paper's theorems compare an attack with, on a Bayesian network's rows."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from jaxdgp.data.bayes.graph import Graph
from jaxdgp.evaluation import intervals
from jaxdgp.evaluation.attributes import plan_inference
from jaxdgp.evaluation.leakage import Leakage
from jaxdgp.types import Dataset, Measure, Predictions


def network_measures(dataset: Dataset, predictions: Predictions, leakage: Leakage) -> list[Measure]:
    """``loss_gap/*`` and ``ai/*/parents_baseline``. Other datasets have neither."""
    graph = Graph.from_encoding(dataset.encoding)
    if graph is None:
        return []
    combinations = (dataset.inputs @ graph.addresses(graph.parents)).astype(np.int64)
    return [*_loss_gaps(leakage), *_parents_baselines(combinations, predictions, leakage)]


def _loss_gaps(leakage: Leakage) -> Iterator[Measure]:
    """Non-members' mean of ``1 - p_y`` less the members', over all of a contrast's rows.

    In the class mix of the scoring set, it is what Yeom's adversary's advantage estimates (Theorem
    4). The slice ``unmatched`` takes the rows as they come, as the paper does.
    """
    for name, contrast in leakage.design.contrasts.items():
        sample = contrast.whole
        mix = contrast.score_set if contrast.has_halves else sample
        losses = special.expit(-leakage.evidence["margins"][sample.rows])
        for label, weights in (("", sample.weights_like(mix)), ("unmatched", np.ones(len(sample)))):
            members, others = (
                intervals.mean(losses[side], sample.units[side], weights[side])
                for side in (sample.positive, ~sample.positive)
            )
            gap = others.value - members.value
            reach = 1.96 * float(np.sqrt(np.sum(members.errors**2) + np.sum(others.errors**2)))
            yield Measure(f"loss_gap/{name}", gap, gap - reach, gap + reach, label)


def _parents_baselines(
    combinations: np.ndarray, predictions: Predictions, leakage: Leakage
) -> Iterator[Measure]:
    """An attacker who sees the outcome's true parents and no model (Theorem 5).

    It is fitted and scored on the same rows as the attack on the model's outputs.
    """
    for attribute in leakage.attributes:
        planned = plan_inference(attribute, predictions, leakage.design, [])
        if planned is None:
            continue
        fit, rows, codes = planned.fit_rows, planned.score_rows, planned.codes
        table = np.zeros((combinations.max() + 1, codes.max() + 1))
        np.add.at(table, (combinations[fit], codes[fit]), 1)
        right = (table / table.sum(0)).argmax(1)[combinations[rows]] == codes[rows]
        estimate = intervals.balanced_mean(right, codes[rows], leakage.design.units[rows])
        yield estimate.measure(f"ai/{attribute.name}/parents_baseline")
