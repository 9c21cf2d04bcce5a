"""Fitted scikit-learn classifiers as the parameters of a model that gives their probabilities.

Arrays are stored, resumed and deployed as any model's are, and loading them runs no code.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Params = dict[str, Any]

# The logit of a class that the training rows lack. The largest of the others is never far below 0.
_NEVER = -30.0


class Tree(NamedTuple):
    """One entry for each node, the root first. A leaf has a value, and any other node a split."""

    is_leaf: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray


def always(label: int, params: Params) -> Params:
    """The same model under a head that is sure of one class."""
    width, classes = params["head"]["kernel"].shape
    return {**params, "head": _head(np.zeros((width, 1)), np.zeros(1), np.array([label]), classes)}


def from_majority(estimator: Any, classes: int) -> Params:
    """A ``DummyClassifier`` of the classes' frequencies, for the model `trees`."""
    nothing = np.zeros(1, int)
    leaf = Tree(np.ones(1, bool), nothing, nothing, nothing, nothing, estimator.class_prior_[None])
    return _voting([leaf], estimator.classes_, classes)


def from_logistic(estimator: Any, classes: int) -> Params:
    """A ``LogisticRegression``, for the model `linear`."""
    return {"head": _head(estimator.coef_.T, estimator.intercept_, estimator.classes_, classes)}


def from_forest(estimator: Any, classes: int) -> Params:
    """A ``RandomForestClassifier``, for the model `trees`."""
    trees = [
        Tree(
            tree.children_left < 0,
            tree.feature,
            tree.threshold,
            tree.children_left,
            tree.children_right,
            # On this grid float32 adds exactly, so a tied vote falls alike in every runtime.
            np.rint(tree.value[:, 0] / len(estimator.estimators_) * 2**23) / 2**23,
        )
        for tree in (each.tree_ for each in estimator.estimators_)
    ]
    return _voting(trees, estimator.classes_, classes)


def from_boosting(estimator: Any, classes: int) -> Params:
    """A ``HistGradientBoostingClassifier`` without categorical features, for the model `trees`."""
    # scikit-learn has no public way to these trees.
    trees = [
        Tree(
            nodes["is_leaf"].astype(bool),
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["left"],
            nodes["right"],
            nodes["value"][:, None],
        )
        for nodes in (tree.nodes for each in estimator._predictors for tree in each)
    ]
    start = estimator._baseline_prediction.ravel()
    return {
        "backbone": _node_table(trees, groups=len(start), probabilities=False),
        "head": _head(np.eye(len(start)), start, estimator.classes_, classes),
    }


def _voting(trees: Sequence[Tree], seen: np.ndarray, classes: int) -> Params:
    """Trees whose values add up to the probabilities of the ``seen`` classes."""
    spread = np.eye(classes)[seen]
    trees = [tree._replace(values=tree.values @ spread) for tree in trees]
    return {
        "backbone": _node_table(trees, groups=1, probabilities=True),
        "head": _head(np.eye(classes), np.zeros(classes), np.arange(classes), classes),
    }


def _head(kernel: np.ndarray, bias: np.ndarray, seen: np.ndarray, classes: int) -> Params:
    """A head for all classes from that of the ``seen``. Of two, only the second has a score."""
    scored = seen[-len(bias) :]
    full_kernel = np.zeros((len(kernel), classes), np.float32)
    full_bias = np.full(classes, _NEVER, np.float32)
    full_bias[seen] = 0
    full_kernel[:, scored], full_bias[scored] = kernel, bias
    return {"kernel": full_kernel, "bias": full_bias}


def _node_table(trees: Sequence[Tree], groups: int, probabilities: bool) -> Params:
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    sizes = [len(tree.is_leaf) for tree in trees]
    firsts = np.cumsum(sizes) - sizes
    splits = ~nodes.is_leaf
    names = np.where(splits, np.cumsum(splits) - 1, -np.cumsum(nodes.is_leaf)).astype(np.int32)
    children = np.stack([nodes.left, nodes.right], 1) + np.repeat(firsts, sizes)[:, None]
    return {
        "roots": names[firsts].reshape(-1, groups),
        "columns": _padded(nodes.columns[splits].astype(np.int32)),
        "thresholds": _padded(_rounded_down(nodes.thresholds[splits])),
        "children": _padded(names[children[splits]]),
        "values": _padded(nodes.values[nodes.is_leaf].astype(np.float32)),
        "probabilities": np.array(probabilities),
    }


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """As float32. Rounding up could reach the very input that the split sends the other way."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _padded(rows: np.ndarray) -> np.ndarray:
    """Filled up to a power of two, so that seeds and references share compiled code."""
    room = 1 << max(len(rows) - 1, 0).bit_length()
    return np.concatenate([rows, np.zeros((room - len(rows), *rows.shape[1:]), rows.dtype)])
