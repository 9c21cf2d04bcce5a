"""The model `trees` as ONNX's own operator for tree ensembles."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdgp.data.tabular.features import SHORT_DIGITS
from jaxdgp.data.tabular.kinds import LIMIT
from jaxdgp.export.graph import ML, Graph
from jaxdgp.models.trees import LEAST_PROBABILITY


def add_trees(
    graph: Graph, x: str, params: Mapping[str, Any], numbers: Mapping[str, Any] | None
) -> str:
    """The logits of ``x``. If ``numbers`` encodes its first columns, it says which are ``raw``."""
    trees, head = params["backbone"], params["head"]
    thresholds, blanks_first = _raw_splits(trees["columns"], trees["thresholds"], numbers)
    nodes, tree, children = _walk(trees["roots"].ravel(), trees["children"])
    ids = np.arange(len(nodes)) - np.searchsorted(tree, tree)
    splits, leaves = np.maximum(nodes, 0), np.flatnonzero(nodes < 0)
    values = trees["values"][~nodes[leaves]]
    leaf, column = np.indices(values.shape).reshape(2, -1)
    groups, width = trees["roots"].shape[1], values.shape[1]
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(nodes < 0, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": trees["columns"][splits],
        "nodes_values": thresholds[splits],
        "nodes_missing_value_tracks_true": blanks_first[splits].astype(int),
        "nodes_truenodeids": ids[children[:, 0]],
        "nodes_falsenodeids": ids[children[:, 1]],
        "target_treeids": tree[leaves[leaf]],
        "target_nodeids": ids[leaves[leaf]],
        "target_ids": tree[leaves[leaf]] % groups * width + column,
        "target_weights": values.ravel(),
    }
    attributes = {name: each.tolist() for name, each in lists.items()}
    sums = graph("TreeEnsembleRegressor", x, domain=ML, n_targets=groups * width, **attributes)
    if trees["probabilities"]:
        sums = graph("Log", graph("Max", sums, np.float32(LEAST_PROBABILITY)))
    return graph("Gemm", sums, head["kernel"], head["bias"])


def _walk(roots: np.ndarray, children: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All nodes, tree by tree and each root first; their trees; and their children's places."""
    levels = [(roots, np.arange(len(roots)))]
    while (inner := levels[-1][0] >= 0).any():
        nodes, tree = levels[-1]
        levels.append((children[nodes[inner]].ravel(), np.repeat(tree[inner], 2)))
    nodes, tree = map(np.concatenate, zip(*levels, strict=True))
    order = np.argsort(tree, kind="stable")
    places = np.zeros((len(nodes), 2), int)
    places[nodes >= 0] = np.argsort(order)[len(roots) :].reshape(-1, 2)
    return nodes[order], tree[order], places[order]


def _raw_splits(
    columns: np.ndarray, thresholds: np.ndarray, numbers: Mapping[str, Any] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each split's threshold in its column's own unit, and whether a blank goes to the first child.

    A split between 1.0 and 1.2 meets 1.1, and rounding then picks the side. Standardising the
    float32 nearest to 1.1 would often pick the other side than `predict` does, so each split is
    placed by where `predict` sends the number that lies on it.
    """
    raw, blanks_first = thresholds.copy(), np.zeros(len(thresholds), bool)
    if numbers is None:
        return raw, blanks_first
    at = np.flatnonzero(columns < len(numbers["mean"]))
    at = at[(numbers["raw"] & (np.array(numbers["scale"]) > 0))[columns[at]]]
    median, mean, scale = (np.array(numbers[k])[columns[at]] for k in ("median", "mean", "scale"))
    limit = thresholds[at]

    def goes_first(values: np.ndarray) -> np.ndarray:
        return np.clip((values - mean) * scale, -LIMIT, LIMIT).astype(np.float32) <= limit

    between = (limit.astype(float) + np.nextafter(limit, np.float32(np.inf))) / 2
    edge = (mean + between / scale).astype(np.float32)
    typed = np.char.mod(f"%.{SHORT_DIGITS}g", edge).astype(float)
    second = (typed.astype(np.float32) == edge) & ~goes_first(typed)
    edge = np.where(second, np.nextafter(edge, np.float32(-np.inf)), edge)
    raw[at], blanks_first[at] = np.where(limit >= LIMIT, np.inf, edge), goes_first(median)
    return raw, blanks_first
