"""Causal: of a Bayesian network, the outcome's frequencies by its parents' states.

Tople, Sharma and Nori, Alleviating Privacy Attacks via Causal Learning, 2020.
"""

import math
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.bayes.counts import COUNT_SENSITIVITY, count, laplace_counts, normalise
from jaxdgp.data.bayes.graph import Graph
from jaxdgp.data.bayes.structure import learnt_parents, with_extra_parents
from jaxdgp.errors import InputError, require_choice, require_range
from jaxdgp.methods.phases.phase import Initial, Phase, Start
from jaxdgp.types import Dataset, DataSpec


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            # "known", or "learnt" from the training rows.
            "structure": "known",
            "extra_parents": 0,
            # The network's own table in place of the counts: a control that has seen no row.
            "true_table": False,
            # Laplace noise on the counts, for this guarantee.
            "epsilon": placeholder(float),
        }
    )


def check(config: ConfigDict, dataset: Dataset) -> None:
    graph = Graph.from_encoding(dataset.encoding)
    if graph is None:
        raise InputError("The method causal needs a causal graph. Use --config=bayes_net:causal.")
    if config.model.name != "count_table":
        raise InputError(
            f"The method causal fills model.name=count_table, not {config.model.name}."
        )
    others = len(graph.nodes) - len(graph.parents)
    require_range("method.extra_parents", config.method.extra_parents, 0, others)
    if config.method.structure == "known":
        _require_room(graph, graph.parents, config.model.rows)


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    _check_options(config)

    def fit(start: Start) -> Initial:
        graph = Graph.from_encoding(start.encoding)
        assert graph is not None
        inputs, labels = start.inputs(), start.sources.labels
        parents = _parents(config, graph, inputs, labels, spec.num_classes)
        table = np.array(start.model_params["backbone"]["table"])
        rows, addresses = _require_room(graph, parents, len(table)), graph.addresses(parents)
        metrics, notes = _describe_parents(config, graph, parents)
        if config.true_table:
            table[:rows] = graph.table
        else:
            counts = np.asarray(count(inputs, labels, addresses, (rows, spec.num_classes)))
            if config.epsilon is not None:
                counts = laplace_counts(counts, config.epsilon, np.random.default_rng(start.secret))
                metrics["privacy/epsilon"] = config.epsilon
                notes.append(
                    f"Guarantee: epsilon {config.epsilon:g} at delta 0, for changing one row, by "
                    f"Laplace noise of scale {COUNT_SENSITIVITY / config.epsilon:.3g} on each "
                    "count. It covers the weights, not the stored predictions or metrics."
                )
            table[:rows] = normalise(counts)
        identity = np.eye(spec.num_classes, dtype=np.float32)
        params = {
            "backbone": {
                "addresses": addresses,
                "table": table,
                "presence": graph.presence(parents),
                "parents": np.array([len(parents)], np.float32),
            },
            "head": {"kernel": identity, "bias": np.zeros_like(identity[0])},
        }
        return Initial(model_params=params, metrics=metrics, notes=tuple(notes))

    return (Phase(fit=fit),)


def _check_options(config: ConfigDict) -> None:
    require_choice("method.structure", config.structure, ("known", "learnt"))
    from_data = config.structure == "learnt" or config.extra_parents
    if config.true_table and (from_data or config.epsilon is not None):
        raise InputError("method.true_table fits nothing, so it takes no other option of causal.")
    if config.epsilon is not None:
        require_range("method.epsilon", config.epsilon, 1e-6)
        if from_data:
            raise InputError(
                "method.epsilon protects the counts, and not a choice of parents that is made from "
                "the same rows. Use method.structure=known without method.extra_parents."
            )


def _parents(
    config: ConfigDict, graph: Graph, inputs: np.ndarray, labels: np.ndarray, classes: int
) -> Sequence[int]:
    if config.structure == "known" and not config.extra_parents:
        return graph.parents
    columns = np.ascontiguousarray(np.vstack([graph.states_of(inputs).T, labels]))
    sizes, outcome = [*graph.sizes.tolist(), classes], len(graph.nodes)
    known = config.structure == "known"
    parents = graph.parents if known else learnt_parents(columns, sizes, outcome)
    return with_extra_parents(columns, sizes, outcome, parents, config.extra_parents)


def _require_room(graph: Graph, parents: Sequence[int], room: int) -> int:
    rows = math.prod(len(graph.states[parent]) for parent in parents)
    if rows > room:
        raise InputError(
            f"The parents of the node '{graph.outcome}' have {rows:,} combinations of states, and "
            f"model.rows is {room:,}. Raise it, or use fewer parents."
        )
    return rows


def _describe_parents(
    config: ConfigDict, graph: Graph, parents: Sequence[int]
) -> tuple[dict[str, float], list[str]]:
    def names(nodes: Sequence[int]) -> str:
        return ", ".join(graph.nodes[node] for node in nodes) or "none"

    extra = [node for node in parents if node not in graph.parents]
    missed = [node for node in graph.parents if node not in parents]
    metrics = {"structure/extra_parents": len(extra), "structure/missed_parents": len(missed)}
    notes = [
        "The model is the network's own table, and has seen no row. Its members are so in name "
        "only: what an attack gains on it is not leakage."
        if config.true_table
        else "The model is fitted by counting, so the `train` and `optim` keys play no part."
    ]
    if config.structure == "learnt" or config.extra_parents:
        notes.append(
            f"Parents used: {names(parents)}. Not true parents: {names(extra)}. "
            f"True parents missed: {names(missed)}."
        )
    return {name: float(value) for name, value in metrics.items()}, notes
